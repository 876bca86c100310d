"""The basis in which a layer holds its cores.

Gradient descent on a product of many factors only works if the factors stay near 1. So a layer
changes each site's features to a constant followed by centred components, and stores its cores in
that basis. This changes how fast each direction learns, and not which functions can be learned.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.special

from tnframe.core.engine.arrays import NUMPY, Array, Namespace
from tnframe.core.network.graph import Network
from tnframe.core.trees.tensor import TreeTensor


class Gains(NamedTuple):
    """Factors between what a layer stores and what acts, and so relative rates of learning.

    All cores of a network move together, so a step's effect grows with their number. Each gain is
    1 in a small network, and falls so that one learning rate suits every size.

    Attributes:
        constant: For the constant component of the features.
        varying: For their other components.
        inner: For cores that take no feature. The features share the compensation.
    """

    constant: float
    varying: float
    inner: float

    @classmethod
    def of(cls, network: Network) -> "Gains":
        sites, count = len(network.features), len(_inner_cores(network))
        inner = min(1.0, 100 / max(1, count))
        share = inner ** (count / sites)
        return cls(share * min(1.0, 8 / sites), share * min(1.0, (200 / sites) ** 0.5), inner)


def _inner_cores(network: Network) -> set[int]:
    outer = {node for index in network.features for node in network.holders[index]}
    return set(range(len(network.nodes))) - outer


def apply_gains(network: Network, cores: Sequence[Array]) -> list[Array]:
    """The stored form of starting cores that were made for a constant component of 1."""
    gains, inner = Gains.of(network), _inner_cores(network)
    share = gains.inner ** (len(inner) / len(network.features))
    width = max(network.sizes[index] for index in network.features)
    inverse = np.diag([share / gains.constant] + [1.0] * (width - 1))
    cores = [core / gains.inner if node in inner else core for node, core in enumerate(cores)]
    return change_basis(NUMPY, network, cores, [inverse] * len(network.features))


def in_learning_gauge(network: Network, cores: Sequence[Array], basis: Array) -> TreeTensor:
    """A tree that is canonical in the stored basis, as the start nearly is.

    In other gauges, some messages are so large on real rows that gradient descent diverges.
    """
    basis = np.array(basis, "float64")
    basis[:, 0] /= Gains.of(network).constant
    frames = np.linalg.inv(basis)
    # A ring that was cut open has two more features.
    ends = [np.eye(network.sizes[index]) for index in network.features[len(basis) :]]
    tree = TreeTensor(network, cores, [*(frames @ frames.swapaxes(1, 2)), *ends])
    tree.canonicalise()
    return tree


def share_scale(network: Network, cores: Sequence[Array]) -> list[Array]:
    """Rescales cores of like norm as the start is, so that they learn at like rates."""
    gain, inner = Gains.of(network).inner, _inner_cores(network)
    share = gain ** (len(inner) / (len(cores) - len(inner)))
    return [core / gain if node in inner else core * share for node, core in enumerate(cores)]


def sample_rows(shape: Sequence[int]) -> int:
    """How many rows to take statistics from, where each row costs an array of `shape`."""
    return int(np.clip(2**21 // math.prod(shape), 128, 4096))


def centring_basis(network: Network, vectors: Array, constants: Array) -> Array:
    """One invertible matrix for each site, from typical `vectors` of shape (rows, sites, d).

    Args:
        constants: For each site, the covector that is declared to give 1, or zeros.
    """
    _, sites, width = vectors.shape
    if len(set(network.owners)) < len(network.nodes):
        # Tied cores mean the same at each site only if the sites share a basis.
        vectors, constants = vectors.reshape(-1, 1, width), constants[:1]
    constants = _fit_constants(vectors, constants)
    levels = np.einsum("nsd,sd->ns", vectors, constants)
    means = (
        np.einsum("nsd,ns->sd", vectors, levels) / np.sum(levels**2, axis=0).clip(1e-300)[:, None]
    )
    spans = np.ptp(vectors - levels[..., None] * means, axis=0)
    # A feature that hardly varies in the sample is not blown up to the size of the others.
    varying = spans[spans > 1e-6 * np.abs(means).max(axis=1, keepdims=True)]
    spans = spans.clip(np.median(varying) if varying.size else 1.0)

    constant_gain, gain, _ = Gains.of(network)
    basis = gain * (np.eye(width) - means[:, :, None] * constants[:, None, :]) / spans[:, :, None]
    # The centred components are dependent, so the constant can take the place of one of them.
    every, pivots = np.arange(len(basis)), np.abs(constants).argmax(axis=1)
    basis[every, pivots] = basis[:, 0]
    basis[:, 0] = constant_gain * constants
    return np.broadcast_to(basis, (sites, width, width))


def _fit_constants(vectors: Array, declared: Array) -> Array:
    """Keeps each declared covector that gives 1 on the data, and fits the others to it."""
    inexact = np.abs(np.einsum("nsd,sd->ns", vectors, declared) - 1).max(axis=0) > 1e-4
    if not inexact.any():
        return declared
    sample = vectors[:, inexact]
    moments = second_moments(sample)
    ridge = 1e-6 * np.trace(moments, axis1=1, axis2=2).clip(1e-300)[:, None, None]
    fitted = np.linalg.solve(
        moments + ridge * np.eye(sample.shape[2]), sample.mean(axis=0)[..., None]
    )[..., 0]
    fitted[~fitted.any(axis=1), 0] = 1
    levels = np.abs(np.einsum("nsd,sd->ns", sample, fitted))
    logs = np.log(levels, out=np.zeros_like(levels), where=levels > 0)
    # The product over sites varies widely, and its large values would swamp the loss. So each site
    # gets a geometric mean of 1, and then an equal share of what makes the mean product 1.
    typical = logs.mean(axis=0)
    excess = scipy.special.logsumexp((logs - typical).sum(axis=1), b=1 / len(logs))
    constants = declared.copy()
    constants[inexact] = fitted / np.exp(typical + excess / len(typical))[:, None]
    return constants


def second_moments(vectors: Array) -> Array:
    """E[h hᵀ] at each site."""
    return vectors.transpose(1, 2, 0) @ vectors.transpose(1, 0, 2) / len(vectors)


def main_components(vectors: Array) -> Array:
    """One number for each row and site: its vector along the site's direction of most variance."""
    _, axes = np.linalg.eigh(second_moments(vectors - vectors.mean(axis=0)))
    return np.einsum("nsd,sd->ns", vectors, axes[..., -1])


def change_basis(
    xp: Namespace, network: Network, cores: Sequence[Array], matrices: Array
) -> list[Array]:
    """The cores that give the same function of h as `cores` give of `matrices[site] @ h`."""
    cores = list(cores)
    for site, index in enumerate(network.features):
        (position,) = network.holders[index]
        axis, size = network.nodes[position].indices.index(index), network.sizes[index]
        moved = xp.tensordot(cores[position], matrices[site][:size, :size], [[axis], [0]])
        cores[position] = xp.moveaxis(moved, -1, axis)
    return cores
