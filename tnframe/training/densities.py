"""The bases of optimizers that fit a `Density` layer without gradients."""

import abc
import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import keras
import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.costs import cheapest_program, cost, is_long_loop
from tnframe.core.engine.mass import Grouping
from tnframe.core.engine.threads import thread_map
from tnframe.core.limits import check_memory
from tnframe.core.trees.environments import Environments, block_rows
from tnframe.core.trees.messages import Message, upward_pass
from tnframe.core.trees.tensor import TreeTensor
from tnframe.layers.calibration import network_input
from tnframe.layers.inspection import final_readout
from tnframe.layers.losses import NegativeLogLikelihood
from tnframe.layers.readouts.density import Density
from tnframe.training.job import Job
from tnframe.training.rows import Rows
from tnframe.training.stepping import Problem, SteppingOptimizer

_ROWS_AT_ONCE = 8192
# What a run on NumPy may cost before compiling pays: arithmetic, and steps of single cores.
_FLOPS_WORTH_COMPILING, _FLOPS_PER_STEP = 1.5e10, 3e6


class _DensityProblem(Problem):
    layer: Density

    def _plain(self, chunks: Iterator[tuple[Array, ...]]) -> Iterator[tuple[Array, Array]]:
        """Rows `(rows, sites)` as the layer gets them, and their weights."""
        for x, _, weights in chunks:
            x = network_input(self._model, x)
            yield (
                x,
                np.ones(len(x), x.dtype) if weights is None else weights.ravel().astype(x.dtype),
            )

    def evaluate(self, rows: Rows | None) -> dict[str, float]:
        distribution, total, count = self.layer.distribution(), 0.0, 0
        for x, weights in self._plain((rows or self.job.rows).chunks(_ROWS_AT_ONCE)):
            found = distribution.log_prob(x.reshape(-1, *self.layer.space.shape))
            # A row of probability 0 is a poor fit, and no divergence.
            total -= weights @ np.where(found == -np.inf, np.log(1e-300), found)
            count += len(x)
        return {"loss": float(total) / count}


class PositiveProblem(_DensityProblem):
    """What a `PositiveOptimizer` works on.

    Attributes:
        stacks: Like cores as arrays `(cores, parent, ...)`, to be replaced. Each core must sum to 1
            over its lower legs.
        roles: For each stack, "feature" or "child" for each of those legs.
    """

    def __init__(self, model: keras.Model, job: Job) -> None:
        super().__init__(model, job)
        self._grouping = Grouping(network := self.layer.network)
        self.roles = [self._grouping.roles(group[0]) for group in self._grouping.groups]
        step = 3 * cost(network).flops * job.batch_size + _FLOPS_PER_STEP * len(network.nodes)
        self._is_compiled = job.epochs * job.steps * step > _FLOPS_WORTH_COMPILING
        self._parts = 2 if is_long_loop(cheapest_program(network, None)) else 1
        self._count = self.layer.counter(self._is_compiled)
        self.read()

    def read(self) -> None:
        self.stacks = self._grouping.stack(self.layer.get_cores())

    def write(self, bond_dims: Mapping[str, int]) -> None:
        self.layer.set_cores(self._grouping.unstack(self.stacks))

    def snapshot(self) -> dict[str, Array]:
        return {**self.memory, **{f"stack {k}": stack for k, stack in enumerate(self.stacks)}}

    def restore(self, arrays: dict[str, Array]) -> None:
        self.stacks, self.memory = (
            [arrays.pop(f"stack {k}") for k in range(len(self.stacks))],
            arrays,
        )

    def summarise(self, losses: Sequence[float]) -> dict[str, float]:
        return {"loss": float(np.mean(losses))}

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """One epoch of rows `(rows, sites)` and their weights."""
        return self._plain(next(self._epochs))

    def expect(self, x: Array, weights: Array) -> tuple[float, list[Array]]:
        """The rows' summed log-likelihood, and their expected uses of each entry of `stacks`."""
        dtype = x.dtype if self._is_compiled else "float64"
        # A last batch, or a part, of another size would cost a second compilation.
        size = max(len(x), self.job.batch_size * self._is_compiled)
        extra = size + size % self._parts - len(x)
        x, weights = np.pad(x, [(0, extra), (0, 0)], "edge"), np.pad(weights, (0, extra))
        stacks = [np.asarray(stack, dtype) for stack in self.stacks]
        xs, shares = (np.split(own.astype(dtype), self._parts) for own in (x, weights))
        found = thread_map(lambda k: self._count(stacks, xs[k], shares[k]), range(self._parts))
        totals, counts = zip(*found, strict=True)
        sums = [sum(map(np.asarray, own)) for own in zip(*counts, strict=True)]
        return sum(map(float, totals)), sums


class BornProblem(_DensityProblem):
    """What a `BornOptimizer` works on.

    Attributes:
        tree: The amplitudes, to be changed in place. It is canonical at the start.
        x: Each different row once, as `(rows, sites)`.
        shares: Their shares of the data.
    """

    def __init__(self, model: keras.Model, job: Job) -> None:
        super().__init__(model, job)
        fix = "Use fewer rows, or `sgd`"
        check_memory(
            24 * job.steps * job.batch_size * len(self.layer.space.dims), "These rows", fix
        )
        x, weights = map(
            np.concatenate, zip(*self._plain(job.rows.chunks(_ROWS_AT_ONCE)), strict=True)
        )
        x, weights = np.ascontiguousarray(x[weights > 0]), weights[weights > 0]
        _, firsts, kinds = np.unique(x.view(f"V{x[0].nbytes}")[:, 0], True, True)
        self.x, self.shares = x[firsts], np.bincount(kinds, weights) / weights.sum(dtype=float)
        self.read()

    def read(self) -> None:
        self.tree = TreeTensor(self.layer.network, self.layer.get_cores())
        self.tree.canonicalise()

    def write(self, bond_dims: Mapping[str, int]) -> None:
        self.tree.log_scale = 0.0
        self.layer.set_cores(self.tree.to_cores(bond_dims))

    def vectors(self, x: Array) -> dict[str, Array]:
        """For each feature's index, `(rows, d)`."""
        space = self.layer.space
        found = zip(
            self.layer.network.features,
            space.vectors(NUMPY, x.astype(float)),
            space.dims,
            strict=True,
        )
        return {index: np.ascontiguousarray(own[:dim].T) for index, own, dim in found}

    @contextlib.contextmanager
    def environments(self, memory_gb: float = 2.0) -> Iterator[tuple[Environments, Array]]:
        """The tree's environments on the rows, and the logarithm of each row's unit of amplitude.

        The units are today's amplitudes, so that no output leaves the range of floats.
        """
        self.tree.log_scale, units = 0.0, []
        sizes = {**self.layer.network.sizes, **self.layer.bond_dims}
        size = block_rows(([sizes[i] for i in legs] for legs in self.tree.legs.values()), 1)

        def blocks() -> Iterator[dict[str, Message]]:
            for x in np.split(self.x, range(size, len(self.x), size)):
                features = {i: Message(v, np.zeros(len(x))) for i, v in self.vectors(x).items()}
                units.append(upward_pass(self.tree, features)["output"].log_scale)
                index, first = next(iter(features.items()))
                yield {**features, index: Message(first.value, -units[-1])}

        with Environments(self.tree, blocks(), memory_gb) as cache:
            yield cache, np.concatenate(units)


class _DensityOptimizer[Task: _DensityProblem](SteppingOptimizer[Task], abc.ABC):
    _kind: ClassVar[str]

    def objection(self, model: keras.Model, job: Job) -> str | None:
        layer = final_readout(model)
        if not isinstance(layer, Density) or layer.kind != self._kind or layer.complex:
            return f"a model whose one network is its last layer, a real {self._kind!r} Density"
        if layer.kind == "born" and layer.holes:
            return "complete rows, and the layer has `holes`"
        if not isinstance(job.loss, NegativeLogLikelihood) or job.metrics:
            return "the layer's own loss, and no metrics"
        return super().objection(model, job)


class PositiveOptimizer(_DensityOptimizer[PositiveProblem]):
    """An optimizer for the positive kind. A subclass writes `steps` and `updates`."""

    _kind = "positive"

    def _pose(self, model: keras.Model, job: Job) -> PositiveProblem:
        return PositiveProblem(model, job)


class BornOptimizer(_DensityOptimizer[BornProblem]):
    """An optimizer for a real Born machine. A subclass writes `steps` and `updates`."""

    _kind = "born"

    def _pose(self, model: keras.Model, job: Job) -> BornProblem:
        return BornProblem(model, job)
