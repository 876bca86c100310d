"""`tnframe predict` and `tnframe evaluate`."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tnframe
from tnframe import data, tabular
from tnframe.batching import predict_evenly
from tnframe.cli import sequences, tables, unlabelled
from tnframe.cli.output import say, write_csv
from tnframe.cli.targets import Targets
from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite
from tnframe.data.reading import Reading
from tnframe.estimators.goals import probabilities
from tnframe.estimators.unlabelled import record_of, refuse_unlabelled
from tnframe.layers.classes import class_threshold, was_trained_on_classes
from tnframe.layers.compilation import suits_xla
from tnframe.layers.inspection import notes_of
from tnframe.layers.persistence import fingerprint
from tnframe.probabilistic import UniformMPS

_BATCH = 256
# Beyond this factor between ranges, data is in other units and not merely unusual.
_OTHER_UNITS = 8


def write_predictions(
    path: Path, source: str, reading: Reading, keep: Sequence[str], with_probabilities: bool
) -> None:
    model = tnframe.load_model(path)
    if isinstance(model, UniformMPS) and not (keep or with_probabilities):
        sequences.write_scores(model, source)
        return
    if record_of(model) and not with_probabilities:
        unlabelled.write_scores(model, source, reading, keep)
        return
    targets = targets_of(model)
    if with_probabilities and not (targets.classes and targets.baseline):
        raise ValueError(
            "--probabilities is for a classifier of a table. Those of images are trained with "
            "smoothed labels, which distort probabilities."
        )
    if data.is_table(source) and (schema := tabular.schema_of(model)):
        x, carried = tables.rows_to_predict(schema, source, reading, keep)
    else:
        if keep:
            raise ValueError("--keep names columns of a table, and DATA is none. Leave it out.")
        examples = data.read(source).to_predict
        x = checked_features(model, examples)
        carried = {"file": examples.x} if examples.are_files else {}
    outputs = outputs_for(model, x)
    columns = list(targets.decode(outputs).astype(str).T)
    header = ["prediction", *(f"prediction_{n + 1}" for n in range(1, len(columns)))]
    if with_probabilities:
        header += [f"probability_{name}" for name in targets.classes or ()]
        columns += probabilities(outputs).T.tolist()
    columns += [list(map(str, column)) for column in carried.values()]
    write_csv(itertools.chain([[*header, *carried]], zip(*columns, strict=True)))


def evaluate(path: Path, source: str, reading: Reading) -> dict[str, Any]:
    model = tnframe.load_model(path)
    if isinstance(model, UniformMPS):
        return sequences.evaluate(model, source)
    if record_of(model):
        return unlabelled.evaluate(model, source, reading)
    return score(model, *unseen_rows(model, source, reading))


def unseen_rows(model: keras.Model, source: str, reading: Reading) -> tuple[Any, Array | None]:
    """Checked features, as an array or for a table as a frame, and labels or targets."""
    refuse_unlabelled(model)
    notes = notes_of(model)
    if data.is_table(source) and (schema := tabular.schema_of(model)):
        return tables.unseen_rows(schema, notes, source, reading)
    dataset = data.read(source)
    examples = dataset.to_predict
    if dataset.test is None and examples.y is not None and len(examples) == notes.get("rows"):
        training, held_out = dataset.split(notes["seed"])
        if fingerprint(training.features(model.input_shape[1:])) == notes["training_rows"]:
            say(tables.RECOGNISED)
            examples = held_out
    return checked_features(model, examples), examples.y


def score(model: keras.Model, x: Any, y: Array | None) -> dict[str, Any]:
    if y is None:
        raise ValueError(
            "A score needs labels: a table's target column, `y_test` in an .npz file, or a folder "
            "of images for each class. For data without them, use `tnframe predict`."
        )
    return targets_of(model).score(y, outputs_for(model, x))


def for_analyses(model: keras.Model, x: Any, y: Array | None) -> tuple[Any, Array | None]:
    """With `y` as `tnframe.analyze` takes it for this model."""
    targets = targets_of(model)
    if y is None or not (targets.classes and targets.baseline):
        return x, None if y is None else targets.encode(y)
    is_known = np.isin(y, targets.classes)
    return x[is_known], y[is_known]


def checked_features(model: keras.Model, examples: data.Examples) -> Array:
    x = examples.features(model.input_shape[1:])
    if not tabular.schema_of(model):
        check_finite("features", x)
    _check_units(x, notes_of(model).get("range"))
    return x


def outputs_for(model: keras.Model, x: Any) -> Array:
    if schema := tabular.schema_of(model):
        return tabular.scores(model, schema.encode(x))
    # Compiled code gives NaN where the layers would raise from deep inside a graph.
    model.jit_compile = suits_xla(model)
    outputs = predict_evenly(model, x, _BATCH)
    for row in np.flatnonzero(~np.isfinite(outputs).all(axis=1))[:1]:
        try:
            model(x[row : row + 1])
        except ValueError as error:
            say(f"Row {row} has no prediction.")
            raise error from None
        raise ValueError(f"The model's output for row {row} is not finite. Train it again.")
    return outputs


def _check_units(x: Array, trained: list[float] | None) -> None:
    if trained is None:
        return
    low, high = float(x.min()), float(x.max())
    reach, known = max(-low, high), max(-trained[0], trained[1])
    # Dark images are small too, but stay whole numbers.
    shrunk = trained[2] and reach * _OTHER_UNITS < known and not np.array_equal(x, np.floor(x))
    swollen = known > 0 and np.mean(np.abs(x[:1000]) > _OTHER_UNITS * known) > 0.05
    if swollen or shrunk:
        raise ValueError(
            f"The model was trained on values from {trained[0]:g} to {trained[1]:g}, and this data "
            f"has values from {low:g} to {high:g}. Give it in the units of the training data."
        )


def targets_of(model: keras.Model) -> Targets:
    """Without notes, a model classifies if it was compiled with a measure of accuracy."""
    refuse_unlabelled(model)
    notes = notes_of(model)
    if "classes" in notes:
        return Targets(notes["classes"], class_threshold(model), notes.get("baseline"))
    if "table" in notes:
        raise ValueError("The command takes one target of classes. Use this model in Python.")
    units = model.output_shape[-1]
    classifies = was_trained_on_classes(model) if model.compiled else units > 1
    classes = [str(number) for number in range(max(2, units))]
    return Targets(classes if classifies else None, class_threshold(model))
