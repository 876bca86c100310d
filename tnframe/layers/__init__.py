"""Keras layers, and saving and loading of models that hold them."""

from tnframe.layers.featurize import Featurize
from tnframe.layers.jitter import Jitter
from tnframe.layers.losses import Crossentropy
from tnframe.layers.preprocessing import Notes, ResizeImages
from tnframe.layers.tensor_network import TensorNetwork

__all__ = ["Crossentropy", "Featurize", "Jitter", "Notes", "ResizeImages", "TensorNetwork"]
