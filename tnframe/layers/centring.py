"""From raw feature vectors to what the stored cores take, and back for gradients."""

import numpy as np

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.pairwise import Tensor, contract_pair


def centre(xp: Namespace, vectors: Array, basis: Array, kept: Array | None = None) -> Array:
    """`(batch, copies, sites, d)` to `(sites, copies, d, batch)` in the stored cores' basis.

    Args:
        basis: A matrix for each site. With `degrees`, two such stacks, of which the second gives
            the part of degree 0. The result then has the degrees 0 and 1 before the batch.
        kept: Dropout's factors, which broadcast to `(sites, copies, batch)`.
    """
    vectors = xp.transpose(vectors, (2, 1, 3, 0))
    if len(basis.shape) == 3:
        return _drop(xp, _multiply(xp, basis, vectors), kept)
    whole, flat = (_multiply(xp, basis[part], vectors) for part in (0, 1))
    return xp.stack([flat, _drop(xp, whole, kept) - flat], axis=3)


def reverse_centre(xp: Namespace, cotangent: Array, basis: Array, kept: Array) -> Array:
    basis = xp.swapaxes(basis, -1, -2)
    if len(basis.shape) == 3:
        return xp.transpose(_multiply(xp, basis, _drop(xp, cotangent, kept)), (3, 1, 0, 2))
    flat, rest = cotangent[:, :, :, 0], cotangent[:, :, :, 1]
    found = _multiply(xp, basis[0], _drop(xp, rest, kept)) + _multiply(xp, basis[1], flat - rest)
    return xp.transpose(found, (3, 1, 0, 2))


def _drop(xp: Namespace, centred: Array, kept: Array | None) -> Array:
    """Applies dropout to all components but the constant one."""
    varying = np.arange(centred.shape[2])[:, None] > 0
    return centred if kept is None else xp.where(varying, centred * kept[:, :, None], centred)


def _multiply(xp: Namespace, matrices: Array, vectors: Array) -> Array:
    left = Tensor(matrices, ("site", "new", "old"))
    right = Tensor(vectors, ("site", "copy", "old", "row"))
    return contract_pair(xp, left, right, ("site", "copy", "new", "row")).array
