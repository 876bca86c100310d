"""Keras layers, and saving and loading of models that hold them."""

from tnframe.layers.featurize import Featurize
from tnframe.layers.losses import Crossentropy
from tnframe.layers.preprocessing import ClassNames, PrepareImages
from tnframe.layers.tensor_network import TensorNetwork

__all__ = ["ClassNames", "Crossentropy", "Featurize", "PrepareImages", "TensorNetwork"]
