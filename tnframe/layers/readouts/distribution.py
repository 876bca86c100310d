"""Exact questions to a tree's distribution, on NumPy, by default in float64."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import scipy.special

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.mass import Grouping, Mass, mass_of
from tnframe.core.engine.threads import thread_map
from tnframe.core.limits import check_memory, check_size, real_array
from tnframe.core.network.graph import Network, Node
from tnframe.core.trees.tensor import TreeTensor, transform
from tnframe.layers.readouts.sampling import Sampler
from tnframe.layers.readouts.space import Space
from tnframe.progress import track

_SAMPLES_AT_ONCE, _BYTES_AT_ONCE = 2000, 2e8


class Marginal(NamedTuple):
    """One feature's `probabilities`, `(rows, points)`.

    For a continuous one they are its density times the weights of a quadrature.
    """

    points: Array
    probabilities: Array


class Masses:
    """The mass that a real tree gives to rows, in which NaN stands for `totals`."""

    def __init__(
        self, grouping: Grouping, stacks: Sequence[Array], space: Space, totals: Array
    ) -> None:
        self.space, self._grouping, self._stacks, self._totals = space, grouping, stacks, totals
        self._squares = totals.ndim == 3
        self._general = mass_of(grouping, self._squares, self._squares)

    def in_float32(self) -> Self:
        """A faster copy, which computes in single precision."""
        stacks = [stack.astype("float32") for stack in self._stacks]
        return type(self)(self._grouping, stacks, self.space, self._totals)

    def log_mass(self, x: Any) -> Array:
        x = self._rows(x)
        found, is_whole = np.empty(len(x)), ~np.isnan(x).any(axis=1)
        for chosen in (chosen for chosen in (is_whole, ~is_whole) if chosen.any()):
            mass = mass_of(self._grouping, self._squares, self._squares and chosen is not is_whole)
            found[chosen] = self._in_blocks(lambda *both: self._forward(*both)[0], mass, x[chosen])
        return found

    def replacing(self, x: Any, terms: Sequence[Array]) -> list[Array]:
        """For each site `(rows, k)`: the log mass with each of `terms[site]` in its place."""

        def block(mass: Mass, rows: Array) -> Array:
            _, log_scale, saved = self._forward(mass, rows, record=True)
            _, around = mass.reverse(NUMPY, np.ones_like(log_scale), saved, len(self._totals[0]))
            masses = [
                own @ site[*[slice(dim)] * (site.ndim - 1)].reshape(-1, len(rows))
                for own, site, dim in zip(terms, around, self.space.dims, strict=True)
            ]
            return (_log(np.concatenate(masses)) + log_scale).T

        x, ends = self._rows(x), np.cumsum(list(map(len, terms)))
        check_memory(16 * len(x) * int(ends[-1]), "These marginals", "Give fewer rows at a time")
        return np.split(self._in_blocks(block, self._general, x), ends[:-1], axis=1)

    def _rows(self, x: Any, name: str = "x") -> Array:
        return self.space.rows(real_array(f"`{name}`", x).astype("float64"), name)

    def _forward(self, mass: Mass, rows: Array, record: bool = False) -> tuple[Array, Array, Any]:
        data = self.space.vectors(NUMPY, rows)
        if mass.doubled == "matrices" or not self._squares:
            data = self.space.terms(NUMPY, rows, data, self._totals)
        data = data.astype(self._stacks[0].dtype, copy=False)
        value, log_scale, saved = mass.forward(NUMPY, self._stacks, data, record)
        return _log(value) + log_scale, log_scale, saved

    def _in_blocks(self, function: Callable[[Mass, Array], Array], mass: Mass, x: Array) -> Array:
        row_bytes = 2 * (mass.cost(2).peak_bytes - mass.cost(1).peak_bytes)
        size = int(np.clip(_BYTES_AT_ONCE // row_bytes, 1, 1024))
        blocks = np.split(x, range(size, len(x), size))
        found = zip(
            thread_map(functools.partial(function, mass), blocks),
            track(blocks, "Scoring"),
            strict=True,
        )
        return np.concatenate([own for own, _ in found])


class Distribution(Masses):
    """A copy of a `Density` layer's distribution. In a row, NaN is an unknown feature."""

    @functools.cached_property
    def _log_total(self) -> float:
        return float(self.log_mass(np.full(self.space.shape, np.nan))[0])

    def log_prob(self, x: Any, given: Any = None) -> Array:
        """Of the known features of each row. With `given`, one row or as many, conditionally."""
        if given is None:
            return self.log_mass(x) - self._log_total
        x, given = np.broadcast_arrays(self._rows(x), self._rows(given, "given"))
        both = np.where(np.isnan(x), given, x).reshape(-1, *self.space.shape)
        clashes = (x != given) & ~np.isnan(x + given)
        found = self.log_mass(both) - _possible(self.log_mass(given.reshape(both.shape)))
        return np.where(clashes.any(axis=1), -np.inf, found)

    def marginals(self, given: Any = None) -> list[Marginal]:
        """Each feature's distribution, given the other features that a row knows."""
        return [
            Marginal(points, scipy.special.softmax(logs, axis=1))
            for points, logs in self.log_joints(given)
        ]

    def log_joints(self, given: Any = None) -> list[tuple[Array, Array]]:
        """As `marginals`, with the log probability of each point and the other known features."""
        given = np.full(self.space.shape, np.nan) if given is None else given
        grids = [axis.featurization.grid() for axis in self.space.axes]
        terms = [w[:, None] * a.terms(p) for a, (p, w) in zip(self.space.axes, grids, strict=True)]
        found = self.replacing(given, terms)
        _possible(np.min([logs.max(axis=1) for logs in found], axis=0))
        return [(grid[0], logs - self._log_total) for grid, logs in zip(grids, found, strict=True)]

    def mutual_information(self) -> Array:
        """Between each two features in nats. The diagonal is 0."""
        singles, count = self.marginals(), len(self.space.dims)
        entropies = np.array([scipy.special.entr(own).sum() for _, own in singles])
        found = np.zeros((count, count))
        # Many features' values at once, as the rows of one pass.
        step = max(1, 256 // max(len(own.points) for own in singles))
        for first in track(range(0, count, step), "Pairing features"):
            cases = [
                (site, point, share)
                for site in range(first, min(count, first + step))
                for point, share in zip(singles[site][0], singles[site][1][0], strict=True)
                if share > 1e-15
            ]
            sites, points, shares = map(np.array, zip(*cases, strict=True))
            given = np.where(sites[:, None] == np.arange(count), points[:, None], np.nan)
            conditionals = self.marginals(given.reshape(-1, *self.space.shape))
            left = np.stack([scipy.special.entr(own).sum(axis=1) for _, own in conditionals], 1)
            np.add.at(found, sites, shares[:, None] * (entropies - left))
        np.fill_diagonal(found, 0)
        return (found + found.T).clip(0) / 2

    def sample(self, count: int, given: Any = None, seed: Any = None) -> Array:
        """Independent rows, which agree with what the one row `given` knows."""
        check_size("count", count)
        check_memory(16 * count * len(self.space.dims), f"{count:,} samples", "Take fewer")
        given = np.full(self.space.shape, np.nan) if given is None else given
        if len(row := self._rows(given, "given")) != 1:
            raise ValueError(f"`given` must be one row. Received {len(row)}.")
        sampler = self._free_sampler if np.isnan(row).all() else self._sampler(row)
        rng, features = np.random.default_rng(seed), self._grouping.network.features
        found = np.repeat(row.T, count, axis=1)
        for start in track(range(0, count, _SAMPLES_AT_ONCE), "Sampling"):
            drawn = sampler.draw(min(_SAMPLES_AT_ONCE, count - start), rng)
            for site in np.flatnonzero(np.isnan(row[0])):
                found[site, start : start + _SAMPLES_AT_ONCE] = drawn[features[site]]
        return found.T.reshape(count, *self.space.shape)

    @functools.cached_property
    def _free_sampler(self) -> Sampler:
        return self._sampler(np.full((1, len(self.space.dims)), np.nan))

    def _sampler(self, row: Array) -> Sampler:
        """Takes what the row knows into the cores, and makes them canonical."""
        network, cores = self._grouping.network, self._grouping.unstack(self._stacks)
        vectors, axes = self.space.vectors(NUMPY, row), {}
        for site, (index, axis) in enumerate(zip(network.features, self.space.axes, strict=True)):
            (node,) = network.holders[index]
            if np.isnan(row[0, site]):
                axes[index] = axis
            if index not in axes or not axis.is_regular:
                matrix = axis.total if index in axes else vectors[site, : len(axis.total)].T
                cores[node] = transform(
                    matrix, cores[node], network.nodes[node].indices.index(index)
                )
        tree = TreeTensor(*with_one_output(network, cores))
        tree.canonicalise() if self._squares else tree.make_stochastic()
        _possible(np.array([0 if tree.cores[tree.root].any() else -math.inf]))
        return Sampler(tree, axes, self._squares)


def with_one_output(network: Network, cores: list[Array]) -> tuple[Network, list[Array]]:
    """The outputs become legs like the features, under a new one of the size 1 at a far end."""
    root, nodes = list(network.bonds_to_output())[-1], list(network.nodes)
    nodes[root] = Node(nodes[root].name, ("top", *nodes[root].indices))
    cores[root] = cores[root][None]
    pairs = zip(nodes, cores, strict=True)
    sizes = {i: n for node, core in pairs for i, n in zip(node.indices, core.shape, strict=True)}
    legs = network.features + network.outputs
    return attrs.evolve(
        network, nodes=tuple(nodes), sizes=sizes, features=legs, outputs=["top"]
    ), cores


def _log(mass: Array) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(mass.clip(0))


def _possible(log_mass: Array) -> Array:
    for row in np.flatnonzero(log_mass == -np.inf)[:1]:
        raise ValueError(f"Row {row} of `given` has the probability 0. Give other values.")
    return log_mass
