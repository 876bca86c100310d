"""Questions about the layers of a model."""

from typing import Any

import keras

from tnframe.layers.network_layer import NetworkLayer
from tnframe.layers.preprocessing import Notes
from tnframe.layers.readouts.readout import Readout
from tnframe.layers.tensor_network import TensorNetwork
from tnframe.layers.wired import WiredLayer


def network_layers(model: keras.layers.Layer) -> list[NetworkLayer]:
    """Every `TensorNetwork` and `Patchwise` layer in a model, at any depth."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, NetworkLayer)]


def wired_layers(model: keras.layers.Layer) -> list[WiredLayer]:
    """Those, and every `Density` and `Anomaly` layer."""
    return [layer for layer in model._flatten_layers() if isinstance(layer, WiredLayer)]


def final_readout(model: keras.layers.Layer) -> Readout | None:
    """The model's `Density` or `Anomaly` layer, if that is its last and its only network."""
    found, last = wired_layers(model), model
    while getattr(last, "layers", None):
        last = last.layers[-1]
    return last if isinstance(last, Readout) and len(found) == 1 else None


def notes_of(model: keras.layers.Layer) -> dict[str, Any]:
    found = (layer for layer in model._flatten_layers() if isinstance(layer, Notes))
    return {key: value for layer in found for key, value in layer.notes.items()}


def sole_network(model: keras.layers.Layer) -> TensorNetwork:
    """The one `TensorNetwork` of a model that is to be analysed."""
    found = network_layers(model)
    if len(found) != 1 or not isinstance(found[0], TensorNetwork) or not found[0].built:
        raise ValueError(
            "An exact analysis needs a built model with one TensorNetwork layer, and this has "
            f"{len(found)} networks. Make a keras.Model of the part that you want explained."
        )
    return found[0]
