"""Information as a difference of entropies, H(A) - H(A | B), which does not saturate.

Each feature is replaced by its normal score, which loses nothing. Both entropies are then sums over
the features of A of the entropy of one given those before it. The Gaussian part of each term is
closed. Where the features are not Gaussian together, small networks model the rest.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.special

import tnframe
from tnframe import Array
from tnframe_plugins.analyses.mutual_information.gaussian import Estimate, Gaussian, covariance_of
from tnframe_plugins.analyses.mutual_information.pairwise import pairwise_information, usual_bins

_MOST_ROWS, _SCREENED_ROWS, _PARENTS = 40_000, 20_000, 8
_RIDGE, _ROWS_A_CELL = 1e-9, 10
# How often chance alone makes any pair count as dependent.
_FALSE_ALARMS = 0.01


def normal_scores(x: Array, rng: np.random.Generator) -> Array:
    """Each column's ranks as standard normal quantiles, with ties broken at random."""
    quantiles = scipy.special.ndtri((np.arange(len(x)) + 0.5) / len(x))
    scores = np.empty(x.shape[::-1], "float32")
    for number in tnframe.track(range(len(scores)), "Ranking"):
        column = np.ascontiguousarray(x[:, number])
        order = np.argsort(column)
        ranks = np.cumsum(np.append(True, column[order][1:] != column[order][:-1]))
        scores[number, order[np.argsort(ranks + rng.random(len(x)))]] = quantiles
    return scores.T


def _dependence(x: Array) -> Array:
    """Pairwise information where it is beyond chance, and otherwise 0."""
    x = x[:_SCREENED_ROWS]
    bins = min(8, usual_bins(len(x), x.shape[1] * 4 // 3))
    found, freedom = pairwise_information(x, bins), (bins - 1) ** 2
    bar = scipy.special.chdtri(freedom, 2 * _FALSE_ALARMS / found.size) - freedom
    np.fill_diagonal(found, 0)
    return np.where(2 * len(x) * found > bar, found, 0)


def _counted(*groups: Array) -> Estimate | None:
    """From a table of counts, if the groups take so few values that its cells are well filled."""
    rows, codes = len(groups[0]), []
    for group in groups:
        states = np.zeros(rows, int)
        for column in group.T:
            _, own = np.unique(column, return_inverse=True)
            _, states = np.unique(states * rows + own, return_inverse=True)
            if states.max() > rows / _ROWS_A_CELL:
                return None
        codes.append(states)
    first, second = (np.bincount(states)[states] for states in codes)
    _, cells, counts = np.unique(
        codes[0] * rows + codes[1], return_inverse=True, return_counts=True
    )
    if len(counts) > rows / _ROWS_A_CELL:
        return None
    logs = np.log(rows * counts[cells] / first / second)
    # Miller and Madow's correction.
    freedom = len(counts) - codes[0].max() - codes[1].max() - 1
    return Estimate(logs.mean() - freedom / (2 * rows), logs.var() / rows)


class Density:
    def __init__(self, x: Array, seed: int) -> None:
        rng = np.random.default_rng(seed)
        scores, self._seed = normal_scores(x, rng), seed
        self._gaussian = Gaussian(covariance_of(scores) + _RIDGE * np.eye(x.shape[1]), len(x))
        rows = rng.permutation(len(x))[:_MOST_ROWS]
        self._scores, self._x = scores[rows], x[rows]
        # Whitened Gaussian features are independent.
        values, vectors = np.linalg.eigh(self._gaussian.correlation)
        whitener = (vectors / np.sqrt(values.clip(_RIDGE))) @ vectors.T
        self._is_curved = _dependence(self._scores[:_SCREENED_ROWS] @ whitener).any(axis=1)

    def __call__(self, inside: Array) -> Estimate:
        if not self._is_curved[inside].any():
            return self._gaussian(inside)
        if counted := _counted(self._x[:, inside], self._x[:, ~inside]):
            return counted
        # No pair across the cut can share more than the groups do.
        pairs = self._pairs[np.ix_(inside, ~inside)]
        first, second = np.unravel_index(pairs.argmax(), pairs.shape)
        columns = self._x[:, inside][:, first], self._x[:, ~inside][:, second]
        floor = pairwise_information(np.stack(columns, 1)[len(self._x) // 2 :])[0, 1]
        modelled = self._modelled(inside)
        error = 2 * (max(0, floor) / len(self._x)) ** 0.5
        return (
            max(modelled, Estimate(floor, error**2))
            if floor > 4 * error + 200 / len(self._x)
            else modelled
        )

    @cached_property
    def _pairs(self) -> Array:
        """From the rows that the floor is not measured on."""
        return pairwise_information(self._x[: len(self._x) // 2][:_SCREENED_ROWS])

    def _modelled(self, inside: Array) -> Estimate:
        closed, targets = self._gaussian(inside), np.flatnonzero(inside)
        everything = np.concatenate([np.flatnonzero(~inside), targets])
        (given, parents), (alone, fewer) = (
            self._gains(order, targets[self._is_curved[targets]]) for order in (everything, targets)
        )
        changes = given - alone
        # Two networks with the same parents should gain alike, so they show training's noise.
        noise = np.sum(changes[(parents == fewer).all(axis=1)].mean(axis=1) ** 2)
        totals = changes.sum(axis=0, dtype="float64")
        variance = closed.variance + totals.var() / len(totals) + noise
        return Estimate(closed.value + totals.mean(), variance)

    def _gains(self, order: Array, targets: Array) -> tuple[Array, Array]:
        """The log-likelihood that each target's network adds on held-out rows, and its parents."""
        places = np.array([np.flatnonzero(order == target)[0] for target in targets])
        root = np.linalg.cholesky(self._gaussian.correlation[np.ix_(order, order)])
        inverse = scipy.linalg.solve_triangular(root, np.eye(len(order)), lower=True)
        residuals = (inverse[places] @ self._scores[:, order].T).astype("float32")
        means = self._scores[:, targets].T - root.diagonal()[places, None] * residuals
        strengths = self._strengths[np.ix_(targets, order)] * (
            np.arange(len(order)) < places[:, None]
        )
        strengths = np.pad(strengths, [(0, 0), (0, _PARENTS)])
        best = np.argsort(-strengths, axis=1, kind="stable")[:, :_PARENTS]
        is_parent = np.take_along_axis(strengths, best, axis=1) > 0
        parents = np.where(is_parent, order.take(best, mode="clip"), -1)
        gains = []
        size = self._networks.count
        for start in tnframe.track(range(0, len(targets), size), "Fitting densities"):
            part = slice(start, start + size)
            inputs = self._columns[parents[part]]
            cases = np.concatenate([residuals[part, None], means[part, None], inputs], 1, dtype="f")
            gains.append(self._networks.held_out_gains(cases))
        return np.concatenate(gains), parents

    @cached_property
    def _columns(self) -> Array:
        """The last is zero, and stands for no parent."""
        return np.pad(np.ascontiguousarray(self._scores.T), [(0, 1), (0, 0)])

    @cached_property
    def _strengths(self) -> Array:
        return _dependence(self._scores)

    @cached_property
    def _networks(self) -> Any:
        # Gaussian data need not wait for Keras.
        from tnframe_plugins.analyses.mutual_information.mixtures import Mixtures

        return Mixtures(min(32, self._is_curved.sum()), 1 + _PARENTS, self._seed)
