"""Mutual information between features, as in I. Convy's thesis, chapter 6."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import attrs
import numpy as np
from attrs import validators

import tnframe
from tnframe import Array
from tnframe_plugins.analyses.mutual_information.density import Density
from tnframe_plugins.analyses.mutual_information.gaussian import Estimate, Gaussian, covariance_of
from tnframe_plugins.analyses.mutual_information.pairwise import pairwise_information
from tnframe_plugins.analyses.mutual_information.results import Curve, Information, Pairs

_USUAL_RIDGE, _REPORT_FEATURES = 1e-6, 1100
type _Estimator = Callable[[Array], Estimate]


@attrs.frozen
class MutualInformation(tnframe.Analysis):
    """The information between two groups of features, centred patches and the rest, or all pairs.

    Attributes:
        estimator: "density", "gaussian" or "logistic".
        ridge: Added to each variance by "gaussian". By default nothing for a given covariance, and
            for rows 1e-6 of the square of that feature's range.
        form: "dv" for Donsker and Varadhan's bound or "direct", for "logistic".
        patience: The epochs without gain after which "logistic" stops.
        pairs: Whether to take every two features, which is the default for a table.
        bins: For pairs, the number of bins for a numeric column.
    """

    estimator: str = attrs.field(
        default="density", validator=validators.in_(("density", "gaussian", "logistic"))
    )
    ridge: float | None = attrs.field(default=None, validator=validators.optional(validators.ge(0)))
    form: str = attrs.field(default="dv", validator=validators.in_(("dv", "direct")))
    patience: int = attrs.field(default=20, validator=tnframe.positive_integer)
    pairs: bool = attrs.field(default=False, validator=validators.in_((False, True)))
    bins: int | None = attrs.field(
        default=None, validator=validators.optional(tnframe.positive_integer)
    )
    seed: int = 0

    def run(
        self,
        x: Any = None,
        sizes: int | Iterable[int] | None = None,
        groups: Sequence[Iterable[Any]] | None = None,
        covariance: Any = None,
        shape: Sequence[int] | None = None,
    ) -> Information | Pairs:
        """Takes rows `x`, or for exact Gaussian values a `covariance`.

        Args:
            x: A table, or images `(samples, rows, columns[, channels])`.
            sizes: The sides of centred patches. By default all that leave a frame around an image.
            groups: Two lists of features, by a frame's names or row-major numbers.
            shape: That of one sample, for a covariance. By default a square, or else a line.
        """
        if (x is None) == (covariance is None):
            raise ValueError("Give rows of data (`x`), or else a `covariance`.")
        if (sizes is not None) + (groups is not None) + self.pairs > 1:
            raise ValueError("Give at most one of `sizes`, `groups` and `pairs=True`.")
        if self.ridge is not None and x is not None and self.estimator != "gaussian":
            raise ValueError(
                "`ridge` is an option of estimator='gaussian'. Choose that, or drop it."
            )
        if x is not None and (np.ndim(x) not in (2, 3, 4) or len(x) < 2 or not np.size(x)):
            raise ValueError(f"`x` needs rows of a table, or images. Its shape is {np.shape(x)}.")
        if self.pairs or (np.ndim(x) == 2 and sizes is None and groups is None):
            return self._pairs(x)
        names = list(getattr(x, "columns", ()))
        if names and groups is not None:
            x = _coded(x, np.concatenate(_two_groups(groups, names, len(names))))
        data = tnframe.as_numbers(*(("covariance", covariance) if x is None else ("x", x)))
        grid = (_shape_of_covariance(data, shape) if x is None else data.shape[1:])[:2]
        if groups is not None:
            pair = _two_groups(groups, names, math.prod(grid))
            return self._between([pair], data, math.prod(grid), x is None)
        sides = _sides(sizes, grid)
        masks = [_patch(side, grid) for side in sides]
        pairs = [(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]
        found = self._between(pairs, data, math.prod(grid), x is None)
        borders = [sum(np.diff(mask, axis=a).sum() for a in range(len(grid))) for mask in masks]
        return Curve(found.values, found.errors, pairs, found.method, sides, np.array(borders))

    def for_report(self, **known: Any) -> Information | Pairs:
        x = known["x"]
        if (count := math.prod(np.shape(x)[1:])) > _REPORT_FEATURES:
            raise ValueError(f"A report takes up to {_REPORT_FEATURES:,} features, not {count:,}.")
        is_curve = np.ndim(x) > 2 and min(x.shape[1:3]) >= 6 and len(x) > 2 * count
        return attrs.evolve(self, estimator="gaussian").run(x) if is_curve else self._pairs(x)

    def _pairs(self, x: Any) -> Pairs:
        if x is None:
            raise ValueError("Pairs are counted from rows. Give `x`.")
        if self.estimator != "density":
            raise ValueError("Pairs are counted, with no estimator. Drop it, or give `groups`.")
        if hasattr(x, "columns"):
            return Pairs(pairwise_information(x, self.bins).clip(0), list(map(str, x.columns)))
        names = [",".join(map(str, place)) for place in np.ndindex(np.shape(x)[1:])]
        return Pairs(pairwise_information(np.reshape(x, (len(x), -1)), self.bins).clip(0), names)

    def _between(
        self, pairs: Sequence[tuple[Array, Array]], data: Array, sites: int, is_exact: bool
    ) -> Information:
        """All pairs of groups divide the same sites."""
        data = data.reshape(len(data), -1)
        site_of = np.arange(data.shape[1]) // (data.shape[1] // sites)
        varies = data.diagonal() != 0 if is_exact else data.max(axis=0) > data.min(axis=0)
        used = varies & np.isin(site_of, np.concatenate(pairs[0]))
        sides = np.array([np.isin(site_of, inner) for inner, _ in pairs])
        if not is_exact:
            # A copy on the same side, as in grey images with three channels, adds only noise.
            used &= _are_first(data, sides)
        masks = list(sides[:, used])
        estimator, method = None, "One of the groups is constant."
        if any(0 < mask.sum() < len(mask) for mask in masks):
            own = data if used.all() else data[:, used]
            estimator, method = self._exact(own[used]) if is_exact else self._estimator(own)
        found = [
            # The smaller group is less work.
            estimator(mask if mask.mean() <= 0.5 else ~mask)
            if estimator and 0 < mask.sum() < len(mask)
            else Estimate(0.0)
            for mask in tnframe.track(masks, "Mutual information")
        ]
        values, variances = np.array(found).T
        return Information(values.clip(0), 2 * np.sqrt(variances), pairs, method)

    def _exact(self, covariance: Array) -> tuple[_Estimator, str]:
        ridge = self.ridge or 0
        text = f"It is exact for a Gaussian with this covariance and a ridge of {ridge:g}."
        return Gaussian(covariance + ridge * np.eye(len(covariance))), text

    def _estimator(self, x: Array) -> tuple[_Estimator, str]:
        rows = f"from {len(x):,} rows"
        if self.estimator == "density":
            return Density(x, self.seed), f"It is a difference of modelled entropies, {rows}."
        if self.estimator == "logistic":
            from tnframe_plugins.analyses.mutual_information.logistic import Logistic

            text = f"It is a classifier's estimate ({self.form}) {rows}, which tends to be low."
            return Logistic(x, self.seed, self.form, self.patience), text
        ridge: Array = self.ridge
        stated = f"{_USUAL_RIDGE:g} of each squared range" if ridge is None else f"{ridge:g}"
        if ridge is None:
            ridge = _USUAL_RIDGE * np.subtract(x.max(axis=0), x.min(axis=0), dtype=float) ** 2
        text = f"It is that of a Gaussian fitted {rows}, with a ridge of {stated}, less its bias."
        return Gaussian(covariance_of(x) + ridge * np.eye(x.shape[1]), len(x)), text


def _coded(frame: Any, used: Array) -> Array:
    """Text as codes, and zeros for the columns that are not used."""
    data = np.zeros(frame.shape)
    for place in used:
        column = frame.iloc[:, place].infer_objects()
        is_number = column.dtype.kind in "biuf"
        data[:, place] = column.astype(float) if is_number else column.factorize(sort=True)[0]
    return data


def _are_first(data: Array, sides: Array) -> Array:
    """Which columns repeat no earlier one that is on their side of every cut."""
    firsts: dict[tuple[int, bytes], int] = {}
    # A few rows tell most columns apart, and the rest are compared in full.
    marks = zip(data[:: 1 + len(data) // 2000].T, sides.T, strict=True)
    earlier = [
        firsts.setdefault((hash(own.tobytes()), side.tobytes()), k)
        for k, (own, side) in enumerate(marks)
    ]
    return np.array(
        [k == e or not np.array_equal(data[:, k], data[:, e]) for k, e in enumerate(earlier)]
    )


def _shape_of_covariance(covariance: Array, shape: Sequence[int] | None) -> tuple[int, ...]:
    count = len(np.atleast_1d(covariance))
    if covariance.shape != (count, count) or not np.allclose(
        covariance, covariance.T, atol=1e-6 * np.abs(covariance).max()
    ):
        raise ValueError(
            f"`covariance` must be a symmetric matrix. Its shape is {covariance.shape}."
        )
    side = math.isqrt(count)
    grid = tuple(shape or ((side, side) if side**2 == count else (count,)))
    if math.prod(grid) != count:
        raise ValueError(f"`shape` must have the covariance's {count} features. Received: {shape}.")
    return grid


def _sides(sizes: Any, grid: Sequence[int]) -> list[int]:
    if sizes is None:
        sizes = range(1, max(2, min(grid) - 1))
    sides = np.ravel(list(sizes) if isinstance(sizes, Iterable) else sizes).tolist()
    largest = min(min(grid), max(grid) - 1)
    if not sides or not all(type(side) is int and 1 <= side <= largest for side in sides):
        raise ValueError(
            f"A patch in a grid of {tuple(grid)} needs a side from 1 to {largest}, so that "
            f"something lies outside it. Received: {sizes!r}."
        )
    return sides


def _patch(side: int, grid: Sequence[int]) -> Array:
    mask = np.zeros(grid, bool)
    mask[tuple(slice(start := length // 2 - side // 2, start + side) for length in grid)] = True
    return mask


def _two_groups(groups: Any, names: Sequence[Any], count: int) -> tuple[Array, Array]:
    numbers = {site: site for site in range(count)} | {name: k for k, name in enumerate(names)}
    try:
        first, second = ({numbers[feature] for feature in group} for group in groups)
    except (KeyError, TypeError, ValueError):
        first = second = set()
    if not first or not second or first & second:
        raise ValueError(
            "`groups` must be two lists of features with none in both, by names of columns or by "
            f"numbers from 0 to {count - 1}. Received: {groups!r:.200}."
        )
    return np.array(sorted(first)), np.array(sorted(second))
