"""The base of optimizers that change a network's cores step by step, on NumPy."""

import abc
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.engine.split import without_padding
from tnframe.core.registry.contracts import TREE, Optimizer, Requirement
from tnframe.core.trees.tensor import TreeTensor
from tnframe.layers.inspection import wired_layers
from tnframe.layers.persistence import digest
from tnframe.training.checkpoints import Checkpoint
from tnframe.training.dispatch import DivergenceError
from tnframe.training.epochs import run_epochs
from tnframe.training.job import Job
from tnframe.training.rows import Rows


class Problem(abc.ABC):
    """A model's one network, and the data.

    Attributes:
        step: How many steps the run has taken.
        memory: What the optimizer carries from step to step, so that a checkpoint holds it.
    """

    tree: TreeTensor

    def __init__(self, model: keras.Model, job: Job) -> None:
        self.layer: Any = wired_layers(model)[0]
        self._model, self.job, self.step = model, job, 0
        self._epochs = job.epochs_of_batches()
        self.memory: dict[str, Array] = {}

    @abc.abstractmethod
    def read(self) -> None:
        """Takes the cores from the layer's weights."""

    @abc.abstractmethod
    def write(self, bond_dims: Mapping[str, int]) -> None:
        """Puts the cores into the layer, padded with zeros to these bonds."""

    @abc.abstractmethod
    def evaluate(self, rows: Rows | None) -> dict[str, float]:
        """The loss and the metrics on these rows, or on those of training."""

    def summarise(self, losses: Sequence[float]) -> dict[str, float]:
        """The logs of an epoch whose steps had these losses."""
        return self.evaluate(None)

    def snapshot(self) -> dict[str, Array]:
        """The cores in full precision and in today's gauge, and `memory`."""
        cores = {f"core {node}": core for node, core in self.tree.cores.items()}
        return {**self.memory, **cores, "log_scale": np.array(self.tree.log_scale)}

    def restore(self, arrays: dict[str, Array]) -> None:
        self.tree.cores = {node: arrays.pop(f"core {node}") for node in self.tree.cores}
        self.tree.log_scale, self.memory = float(arrays.pop("log_scale")), arrays
        # A sweep's epoch ends with the centre at its last core, and a new one starts at the root.
        self.tree.canonicalise()


class SteppingOptimizer[Task: Problem](Optimizer):
    """A subclass writes `steps` and `updates`."""

    @property
    def requires(self) -> tuple[Requirement, ...]:
        return (TREE,)

    @abc.abstractmethod
    def _pose(self, model: keras.Model, job: Job) -> Task: ...

    @abc.abstractmethod
    def steps(self, problem: Task) -> int:
        """The number of steps in an epoch."""

    @abc.abstractmethod
    def updates(self, problem: Task) -> Generator[float]:
        """Changes the cores step by step without end, and yields the loss of each step."""

    def largest_bonds(self, problem: Task) -> Mapping[str, int] | None:
        """If the run changes the model's bonds, the size that each can reach."""
        return None

    def logs(self, problem: Task, loss: float) -> dict[str, float]:
        """Further figures for the end of an epoch."""
        return {}

    def is_done(self, problem: Task) -> bool:
        """Whether further epochs would change nothing."""
        return False

    def objection(self, model: keras.Model, job: Job) -> str | None:
        """Of a model that is known to have one network."""
        (layer,) = wired_layers(model)
        own = set(map(id, layer.kernels))
        for weight in (weight for weight in model.trainable_weights if id(weight) not in own):
            return (
                f"the network to be all that is trainable, and {weight.path!r} is trainable too "
                "(set `trainable = False` on its layer to freeze it)"
            )
        if not layer.trainable_weights:
            return f"a trainable network, and the layer {layer.name!r} is frozen"
        if model.losses:
            return "a model without Keras regularizers, and this has some"
        if job.sets_rate:
            return "to set its own steps, and a callback sets a Keras optimizer's rate"
        return None

    def fit(self, model: keras.Model, job: Job) -> keras.callbacks.History:
        problem = self._pose(model, job)
        # Keras's callbacks expect weights of one shape, so bonds are padded until the end.
        room = self.largest_bonds(problem)
        if room:
            problem.tree.truncate(max(room.values()))
            problem.write(room)
        model.compile(keras.optimizers.Adam(3e-4, beta_2=0.99), job.loss, metrics=job.metrics)
        model.optimizer.build(model.trainable_variables)
        try:
            return self._run(model, problem)
        finally:
            model.reset_metrics()
            if room:
                layer = problem.layer
                layer.set_cores(without_padding(layer.network, layer.get_cores()))

    def _run(self, model: keras.Model, problem: Task) -> keras.callbacks.History:
        job, layer, steps = problem.job, problem.layer, self.steps(problem)
        checkpoint = next((own for own in job.callbacks if isinstance(own, Checkpoint)), None)
        if checkpoint:
            checkpoint.problem = problem
        written = (
            None if checkpoint and checkpoint.epoch else digest(layer.get_weights(), "float64")
        )
        updates, losses = self.updates(problem), list[float]()

        def take_steps(epoch: int) -> Iterator[dict[str, float]]:
            nonlocal updates
            problem.step, losses[:] = epoch * steps, []
            if written not in (None, digest(layer.get_weights(), "float64")):
                # A callback has put other weights in.
                updates.close()
                problem.read()
                problem.memory, updates = {}, self.updates(problem)
            while True:
                losses.append(_take_step(updates))
                problem.step += 1
                yield {"loss": losses[-1]}

        def summarise() -> dict[str, float]:
            nonlocal written
            problem.write(layer.bond_dims)
            written, logs = digest(layer.get_weights(), "float64"), problem.summarise(losses)
            model.stop_training = model.stop_training or self.is_done(problem)
            return logs | self.logs(problem, logs["loss"])

        try:
            return run_epochs(
                model, job, steps, take_steps, summarise, lambda: problem.evaluate(job.validation)
            )
        finally:
            updates.close()


def _take_step(updates: Generator[float]) -> float:
    try:
        with np.errstate(all="ignore"):
            return next(updates)
    except np.linalg.LinAlgError as error:
        raise DivergenceError("weights") from error
