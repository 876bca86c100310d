"""From encoded rows to a trained Keras model that carries its schema."""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import keras
import numpy as np
import pandas as pd
from attrs import validators

import tnframe
from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_memory
from tnframe.data.schema import Schema
from tnframe.estimators import bases
from tnframe.estimators.goals import Goal
from tnframe.estimators.products import Products, Schedule
from tnframe.estimators.steps import find_steps
from tnframe.layers import Crossentropy, Featurize, Notes, TensorNetwork
from tnframe.layers.persistence import FORMAT_VERSION

_CALIBRATION_ROWS = 2000
_COUNT = validators.optional(tnframe.positive_integer)


@attrs.frozen(kw_only=True)
class Recipe:
    """The settings that `TNClassifier` describes."""

    architecture: Any = "cp"
    bond_dim: int | None = attrs.field(default=None, validator=_COUNT)
    members: int | None = attrs.field(default=None, validator=_COUNT)
    alpha: float = attrs.field(default=1.0, validator=validators.ge(0))
    learning_rate: float | None = attrs.field(
        default=None, validator=validators.optional(validators.gt(0))
    )
    epochs: int | None = attrs.field(default=None, validator=_COUNT)
    batch_size: int | None = attrs.field(default=None, validator=_COUNT)
    early_stopping: bool = True

    def schedule(self, rows: int, units: int) -> Schedule:
        """Few rows get many small members. Many rows get one large one."""
        scale = max(rows, 100) / 1000
        members = self.members or int(np.clip(120_000 // rows, 1, 6))
        rank = self.bond_dim or round(max(16 * max(1, scale) ** 0.2, min(3 * units, 16 + units)))
        size = min(rows, self.batch_size or min(1024, round(128 * max(1, scale) ** 0.35)))
        usual = max(800 * scale**0.4, 3 * rows / size)
        steps = math.ceil(self.epochs * rows / size if self.epochs else usual)
        rate = self.learning_rate or 0.08 / max(1, scale) ** 0.1
        return Schedule(members, rank, size, steps, rate, self.alpha, self.early_stopping)


def fit_table(
    schema: Schema,
    codes: Array,
    goal: Goal,
    recipe: Recipe,
    rng: np.random.Generator,
    groups: Any = None,
    is_interrupted: Callable[[], bool] = bool,
) -> tuple[list[keras.layers.Layer], dict[str, Any]]:
    """The layers from encoded rows to scores, and the curves of training."""
    cases, kinds = _features(schema, codes, goal, rng)
    featurize = Featurize(kinds, dtype="float64")
    featurize.build((None, len(kinds)))
    sample = codes[rng.permutation(len(codes))[:_CALIBRATION_ROWS]]
    seed = int(rng.integers(2**31))
    history: dict[str, Any]
    options: dict[str, Any] = {
        "featurization": kinds,
        "dtype": "float64",
        "seed": seed,
        "name": "network",
    }
    if recipe.architecture == "cp":
        schedule = recipe.schedule(len(codes), goal.units)
        # With few members, each holds out less than its share.
        count = schedule.members if schedule.members >= 5 else max(10, len(codes) // 20_000)
        products = Products(cases, goal, _folds(goal, groups, count, rng), schedule, rng)
        products.train(is_interrupted)
        cores = products.cores()
        history = {"step": [*products.history], "held-out loss": [*products.history.values()]}
        network = TensorNetwork("cp", goal.units, bond_dim=cores[0].shape[1], **options)
        network.build((None, len(kinds), max(cases.dims)))
        network.calibrate(featurize.probe(sample[..., None]))
        network.set_cores(cores)
    else:
        sizes: dict[str, Any] = {"bond_dim": recipe.bond_dim} if recipe.bond_dim else {}
        network = TensorNetwork(recipe.architecture, goal.units, **sizes, **options)
        is_held_out = _folds(goal, groups, 10, rng) == 0
        history = _fit_by_keras(network, cases, goal, recipe, is_held_out, is_interrupted)
    rescaling = keras.layers.Rescaling(goal.spread, goal.centre, dtype="float64")
    return [featurize, network, rescaling], history


def whole_model(
    layers: list[keras.layers.Layer], schema: Schema, goal: Goal, notes: Mapping[str, Any]
) -> keras.Model:
    table = json.dumps({**attrs.asdict(schema), "format_version": FORMAT_VERSION})
    baseline = goal.means()[0] if goal.class_counts else goal.centre
    noted = Notes(
        {**notes, "table": table, "baseline": baseline.tolist()}, name="notes", dtype="float64"
    )
    model = keras.Sequential([keras.Input((len(schema.columns),), dtype="float64"), noted, *layers])
    # An optimizer without state keeps the file small.
    model.compile(
        keras.optimizers.SGD(1e-3), Crossentropy(dtype="float64") if goal.class_counts else "mse"
    )
    return model


def _features(
    schema: Schema, codes: Array, goal: Goal, rng: np.random.Generator
) -> tuple[bases.Cases, list[tnframe.Featurization]]:
    check_memory(
        len(codes) * (16 * codes.shape[1] + 12 * goal.units), "This table", "Use fewer rows"
    )
    targets = goal.targets(slice(None)).T
    targets = targets / targets.std(axis=0).clip(1e-6)
    facts = zip(schema.columns, codes.T, find_steps(codes, targets, rng), strict=True)
    columns = [
        bases.column_parts(column, values, steps, targets, rng) for column, values, steps in facts
    ]
    return bases.Cases(columns), list(map(bases.featurization, columns))


def _folds(goal: Goal, groups: Any, count: int, rng: np.random.Generator) -> Array:
    """Even in the first target, or with all rows of a group in one."""
    if groups is not None:
        numbers, distinct = pd.factorize(np.asarray(groups), use_na_sentinel=False)
        if len(distinct) < 2:
            raise ValueError(
                "`groups` are held out in turn, so there must be two or more. Drop it."
            )
        return (rng.permutation(len(distinct)) % count)[numbers]
    order = rng.permutation(len(goal.y))
    return np.argsort(order[np.argsort(goal.y[order, 0], kind="stable")]) % count


def _fit_by_keras(
    network: TensorNetwork,
    cases: bases.Cases,
    goal: Goal,
    recipe: Recipe,
    is_held_out: Array,
    is_interrupted: Callable[[], bool],
) -> dict[str, list[float]]:
    if (recipe.members or 1) > 1 or recipe.alpha != 1 or len(goal.class_counts) > 1:
        raise ValueError(
            "`members`, `alpha` and several targets of classes are for the architecture 'cp' alone."
        )
    shape = len(cases.dims), max(cases.dims)
    check_memory(16 * len(cases) * math.prod(shape), "These rows' features", "Use 'cp'")

    def part(rows: Array) -> tuple[Array, Array, Array]:
        vectors = np.pad(cases(rows).swapaxes(0, 1), [(0, 0), (0, 0), (1, 0)], constant_values=1)
        return vectors, goal.y[rows], goal.weights[rows]

    learner = keras.Sequential([keras.Input(shape, dtype="float64"), network])
    schedule = recipe.schedule(len(cases), goal.units)
    epochs = math.ceil(schedule.steps * schedule.batch_size / len(cases))

    def check(*_: Any) -> None:
        learner.stop_training = learner.stop_training or is_interrupted()

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=check)]
    if recipe.early_stopping:
        callbacks.append(keras.callbacks.EarlyStopping(patience=epochs, restore_best_weights=True))
    x, y, weights = part(np.flatnonzero(~is_held_out))
    return tnframe.fit(
        learner,
        x,
        y,
        sample_weight=weights,
        validation_data=part(np.flatnonzero(is_held_out)),
        loss=Crossentropy() if goal.class_counts else "mse",
        learning_rate=recipe.learning_rate,
        epochs=epochs,
        batch_size=schedule.batch_size,
        callbacks=callbacks,
        verbose=0,
    ).history
