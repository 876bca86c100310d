"""A file with all that a run needs to go on after its last whole epoch."""

import json
import os
import warnings
import zipfile
import zlib
from typing import Any, NoReturn

import attrs
import keras
import numpy as np
from keras import tree

from tnframe.core.engine.arrays import Array
from tnframe.core.files import check_writable, replacing
from tnframe.core.registry.contracts import Optimizer
from tnframe.layers.calibration import outputs_on_numpy
from tnframe.training.job import Job
from tnframe.training.rows import Rows, digest_blocks, take
from tnframe.training.teams import Team

_FORMAT = 2
_STOPPING = ("best", "best_epoch", "wait")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


class Checkpoint(keras.callbacks.Callback):
    """Restores a run when training begins, and has the chief save it after each epoch.

    Attributes:
        epoch: The number of epochs that the file has behind it.
        seed: The one that the run began with.
        problem: An optimizer's own state, with `snapshot` and `restore`.
    """

    tolerates_grouped_steps = True

    def __init__(self, path: str | os.PathLike[str], team: Team, seed: Any) -> None:
        super().__init__()
        self._path, self._team, self._arrays = check_writable(path), team, dict[str, Array]()
        self._record: dict[str, Any] = {"format": _FORMAT, "epoch": 0, "seed": seed, "history": {}}
        self.problem: Any = None
        if self._path.exists():
            with self._path.open("rb") as file:
                self._read(file)
        self.epoch, self.seed = self._record["epoch"], self._record["seed"]
        team.require_alike([self.epoch], "All workers need one checkpoint, in a shared folder.")

    def _read(self, file: Any) -> None:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                self._record = json.loads(str(archive["record"]))
                if self._record["format"] != _FORMAT:
                    raise ValueError(f"it has the format {self._record['format']}")
                self._arrays = {name: archive[name] for name in self._record["arrays"]}
        except _DAMAGE as error:
            raise ValueError(
                f"{self._path} is no checkpoint that this tnframe reads ({error}). "
                "Name another file."
            ) from error

    def join(self, job: Job, method: Optimizer, sample: Any, seed: int | None) -> Job:
        """The job that goes on from the file. Refuses one whose run had other data or options."""
        self._rng, self._sample = job.rng, take(sample, np.array([0, -1]))
        self._stoppers = [c for c in job.callbacks if isinstance(c, keras.callbacks.EarlyStopping)]
        options = attrs.asdict(method, recurse=False)  # type: ignore[arg-type]
        facts = {
            "optimizer settings": [type(method).__name__, {k: _plain(options[k]) for k in options}],
            "loss settings": tree.map_structure(_plain, job.loss),
            "epochs": job.epochs,
            "batches": [job.batch_size, job.steps, job.shuffle],
            "seeds": seed,
            "early stopping": [(own.monitor, own.patience) for own in self._stoppers],
            "Keras options": job.keras_options,
        }
        facts = json.loads(_as_json(facts))
        earlier = self._record.setdefault("facts", facts)
        if changed := [name for name in facts if facts[name] != earlier.get(name)]:
            self._refuse(" and ".join(changed))
        job = attrs.evolve(job, resumed_epochs=self.epoch, callbacks=[*job.callbacks, self])
        self._check_data(job)
        self._later_epochs = job.epochs_of_batches() if job.rows.steps else None
        return job

    def _check_data(self, job: Job) -> None:
        # With `steps_per_epoch`, the rows so far count, and each epoch adds its own.
        used = Rows(job.rows.data.repeat(), self.epoch * job.steps) if job.rows.steps else job.rows

        def digests() -> list[int]:
            return [own.digest() if own else 0 for own in (used, job.validation)]

        found = digests()
        if found != self._record.setdefault("data", found):
            triples = zip(found, self._record["data"], digests(), strict=True)
            if any(earlier != now == again for now, earlier, again in triples):
                self._refuse("data")
            warnings.warn(
                "The dataset gives other rows in each pass, so it cannot be compared with that of "
                f"the checkpoint {self._path}. The run goes on as if it were the same.",
                stacklevel=4,
            )

    def _refuse(self, what: str) -> NoReturn:
        raise ValueError(
            f"The checkpoint {self._path} is from a run with other {what}. "
            "Run as before, or delete it to start anew."
        )

    def _variables(self) -> list[keras.Variable]:
        metrics = {id(variable) for variable in self.model.metrics_variables}
        own = [variable for variable in self.model.variables if id(variable) not in metrics]
        return own + self.model.optimizer.variables

    def _probe(self) -> Array:
        """Layers without weights show only in the outputs."""
        outputs = tree.flatten(outputs_on_numpy(self.model, self._sample))
        return np.concatenate([np.asarray(own, "float64").ravel() for own in outputs])

    def on_train_begin(self, logs: Any = None) -> None:
        if not self.epoch:
            return
        variables, saved = self._variables(), self._group("variable")
        if [tuple(v.shape) for v in variables] != [array.shape for array in saved.values()]:
            self._refuse("layers")
        for variable, value in zip(variables, saved.values(), strict=True):
            variable.assign(value)
        self._sample = tree.pack_sequence_as(self._sample, [*self._group("sample").values()])
        found, expected = self._probe(), self._arrays["outputs"]
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-3, 1e-5, True):
            self._refuse("layers")
        for number, stopper in enumerate(self._stoppers):
            vars(stopper).update(self._record["stoppers"][number])
            stopper.best_weights = list(self._group(f"best {number}").values()) or None
        if self.problem:
            self.problem.restore(self._group("problem"))
        self._rng.bit_generator.state = self._record["rng"]
        self.model._initial_epoch = self.params["epochs"] if self._record["done"] else self.epoch

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        for name, value in logs.items():
            self._record["history"].setdefault(name, []).append(float(value))
        # All workers read alike, or a seeded shuffle would part their ways.
        if self._later_epochs:
            self._record["data"][0] += digest_blocks(next(self._later_epochs), False)
        outputs = self._probe()
        if self._team.rank:
            return
        groups = {
            "variable": dict(enumerate(variable.numpy() for variable in self._variables())),
            "sample": dict(enumerate(tree.flatten(self._sample))),
            "problem": self.problem.snapshot() if self.problem else {},
            **{
                f"best {n}": dict(enumerate(s.best_weights or ()))
                for n, s in enumerate(self._stoppers)
            },
        }
        arrays = {f"{group}/{key}": a for group, own in groups.items() for key, a in own.items()}
        arrays["outputs"] = outputs
        self._record |= {
            "epoch": epoch + 1,
            "done": bool(self.model.stop_training and any(s.stopped_epoch for s in self._stoppers)),
            "rng": self._rng.bit_generator.state,
            "stoppers": [{key: getattr(own, key) for key in _STOPPING} for own in self._stoppers],
            "arrays": list(arrays),
        }
        # An epoch that was cut short must not pass for a whole one.
        if self._record["done"] or not self.model.stop_training:
            with replacing(self._path) as draft, draft.open("wb") as file:
                np.savez(file, record=_as_json(self._record), **arrays)

    def complete(self, history: keras.callbacks.History) -> None:
        """Puts the earlier epochs before those of this run."""
        history.history = self._record["history"]
        history.epoch = [*range(self.epoch), *getattr(history, "epoch", ())]

    def _group(self, name: str) -> dict[str, Array]:
        pairs = ((key.partition("/"), array) for key, array in self._arrays.items())
        return {key: array for (group, _, key), array in pairs if group == name}


def _plain(value: Any) -> Any:
    """An option, without the names that Keras numbers anew in each process."""
    own = value.get_config() if hasattr(value, "get_config") else getattr(value, "__name__", value)
    return {k: v for k, v in own.items() if k != "name"} if isinstance(own, dict) else own


def _as_json(value: Any) -> str:
    def plain(own: Any) -> Any:
        return np.asarray(own).tolist() if hasattr(own, "dtype") else repr(own)

    return json.dumps(value, default=plain)
