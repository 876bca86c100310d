"""Each column's feature vectors, chosen from its training cells.

A kernel says which values are alike. The features are its leading eigenfunctions on the data, each
as large as the kernel makes it. So one penalty on all weights prefers smooth functions, and the
vector [1, 0, ...] is the column's mean.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import tnframe
from tnframe.core.engine.arrays import Array
from tnframe.data.columns import UNSEEN, Column

_DAY = 86400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)
_MOST_CELLS, _MANY_ROWS = 200_000, 20_000
_CYCLE_SIZE, _MOST_MEANS, _FOLDS = 7, 8, 5


class Part(NamedTuple):
    """Some of a column's features.

    Attributes:
        vectors: One for each knot, and then one for an empty cell. Further lines serve training.
        places: For each training row, its place among those lines, which may lie between two.
    """

    knots: Array
    vectors: Array
    places: Array
    period: float = 0.0


def column_parts(
    column: Column,
    values: Array,
    steps: Mapping[float, float],
    targets: Array,
    rng: np.random.Generator,
) -> list[Part]:
    """`targets` have unit variance, and serve categories of too many levels to mark each."""
    is_large = len(values) > _MANY_ROWS
    if column.kind == "category":
        return [_categorical(values, len(column.levels), targets, 64 if is_large else 32, rng)]
    if column.span:
        values = values.clip(*column.span)
    parts = [_smooth(values, steps, *((128, 31) if is_large else (48, 19)), rng)]
    for period in _PERIODS if column.kind == "date" and column.span else ():
        phases = values % period
        if np.ptp(column.span) > 1.5 * period and np.nanmax(phases) > np.nanmin(phases):
            parts.append(_smooth(phases, {}, 48, _CYCLE_SIZE, rng, period))
    return parts


def featurization(parts: Sequence[Part]) -> tnframe.Featurization:
    tables = [
        np.column_stack([np.append(p.knots, np.nan), p.vectors[: len(p.knots) + 1]]) for p in parts
    ]
    cycles = [(part.period, table) for part, table in zip(parts[1:], tables[1:], strict=True)]
    return tnframe.featurizations.create(
        "tabulated", table=np.insert(tables[0], 1, 1, axis=1), cycles=cycles
    )


def _smooth(
    values: Array,
    steps: Mapping[float, float],
    count: int,
    size: int,
    rng: np.random.Generator,
    period: float = 0,
) -> Part:
    filled = values[np.isfinite(values)]
    ends = [filled.min(), filled.max()] if filled.size else [0.0]
    if len(filled) > _MOST_CELLS:
        filled = rng.choice(filled, _MOST_CELLS)
    cells = np.sort(filled if filled.size else ends)
    knots = np.unique(cells)
    if len(knots) > count:
        knots = np.unique([*np.quantile(cells, np.linspace(0, 1, count), method="nearest"), *ends])
    for above in np.searchsorted(cells, list(steps)):
        knots = np.union1d(knots, cells[max(0, above - 1) : above + 1])
    places = np.where(np.isnan(values), len(knots), np.interp(values, knots, range(len(knots))))
    # Ranks resolve crowded values, and the values themselves keep a straight line straight.
    ranks = (
        (np.searchsorted(cells, knots) + np.searchsorted(cells, knots, "right")) / 2 / len(cells)
    )
    low, high = np.quantile(cells, [0.005, 0.995])
    line = 0.4 * ranks + 0.6 * (knots.clip(low, high) - low) / (high - low or 1)
    if period:
        apart = np.abs(np.sin(np.pi * (knots - knots[:, None]) / period)) / 2
    else:
        apart = np.abs(line - line[:, None])
    kernel = (1 + apart / 0.3) * np.exp(-apart / 0.3) + 0.2 * np.exp(-apart / 0.5)
    for threshold, share in steps.items():
        kernel += share * np.outer(knots > threshold, knots > threshold)
    kernel = np.pad(kernel + (0 if period else np.outer(line, line)), (0, 1))
    kernel[-1, -1] = 1
    shares = np.bincount(np.floor(places).astype(int), 1 - places % 1, len(kernel))
    shares += np.bincount(np.ceil(places).astype(int), places % 1, len(kernel))
    vectors = _eigenfunctions(kernel, shares / len(places), size, 0.25)
    return Part(knots, vectors * (0.5 if period else 1), places.astype("float32"), period)


def _eigenfunctions(kernel: Array, shares: Array, size: int, least_spread: float) -> Array:
    """Centred, with variances that sum to at most 1. A state that never occurs gets the mean."""
    centring = np.eye(len(shares)) - shares
    kernel = centring @ kernel @ centring.T
    variances, axes = np.linalg.eigh(kernel * np.sqrt(np.outer(shares, shares)))
    kept = np.flatnonzero(variances > 1e-10)[::-1][:size]
    if not kept.size:
        return np.zeros((len(shares), 1))
    vectors = kernel @ (axes[:, kept] * np.sqrt(shares)[:, None]) / np.sqrt(variances[kept])
    return vectors * (shares > 0)[:, None] / max(np.sqrt(variances[kept].sum()), least_spread)


def _categorical(
    codes: Array, levels: int, targets: Array, size: int, rng: np.random.Generator
) -> Part:
    lines = np.where(np.isnan(codes), levels + 1, codes - UNSEEN).astype(int)
    counts, knots = np.bincount(lines, minlength=levels + 2), UNSEEN + np.arange(levels + 1)
    if np.count_nonzero(counts) <= size:
        used = np.flatnonzero(counts)
        own = _eigenfunctions(np.eye(len(used)), counts[used] / len(lines), size - 1, 0.5)
        vectors = np.zeros((len(counts), own.shape[1]))
        vectors[used] = own
        return Part(knots, vectors, lines.astype("float32"))
    if targets.shape[1] > _MOST_MEANS:
        targets = targets @ np.linalg.eigh(targets.T @ targets)[1][:, -_MOST_MEANS:]
    frequent = np.argsort(-counts, kind="stable")[: size - 1 - targets.shape[1]]
    frequent = frequent[counts[frequent] >= max(3, len(lines) / 1000)]
    marks = (np.arange(len(counts))[:, None] == frequent) - counts[frequent] / len(lines)
    marks *= (counts > 0)[:, None]
    # A row must not see its own target, so it takes the means of the other folds.
    folds = 1 + rng.permutation(len(lines)) % _FOLDS
    means = [
        _shrunk_means(lines[folds != k], targets[folds != k], len(counts))
        for k in range(1 + _FOLDS)
    ]
    spread = max(0.2, np.sqrt(counts @ np.sum(means[0] ** 2, axis=1) / len(lines)))
    vectors = np.concatenate([np.hstack([own / spread, marks]) for own in means])
    return Part(knots, vectors, (lines + folds * len(counts)).astype("float64"))


def _shrunk_means(lines: Array, targets: Array, count: int) -> Array:
    """Each level's mean target, drawn towards 0 by as much as an analysis of variance says."""
    counts = np.bincount(lines, minlength=count)[:, None]
    targets = targets - targets.mean(axis=0)
    sums = np.stack([np.bincount(lines, target, count) for target in targets.T], axis=1)
    squares = np.stack([np.bincount(lines, target**2, count) for target in targets.T], axis=1)
    # The covariance of two different rows of one level.
    between = (sums**2 - squares).sum(axis=0) / max(1, np.sum(counts * (counts - 1)))
    between = between.clip(0)
    within = np.maximum(targets.var(axis=0) - between, 1e-3)
    return between * sums / (within + between * counts)


class Cases:
    """The training rows' features without their leading 1, made a batch at a time."""

    def __init__(self, columns: Sequence[Sequence[Part]]) -> None:
        self.dims = [1 + sum(part.vectors.shape[1] for part in parts) for parts in columns]
        tables = []
        for parts in columns:
            start = 0
            for part in parts:
                after = max(self.dims) - 1 - start - part.vectors.shape[1]
                tables.append(np.pad(part.vectors.astype("float32"), [(0, 1), (start, after)]))
                start += part.vectors.shape[1]
        self._vectors = np.concatenate(tables)
        self._slopes = np.diff(self._vectors, axis=0)
        parts = [part for own in columns for part in own]
        shape = len(parts[0].places), len(parts)
        self._lines, self._steps = np.empty(shape, "int32"), np.empty(shape, "float32")
        for k, (part, start) in enumerate(
            zip(parts, np.cumsum([0, *map(len, tables)]), strict=False)
        ):
            self._lines[:, k], self._steps[:, k] = start + part.places.astype(int), part.places % 1
        self._firsts = np.cumsum([0, *map(len, columns)])[:-1]

    def __len__(self) -> int:
        return len(self._lines)

    def __call__(self, rows: Array) -> Array:
        """`(columns, rows, features)`."""
        lines = self._lines[rows].T
        vectors = self._slopes.take(lines, axis=0)
        vectors *= self._steps[rows].T[..., None]
        vectors += self._vectors.take(lines, axis=0)
        return vectors if len(lines) == len(self.dims) else np.add.reduceat(vectors, self._firsts)
