"""What a model of a table is to predict."""

import itertools
from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np
import scipy.special

from tnframe.core.engine.arrays import Array
from tnframe.training.losses import Expansion, RowLoss

# A tail is heavy if the middle 80% suggests a deviation below this share of the true one.
_NORMAL_BULK, _HEAVY, _FAR = 2.56, 0.7, 1e3


def heads(class_counts: Sequence[int]) -> list[slice]:
    """The outputs of each classification target. Two classes share one."""
    ends = itertools.accumulate((n if n > 2 else 1 for n in class_counts), initial=0)
    return [slice(*pair) for pair in itertools.pairwise(ends)]


def probabilities(scores: Array) -> Array:
    """From one target's outputs `(rows, units)`."""
    return scipy.special.softmax(scores if scores.shape[1] > 1 else scores * [0, 1], axis=1)


@attrs.frozen(eq=False)
class Goal:
    """Targets as a loss takes them.

    Attributes:
        y: `(rows, targets)` of class numbers, or of values in standard units.
        weights: With a mean of 1.
        class_counts: For each target its number of classes, or nothing for a regression.
        centre: With `spread`, what brings a regression's outputs back to the targets' units.
        tails: If a target is heavy-tailed, each one's median and the scale of its bulk.
    """

    y: Array
    weights: Array
    class_counts: Sequence[int]
    centre: Array
    spread: Array
    tails: tuple[Array, Array] | None = None

    @classmethod
    def of(cls, y: Array, weights: Array, class_counts: Sequence[int] = ()) -> Self:
        weights = (weights / weights.mean()).astype("float32")
        if class_counts:
            units = heads(class_counts)[-1].stop
            return cls(y, weights, class_counts, np.zeros(units), np.ones(units))
        centre = np.average(y, 0, weights)
        spread = np.sqrt(np.average((y - centre) ** 2, 0, weights))
        spread = np.where(np.ptp(y, axis=0) > 0, spread, 1)
        y = ((y - centre) / spread).astype("float32")
        low, median, high = np.quantile(y, [0.1, 0.5, 0.9], axis=0)[..., None]
        bulk = (high - low) / _NORMAL_BULK
        is_heavy = (bulk > 1e-3) & (bulk < _HEAVY)
        tails = (median, np.where(is_heavy, bulk, _FAR)) if is_heavy.any() else None
        return cls(y, weights, (), centre, spread, tails)

    @property
    def units(self) -> int:
        return len(self.centre)

    def targets(self, rows: Array) -> Array:
        """`(units, rows)`."""
        if not self.class_counts:
            return self.y[rows].T
        hot = [
            own == np.arange(int(count == 2), count)[:, None]
            for own, count in zip(self.y[rows].T, self.class_counts, strict=True)
        ]
        return np.concatenate(hot, dtype="float32")

    def means(self) -> list[Array]:
        """Each classification target's shares of its classes."""
        pairs = zip(self.y.T, self.class_counts, strict=False)
        return [np.bincount(own, self.weights, count) / len(own) for own, count in pairs]

    def constant(self) -> Array:
        """The best outputs that ignore the features."""
        logs = [np.log(shares + 0.1 / len(self.y)) for shares in self.means()]
        return np.concatenate(
            [own if len(own) > 2 else np.diff(own) for own in logs] or [0 * self.centre]
        )

    def losses(self, rows: Array, weights: Array, outputs: Array) -> list[Expansion]:
        """Of outputs `(units, rows)`, for each classification target or for all of a regression."""
        targets = self.targets(rows)
        if self.tails:
            return [_tail_loss(targets, weights / len(rows), outputs, *self.tails)]
        if not self.class_counts:
            return [RowLoss("squared", targets, weights * (self.units / 2))(outputs)]
        return [
            RowLoss("softmax" if count > 2 else "sigmoid", targets[head], weights)(outputs[head])
            for head, count in zip(heads(self.class_counts), self.class_counts, strict=True)
        ]


def _tail_loss(
    targets: Array, weights: Array, outputs: Array, median: Array, bulk: Array
) -> Expansion:
    """A quasi-likelihood whose variance grows with the prediction's distance from the median.

    Its best prediction is still the mean, but a few large rows no longer drown the others.
    """
    predicted, true = (outputs - median) / bulk, (targets - median) / bulk
    excess = np.hypot(1, predicted) - np.hypot(1, true)
    excess -= true * (np.arcsinh(predicted) - np.arcsinh(true))
    slopes = (weights / np.hypot(1, predicted)).astype(outputs.dtype)
    value = float(np.sum(weights * bulk**2 * excess))
    return Expansion(value, slopes * (outputs - targets), slopes, weights)
