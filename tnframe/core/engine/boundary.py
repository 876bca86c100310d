"""Approximate contraction of a grid, row by row, with a boundary MPS of limited bond size.

Each truncation projects onto the leading eigenvectors of a density matrix. The result depends on
their span alone, so its gradient stays finite where singular values repeat. There is no QR or SVD.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tnframe.core.engine.arrays import Array, Namespace
from tnframe.core.engine.pairwise import Tensor, arrange, contract_pair, scale_down, scale_exponent
from tnframe.core.network.graph import Network

_SAMPLE = "sample"


class Approximation(NamedTuple):
    """The result is `value * 2**exponent`, of shape (samples, units).

    Attributes:
        discarded: For each sample, the shares of squared norm that the truncations cut, summed.
    """

    value: Array
    exponent: Array
    discarded: Array


def contract_boundary(
    xp: Namespace, network: Network, cores: Sequence[Array], vectors: Sequence[Array]
) -> Approximation:
    """Closes in on the output's row from above and below. Each vector is (size, samples)."""
    assert network.truncation is not None
    rows = network.truncation.rows
    sites = _sites(xp, network, cores, vectors)
    (output,) = network.holders[network.outputs[0]]
    middle = next(number for number, row in enumerate(rows) if output in row)

    sweep = _Sweep(xp, network.truncation.max_bond, xp.ones_like(vectors[0][0]))
    top = sweep.absorb([[site[..., 0] for site in row] for row in sites[:middle]], len(rows[0]))
    flipped = [[xp.swapaxes(site[..., 0], 2, 4) for site in row] for row in sites[:middle:-1]]
    bottom = sweep.absorb(flipped, len(rows[0]))

    state = xp.reshape(sweep.one, (-1, 1, 1, 1, 1))
    for above, site, below in zip(top, sites[middle], bottom, strict=True):
        state = xp.einsum("boamc,baux->bomcux", state, above)
        state = xp.einsum("bomcux,bmundq->boqxncd", state, site)
        state = xp.einsum("boxncd,bcdy->boxny", _fuse(xp, state, 1, 2, 1, 1, 1, 1), below)
        state = sweep.rescale(state)
    return Approximation(state[:, :, 0, 0, 0], sweep.exponent, sweep.discarded)


def _sites(
    xp: Namespace, network: Network, cores: Sequence[Array], vectors: Sequence[Array]
) -> list[list[Array]]:
    """Each core with its data, as (samples, left, up, right, down, output)."""
    assert network.truncation is not None
    rows = network.truncation.rows
    grid = {(i, j): node for i, row in enumerate(rows) for j, node in enumerate(row)}
    data = dict(zip(network.features, vectors, strict=True))

    def site(i: int, j: int) -> Array:
        indices = network.nodes[grid[i, j]].indices
        tensor = Tensor(cores[grid[i, j]], indices)
        for index in (index for index in indices if index in data):
            kept = dict.fromkeys((_SAMPLE, *(other for other in tensor.indices if other != index)))
            tensor = contract_pair(xp, tensor, Tensor(data[index], (index, _SAMPLE)), tuple(kept))
        around = [grid.get(place) for place in ((i, j - 1), (i - 1, j), (i, j + 1), (i + 1, j))]
        legs = [[index for index in indices if node in network.holders[index]] for node in around]
        legs.append([index for index in indices if index in network.outputs])
        array = arrange(xp, tensor, (_SAMPLE, *(index for leg in legs for index in leg)))
        return xp.reshape(array, (-1, *map(network.volume, legs)))

    return [[site(i, j) for j in range(len(row))] for i, row in enumerate(rows)]


class _Sweep:
    """Works on lists of (samples, left, physical, right), and sums what scaling and cuts remove."""

    def __init__(self, xp: Namespace, max_bond: int, one: Array) -> None:
        self._xp, self._max_bond = xp, max_bond
        self.one = one
        self.exponent = xp.zeros_like(xp.exponent(one))
        self.discarded = xp.zeros_like(one)

    def absorb(self, rows: Sequence[Sequence[Array]], width: int) -> list[Array]:
        xp = self._xp
        chain = [xp.reshape(self.one, (-1, 1, 1, 1))] * width
        for row in rows:
            pairs = zip(chain, row, strict=True)
            joined = (xp.einsum("blur,bmund->blmdrn", core, site) for core, site in pairs)
            chain = [self.rescale(_fuse(xp, core, 1, 2, 1, 2)) for core in joined]
            for _ in ("from the left", "from the right"):
                chain = [xp.swapaxes(core, 1, 3) for core in reversed(self._trim(chain))]
            if max(core.shape[3] for core in chain) > self._max_bond:
                chain = self._truncate(chain)
        return chain

    def rescale(self, array: Array) -> Array:
        scaled, exponent = _normalised(self._xp, array)
        self.exponent = self.exponent + exponent
        return scaled

    def _trim(self, chain: Sequence[Array]) -> list[Array]:
        """Shrinks bonds that exceed all that lies to their left. This loses nothing."""
        xp, chain = self._xp, list(chain)
        for j in range(len(chain) - 1):
            _, left, physical, right = chain[j].shape
            if left * physical < right:
                matrix = _fuse(xp, chain[j], 1, 2, 1)
                chain[j + 1] = self.rescale(xp.einsum("bkl,blpr->bkpr", matrix, chain[j + 1]))
                identity = xp.eye(left * physical, dtype=matrix.dtype)
                chain[j] = self.one[:, None, None, None] * xp.reshape(
                    identity, (left, physical, -1)
                )
        return chain

    def _truncate(self, chain: Sequence[Array]) -> list[Array]:
        xp = self._xp
        grams = [xp.reshape(self.one, (-1, 1, 1))]
        for core in chain[:0:-1]:
            gram = xp.einsum("blps,bmps->blm", xp.einsum("blpr,brs->blps", core, grams[-1]), core)
            grams.append(_normalised(xp, gram)[0])

        done, current = [], chain[0]
        for following, gram in zip(chain[1:], grams[:0:-1], strict=True):
            matrix = _fuse(xp, current, 1, 2, 1)
            density = xp.matmul(xp.matmul(matrix, gram), xp.swapaxes(matrix, 1, 2))
            size = min(self._max_bond, *matrix.shape[1:])
            vectors, lost = xp.leading_eigenvectors(_normalised(xp, density)[0], size)
            self.discarded = self.discarded + lost
            done.append(xp.reshape(vectors, (-1, *current.shape[1:3], size)))
            carried = xp.matmul(xp.swapaxes(vectors, 1, 2), matrix)
            current = self.rescale(xp.einsum("bkl,blpr->bkpr", carried, following))
        return [*done, current]


def _normalised(xp: Namespace, array: Array) -> tuple[Array, Array]:
    tensor = Tensor(_fuse(xp, array, 1, len(array.shape) - 1), (_SAMPLE, "entry"))
    exponent = scale_exponent(xp, tensor, (_SAMPLE,))
    scaled = scale_down(xp, tensor, exponent, (_SAMPLE,))
    return xp.reshape(scaled, (-1, *array.shape[1:])), exponent


def _fuse(xp: Namespace, array: Array, *counts: int) -> Array:
    """Joins runs of so many axes. The first run is the samples."""
    sizes = iter(array.shape[1:])
    return xp.reshape(array, (-1, *(math.prod(itertools.islice(sizes, n)) for n in counts[1:])))
