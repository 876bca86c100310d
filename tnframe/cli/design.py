"""Chooses a model and its training from the training rows."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import keras
import numpy as np

import tnframe
from tnframe import data
from tnframe.cli.request import Choice, Request
from tnframe.cli.targets import Targets
from tnframe.core.engine.arrays import Array

_LARGEST_DEFAULT_SIDE = 32
_SAMPLE = 1000
# On few sites, these can afford larger bonds than their default.
_CHEAP = ("mps", "tr", "ttn")


@attrs.frozen
class Design:
    """A model in three parts. The fixed ones run once over the data, and not in every epoch.

    Attributes:
        front: The layers from raw rows to the learner's input.
        centre: The mean of the targets in a regression, which the learner leaves out.
        spread: Their standard deviation, likewise.
    """

    shape: tuple[int, ...]
    front: list[keras.layers.Layer]
    learner: keras.Sequential
    centre: Array | None
    spread: Array | None
    optimizer: tnframe.Optimizer
    epochs: int
    batch_size: int
    validation_rows: int

    def prepare(self, rows: data.Examples) -> tuple[Array, Array]:
        y: Array = rows.y
        if self.centre is not None:
            y = (y.reshape(len(y), -1) - self.centre) / self.spread
        return _through(self.front, rows.x), y

    def whole_model(self, notes: Mapping[str, Any]) -> keras.Model:
        layers = [*self.front, *self.learner.layers]
        dtype = layers[0].dtype
        layers[:0] = [
            keras.Input(self.shape, dtype=dtype),
            tnframe.layers.Notes(notes, name="notes", dtype=dtype),
        ]
        if self.centre is not None and self.spread is not None:
            layers.append(keras.layers.Rescaling(self.spread.tolist(), self.centre.tolist()))
        model = keras.Sequential(layers)
        model.compile_from_config(self.learner.get_compile_config())
        return model


def design(rows: data.Examples, targets: Targets, request: Request) -> Design:
    sample = rows.x[np.random.default_rng(request.seed).permutation(len(rows))[:_SAMPLE]]
    are_pictures = _look_like_pictures(sample)
    front = _front(rows.x, are_pictures, request)
    sample = _through(front, sample)

    featurize = tnframe.layers.Featurize(
        request.featurization.name,
        -1 if sample.ndim == 4 else None,
        **request.featurization.options,
    )
    featurize.adapt(sample if front else rows.x)
    sites = math.prod(sample.shape[1:3])
    options = {"bond_dim": request.bond_dim} if request.bond_dim else {}
    is_cheap = (
        request.architecture.name in _CHEAP and "children" not in request.architecture.options
    )
    architecture = _create(
        tnframe.architectures,
        Choice(request.architecture.name, request.architecture.options | options),
        **({"bond_dim": 20} if is_cheap and sites <= 100 else {}),
        seed=request.seed,
    )
    # One that needs data is adapted by `calibrate`, on more rows and one number for each site.
    architecture = architecture if architecture.needs_data else architecture.adapt(sample)
    y: Array = rows.y
    columns = y.reshape(len(y), -1)
    units = len(targets.classes) if targets.classes else columns.shape[1]
    layers = [featurize, tnframe.layers.TensorNetwork(architecture, units, seed=request.seed)]
    optimizer = _create(tnframe.optimizers, request.optimizer)
    jitter, on_cores = request.jitter, isinstance(optimizer, tnframe.trees.TreeOptimizer)
    if request.optimizer.name == "sweep":
        if jitter:
            raise ValueError(
                "A sweep reads each row once, so it cannot shift it. Leave out --jitter."
            )
    elif jitter is None:
        # Where pixels are coarse, a shift blurs more than it teaches.
        jitter = float(are_pictures and bool(front) and min(sample.shape[1:3]) >= 20)
    if jitter:
        _need_images("--jitter", sample)
        layers.insert(0, tnframe.layers.Jitter(jitter, request.seed))

    validation_rows = min(2000, math.ceil(len(rows) / 10))
    usual = on_cores or len(rows) > 5000
    batch_size = request.batch_size or (
        optimizer.usual_batch_size(len(rows)) if usual else min(32, max(8, len(rows) // 20))
    )
    # Rows that would make a last, smaller batch are of more use in validation: it compiles faster.
    if (rest := (len(rows) - validation_rows) % batch_size) < validation_rows:
        validation_rows += rest
    regression = targets.classes is None
    return Design(
        shape=rows.x.shape[1:],
        front=front,
        learner=keras.Sequential([keras.Input(sample.shape[1:]), *layers]),
        centre=columns.mean(axis=0) if regression else None,
        spread=_or_one(columns.std(axis=0)) if regression else None,
        optimizer=optimizer,
        epochs=request.epochs
        or (8 if on_cores else _usual_epochs(math.ceil(len(rows) / batch_size))),
        batch_size=batch_size,
        validation_rows=validation_rows,
    )


def _usual_epochs(steps: int) -> int:
    """16, unless that makes too few steps to learn or more than are of use."""
    return min(150, max(3, round(min(30_000, max(2500, 16 * steps)) / steps)))


def _create(registry: Any, choice: Choice, **defaults: Any) -> Any:
    """Makes a plugin with the user's options, and with those of `defaults` that it has."""
    known = registry.options(choice.name)
    offered = {option: value for option, value in defaults.items() if option in known}
    return registry.create(choice.name, **offered | choice.options)


def _front(x: Array, are_pictures: bool, request: Request) -> list[keras.layers.Layer]:
    """Crops and resizes, then maps the range of the training rows to the featurization's domain."""
    name = request.featurization.name
    if name == "categorical":
        if request.size or request.crop or request.jitter:
            raise ValueError(
                "Codes of categories cannot be blurred. Leave out --size, --crop and --jitter."
            )
        return []
    layers, size = [], request.size
    sides = np.minimum(x.shape[1:3], request.crop or np.inf)
    if size is None and are_pictures and sides.min() > _LARGEST_DEFAULT_SIDE:
        size = np.ceil(sides * _LARGEST_DEFAULT_SIDE / sides.max()).astype(int).tolist()
    if size or request.crop:
        _need_images("--size and --crop", x)
        layers.append(tnframe.layers.ResizeImages(size, request.crop))
    # Pixels share their unit. A table's columns, or the variables of a series, may not.
    axes = None if are_pictures or x.dtype == np.uint8 else tuple(range(x.ndim - 1))
    least, most = (np.asarray(end, "float64") for end in (x.min(axis=axes), x.max(axis=axes)))
    featurization = tnframe.featurizations.create(name, **request.featurization.options)
    low, high = (-0.5, 0.5) if name in ("affine", "polynomial") else featurization.domain
    scale = (high - low) / _or_one(most - least)
    # A column such as a timestamp has too many digits for float32 until its offset is gone.
    dtype = "float32" if axes is None else "float64"
    return [
        *layers,
        keras.layers.Rescaling(scale.tolist(), (low - least * scale).tolist(), dtype=dtype),
    ]


def _look_like_pictures(x: Array) -> bool:
    """Whether neighbours are alike along both axes, as pixels are and columns are not."""
    if x.ndim not in (3, 4) or min(x.shape[1:3]) < 8:
        return False
    # In units of each position's own spread, so that no column outweighs the others.
    spread = x.std(axis=0, dtype="float64")
    scores = (x - x.mean(axis=0, dtype="float64")) / _or_one(spread)
    pairs = (scores[:, 1:] * scores[:, :-1], scores[:, :, 1:] * scores[:, :, :-1])
    return all(products.mean() > 0.1 * np.mean(spread > 0) for products in pairs)


def _need_images(option: str, x: Array) -> None:
    if x.ndim not in (3, 4):
        raise ValueError(
            f"Only images can take {option}, and the rows of this data have the shape "
            f"{x.shape[1:]}. Give each row the shape (rows, columns) or (rows, columns, channels)."
        )


def _through(layers: list[keras.layers.Layer], x: Array) -> Array:
    parts = []
    for part in np.array_split(x, math.ceil(x.size / 2**22)):
        part = part.astype(layers[0].dtype if layers else "float32")
        for layer in layers:
            part = layer(part)
        parts.append(np.asarray(part, "float32"))
    return np.concatenate(parts)


def _or_one(values: Array) -> Array:
    return np.where(values > 0, values, 1.0)
