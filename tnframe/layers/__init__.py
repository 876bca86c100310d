"""Keras layers, and saving and loading of models that hold them."""

from tnframe.layers.featurize import Featurize
from tnframe.layers.jitter import Jitter
from tnframe.layers.losses import Crossentropy
from tnframe.layers.mpo_dense import MPODense
from tnframe.layers.multilinear import Multilinear
from tnframe.layers.patchwise import Patchwise
from tnframe.layers.preprocessing import Notes, ResizeImages
from tnframe.layers.tensor_network import TensorNetwork

__all__ = [
    "Crossentropy",
    "Featurize",
    "Jitter",
    "MPODense",
    "Multilinear",
    "Notes",
    "Patchwise",
    "ResizeImages",
    "TensorNetwork",
]
