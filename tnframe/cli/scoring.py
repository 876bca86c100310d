"""`tnframe predict` and `tnframe evaluate`."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

import tnframe
from tnframe import data
from tnframe.cli.output import say, write_csv
from tnframe.cli.targets import Targets
from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite
from tnframe.layers.inspection import class_threshold, suits_xla, was_trained_on_classes
from tnframe.layers.persistence import digest
from tnframe.progress import progress_bar

_BATCH = 256
# Beyond this factor between ranges, data is in other units and not merely unusual.
_OTHER_UNITS = 8


def write_predictions(path: Path, source: str) -> None:
    examples = data.read(source).to_predict
    model = tnframe.load_model(path)
    rows = targets_of(model).decode(outputs_for(model, examples)).astype(str).tolist()
    header = ["prediction", *(f"prediction_{n + 1}" for n in range(1, len(rows[0])))]
    if examples.are_files:
        header.append("file")
        rows = [[*row, str(file)] for row, file in zip(rows, examples.x, strict=True)]
    write_csv([header, *rows])


def evaluate(path: Path, source: str) -> dict[str, Any]:
    dataset = data.read(source)
    model = tnframe.load_model(path)
    return score(model, unseen_rows(model, dataset))


def unseen_rows(model: keras.Model, dataset: data.Dataset) -> data.Examples:
    examples, notes = dataset.to_predict, notes_of(model)
    if dataset.test is None and examples.y is not None and len(examples) == notes.get("rows"):
        training, held_out = dataset.split(notes["seed"])
        if fingerprint(training.features(model.input_shape[1:])) == notes["training_rows"]:
            say("The model was trained on this data, so only its test rows are scored.")
            examples = held_out
    return examples


def score(model: keras.Model, examples: data.Examples) -> dict[str, Any]:
    if examples.y is None:
        raise ValueError(
            "A score needs labels: `y_test` in an .npz file, or a folder of images for each class. "
            "For data without them, use `tnframe predict`."
        )
    return targets_of(model).score(examples.y, outputs_for(model, examples))


def fingerprint(x: Array) -> str:
    """Lets `evaluate` recognise the rows that a model was trained on."""
    return digest([x[:: max(1, len(x) // 1000)]], "float32").hex()


def checked_features(model: keras.Model, examples: data.Examples) -> Array:
    x = examples.features(model.input_shape[1:])
    check_finite("features", x)
    _check_units(x, notes_of(model).get("range"))
    return x


def outputs_for(model: keras.Model, examples: data.Examples) -> Array:
    x = checked_features(model, examples)
    # Compiled code gives NaN where the layers would raise from deep inside a graph.
    model.jit_compile = suits_xla(model)
    size, parts = min(len(x), _BATCH), []
    with progress_bar() as bar:
        for start in bar.track(range(0, len(x), size), description="Predicting"):
            # A last batch of another size would cost a second compilation.
            batch = x.take(range(start, start + size), axis=0, mode="clip")
            parts.append(model.predict_on_batch(batch).reshape(size, -1))
    outputs = np.concatenate(parts)[: len(x)]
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


def notes_of(model: keras.Model) -> dict[str, Any]:
    layers = (layer for layer in model.layers if isinstance(layer, tnframe.layers.Notes))
    return {key: value for layer in layers for key, value in layer.notes.items()}


def targets_of(model: keras.Model) -> Targets:
    """Without notes, a model classifies if it was compiled with a measure of accuracy."""
    notes = notes_of(model)
    if "classes" in notes:
        return Targets(notes["classes"], class_threshold(model))
    units = model.output_shape[-1]
    classifies = was_trained_on_classes(model) if model.compiled else units > 1
    classes = [str(number) for number in range(max(2, units))]
    return Targets(classes if classifies else None, class_threshold(model))
