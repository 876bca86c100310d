"""Models of tables: Keras models that carry a schema in their notes."""

import functools
import json
import math
from typing import Any

import keras
import numpy as np

from tnframe.batching import predict_evenly
from tnframe.core.engine.arrays import Array
from tnframe.core.engine.threads import thread_map
from tnframe.data.labels import encode_labels
from tnframe.data.schema import Schema
from tnframe.layers.backend import widest_float
from tnframe.layers.inspection import notes_of, sole_network
from tnframe.layers.persistence import current_config
from tnframe.progress import track

_ENTRIES_AT_ONCE, _CELLS_WORTH_COMPILING, _BATCH = 2**21, 5e6, 1000


def keras_model(model: Any) -> keras.Model:
    """The model itself, or that of a fitted estimator."""
    found = getattr(model, "model_", model)
    if not isinstance(found, keras.layers.Layer):
        raise ValueError(
            "`model` must be a Keras model or one of tnframe's estimators after `fit`. "
            f"Received: {type(model).__name__}. Of a pipeline, give the last step."
        )
    return found


def schema_of(model: keras.Model) -> Schema | None:
    text = notes_of(model).get("table")
    return None if text is None else _schema(text)


@functools.lru_cache(maxsize=4)
def _schema(text: str) -> Schema:
    return Schema.from_config(current_config(json.loads(text)))


def feature_names(model: Any) -> list[str]:
    """The names of a table's columns, or else each site's coordinates."""
    if schema := schema_of(model := keras_model(model)):
        return schema.names
    return [",".join(map(str, place)) for place in np.ndindex(sole_network(model).sites)]


def output_names(model: keras.Model) -> list[str] | None:
    """Those that the model's notes give. One output for two classes is the second's."""
    notes = notes_of(model)
    names = notes.get("outputs") or notes.get("classes")
    return names and names[-sole_network(model).network.sizes["output"] :]


def class_numbers_of(model: keras.Model, y: Any) -> Any:
    """A table's labels as class numbers, and its targets as they are. Several labels give None."""
    notes = notes_of(model)
    if y is None or "classes" not in notes:
        return None
    return encode_labels(np.ravel(np.asarray(y)), notes["classes"]) if notes["classes"] else y


def scores(model: keras.Model, codes: Array) -> Array:
    """The outputs for encoded rows. Few run on NumPy, and so wait for no compilation."""
    if codes.size > _CELLS_WORTH_COMPILING and widest_float() == "float64":
        return predict_evenly(model, codes, _BATCH)
    _, featurize, network, rescaling = model.layers

    def part(rows: Array) -> Array:
        value, log_scale = network.contract(featurize.probe(rows[..., None])[:, None])
        return (value * np.exp(log_scale))[:, 0]

    width = codes.shape[1] * max(network.bond_dims.values(), default=1)
    blocks = np.array_split(codes, math.ceil(len(codes) / max(64, _ENTRIES_AT_ONCE // width)))
    found = zip(thread_map(part, blocks), track(blocks, "Predicting"), strict=True)
    return np.concatenate([own for own, _ in found]) * rescaling.scale + rescaling.offset
