"""Trains a few `cp` networks side by side, each with a fold of the rows held out, and joins them.

A member computes b + Σ w (Π (1 + ε g(x)) - 1) / ε, with a factor for each column. Its products
range from small ε, which are nearly sums, to large ε, which interact. Each column has a gate,
so that one which says nothing fades. All is on NumPy: such a fit is quicker than a compilation.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.engine.threads import thread_pool
from tnframe.core.limits import check_memory
from tnframe.estimators.bases import Cases
from tnframe.estimators.goals import Goal
from tnframe.progress import track

_LEAST_COUPLING, _MOST_COUPLING = 0.1, 2.5
_WARM_UP, _CHECKS, _MOST_VALIDATION_ROWS = 20, 25, 20_000
# So many factors fit in a processor's cache.
_FACTORS_AT_ONCE = 2**19


class Weights(NamedTuple):
    """`factors` is (columns, members, rank, features), and `outer` (members, units, rank)."""

    factors: Array
    gates: Array
    outer: Array
    bias: Array


_RATES = Weights(1.0, 0.5, 1.0, 0.3)


class _Adam:
    """Changes weights in place, and keeps their running average."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self.average = weights, Weights(*map(np.copy, weights))
        self._means, self._squares = (Weights(*map(np.zeros_like, weights)) for _ in range(2))

    def update(self, gradients: Weights, rate: float, step: int) -> None:
        rate *= (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        states = self._weights, self._means, self._squares, self.average
        for gradient, own, weight, mean, square, smooth in zip(
            gradients, _RATES, *states, strict=True
        ):
            # One step size for a factor's features keeps the smooth ones the quickest.
            power = np.mean(gradient**2, -1, keepdims=True) if gradient.ndim == 4 else gradient**2
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (power - square)
            weight -= rate * own * mean / (np.sqrt(square) + 1e-12)
            smooth += 0.1 * (weight - smooth)


@attrs.frozen
class Schedule:
    members: int
    rank: int
    batch_size: int
    steps: int
    learning_rate: float
    alpha: float
    early_stopping: bool


class Products:
    """The members, and their training.

    Args:
        folds: For each row, the member that does not train on it, or any other number.

    Attributes:
        history: The held-out loss after some steps.
    """

    def __init__(
        self, cases: Cases, goal: Goal, folds: Array, schedule: Schedule, rng: np.random.Generator
    ) -> None:
        self._cases, self._goal, self._folds, self._schedule = cases, goal, folds, schedule
        self._rng, self.history = rng, dict[int, float]()
        members, rank, columns = schedule.members, schedule.rank, len(cases.dims)
        shape = columns, members, rank, max(cases.dims) - 1
        check_memory(
            64 * math.prod(shape), "Training these networks", "Lower `bond_dim` or `members`"
        )
        couplings = np.geomspace(_LEAST_COUPLING, _MOST_COUPLING, rank, dtype="float32")[:, None]
        self._inward = couplings / columns**0.5
        self._outward = (2 if goal.class_counts else 1) / rank**0.5 / couplings
        self._block = max(32, _FACTORS_AT_ONCE // math.prod(shape[:3]))
        start = (
            rng.normal(0, 0.05, shape),
            np.ones((columns, members, 1, 1)),
            rng.normal(0, 1, (members, goal.units, rank)),
            np.tile(goal.constant()[:, None], (members, 1, 1)),
        )
        self.weights = Weights(*(array.astype("float32") for array in start))
        self._noise = np.ones((goal.units, 1), "float32")

    def train(self, is_interrupted: Callable[[], bool]) -> None:
        """Leaves in `weights` the running average that was best on the held-out rows."""
        schedule, current = self._schedule, self.weights
        held_out = [
            self._rng.permutation(np.flatnonzero(self._folds == member))[:_MOST_VALIDATION_ROWS]
            for member in range(schedule.members)
        ]
        adam = _Adam(current)
        self.weights = Weights(*map(np.copy, current._replace(factors=0 * current.factors)))
        best = self._held_out_loss(self.weights, held_out)
        checks = set(np.ceil(schedule.steps * np.linspace(0, 1, _CHECKS + 1) ** 1.7).tolist())
        with thread_pool(schedule.batch_size // self._block) as pool_map, np.errstate(all="ignore"):
            for step in track(range(1, schedule.steps + 1), "Training"):
                cosine = 0.52 + 0.5 * math.cos(math.pi * step / schedule.steps)
                rate = schedule.learning_rate * min(1, step / _WARM_UP) * cosine
                adam.update(self._gradients(current, pool_map), rate, step)
                if step in checks or is_interrupted():
                    loss = self.history[step] = self._held_out_loss(adam.average, held_out)
                    if loss <= best or (not schedule.early_stopping and math.isfinite(loss)):
                        best, self.weights = loss, Weights(*map(np.copy, adam.average))
                    if is_interrupted():
                        return
        if not any(map(math.isfinite, self.history.values())):
            raise ValueError("Training diverged: its loss is not finite. Lower `learning_rate`.")

    def cores(self) -> list[Array]:
        """Those of one `cp` network whose outputs are the members' mean."""
        weights = Weights(*(array.astype("float64") for array in self.weights))
        columns = []
        for dim, own in zip(self._cases.dims, self._matrices(weights), strict=True):
            # A last product is constant.
            core = np.pad(own.T[: dim - 1], [(1, 0), (0, 1)])
            core[0] = 1
            columns.append(core)
        outer = weights.outer * self._outward.T
        constant = np.mean(weights.bias - outer.sum(axis=2, keepdims=True), axis=0)
        return [*columns, np.hstack([*outer / len(outer), constant])]

    def _matrices(self, weights: Weights) -> Array:
        """`(columns, members * rank, features)`."""
        scaled = weights.factors * (weights.gates * self._inward)
        return scaled.reshape(len(scaled), -1, scaled.shape[-1])

    def _forward(self, weights: Weights, matrices: Array, vectors: Array) -> tuple[Array, ...]:
        factors = matrices @ vectors.swapaxes(1, 2)
        factors += 1
        products = factors.prod(axis=0).reshape(len(weights.outer), -1, vectors.shape[1])
        inner = (products - 1) * self._outward
        return weights.outer @ inner + weights.bias, inner, products, factors

    def _gradients(self, weights: Weights, pool_map: Callable[..., Sequence[Array]]) -> Weights:
        """Of the mean loss of a batch, and of a Gaussian prior."""
        size, count, goal = self._schedule.batch_size, len(self._cases), self._goal
        batch = self._rng.integers(count, size=size) if size < count else np.arange(count)
        matrices, members = self._matrices(weights), len(weights.outer)

        def block(rows: Array) -> list[Array]:
            vectors = self._cases(rows)
            outputs, inner, products, factors = self._forward(weights, matrices, vectors)
            every = np.tile(rows, members)
            flat = outputs.swapaxes(0, 1).reshape(goal.units, -1)
            parts = goal.losses(every, goal.weights[every] * (len(every) / len(batch)), flat)
            slopes = np.concatenate([part.gradient for part in parts]).reshape(
                goal.units, members, -1
            )
            is_held_out = self._folds[rows] == np.arange(members)[:, None]
            errors = np.einsum(
                "umb,umb,mb->u",
                slopes,
                flat.reshape(slopes.shape) - goal.targets(rows)[:, None],
                is_held_out,
            )
            slopes = (slopes * ~is_held_out).swapaxes(0, 1) / self._noise
            to_products = weights.outer.swapaxes(1, 2) @ slopes * self._outward * products
            # A factor that is exactly 0 gets no gradient from this row.
            factors += 1e-30
            np.divide(to_products.reshape(-1, len(rows)), factors, out=factors)
            to_bias = slopes.sum(axis=2, keepdims=True)
            return [
                factors @ vectors,
                slopes @ inner.swapaxes(1, 2),
                to_bias,
                errors,
                is_held_out.sum(),
            ]

        blocks = np.array_split(batch, max(1, len(batch) // self._block))
        to_matrices, to_outer, to_bias, errors, seen = map(
            sum, zip(*pool_map(block, blocks), strict=True)
        )
        if seen and not goal.class_counts:
            # Squared error counts in units of the noise, so the prior weighs as it should.
            self._noise += 0.1 * (
                (np.reshape(errors, (-1, 1)) * len(batch) / seen).clip(1e-6) - self._noise
            )
        to_scaled = np.reshape(to_matrices, weights.factors.shape) * self._inward
        to_gates = np.sum(to_scaled * weights.factors, axis=(2, 3), keepdims=True)
        decay = self._schedule.alpha * (0.6 if goal.class_counts else 1.5) / count
        return Weights(
            to_scaled * weights.gates + decay * weights.factors,
            to_gates + decay * weights.gates,
            to_outer + decay * weights.outer,
            to_bias,
        )

    def _held_out_loss(self, weights: Weights, held_out: Sequence[Array]) -> float:
        total = 0.0
        for member, own in enumerate(held_out):
            one = slice(member, member + 1)
            alone = Weights(
                weights.factors[:, one],
                weights.gates[:, one],
                weights.outer[one],
                weights.bias[one],
            )
            matrices = self._matrices(alone)
            for start in range(0, len(own), size := self._block * len(held_out)):
                rows = own[start : start + size]
                outputs = self._forward(alone, matrices, self._cases(rows))[0][0]
                parts = self._goal.losses(rows, self._goal.weights[rows], outputs)
                total += len(rows) * sum(part.value for part in parts)
        return total / max(1, sum(map(len, held_out)))
