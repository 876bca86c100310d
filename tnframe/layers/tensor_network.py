"""The layer that contracts one network with all feature vectors."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.executor import contract
from tnframe.core.limits import check_memory
from tnframe.core.network.bridge import Wiring, connect_nodes
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import open_features
from tnframe.layers.backend import KERAS, read
from tnframe.layers.basis import change_basis
from tnframe.layers.network_layer import NetworkLayer


@keras.saving.register_keras_serializable("tnframe")
class TensorNetwork(NetworkLayer):
    """Contracts a tensor network with feature vectors: `(batch, ..., d)` to `(batch, units)`.

    The outputs are raw scores, linear in each feature vector.

    Args:
        architecture: A name from `tnframe.architectures.names()`, or an object.
        units: The number of outputs. By default 1, or that of a graph which brings its own.
        featurization: What feeds the layer. By default that of the `Featurize` layer just before
            it where Keras shows one, and otherwise "affine".
        start: "identity" or "stochastic". By default the architecture's own, or else "identity".
        dropout: The share of sites whose features are replaced by their mean in training.
        kernel_regularizer: A Keras regularizer for the stored cores.
        seed: Makes the start, the dropout and `tnframe.fit` repeatable.
        **options: The architecture's options, and Keras's `name`, `dtype`, `trainable` and
            `activity_regularizer`.

    Attributes:
        network: The graph, once the layer is built.
        moments: E[h hᵀ] at each site, over the rows that `tnframe.fit` or `calibrate` last saw.
    """

    def get_cores(self) -> list[Array]:
        """A float64 array for each of `network.nodes`, to be contracted with the raw features."""
        basis, *kernels = (np.asarray(w.numpy(), "float64") for w in [self.basis, *self.kernels])
        return change_basis(NUMPY, self.network, self._storage.unpack(NUMPY, kernels), basis)

    def set_cores(self, cores: Sequence[Array]) -> None:
        """Replaces the cores with arrays like those of `get_cores`."""
        shapes = [self.network.shape(position) for position in range(len(self.network.nodes))]
        if [np.shape(core) for core in cores] != shapes:
            raise ValueError(
                "`set_cores` takes one array for each node, shaped as `get_cores` has it."
            )
        for kernel, value in zip(
            self.kernels, self._stored(cores, self.basis.numpy()), strict=True
        ):
            kernel.assign(value)

    def to_wiring(self, backend: str = "numpy") -> Wiring:
        """As `to_nodes`, together with the dangling edge of each feature and of the output."""
        if backend == keras.backend.backend():
            basis, *kernels = map(read, [self.basis, *self.kernels])
            cores = change_basis(KERAS, self.network, self._storage.unpack(KERAS, kernels), basis)
        else:
            cores = [core.astype(self.variable_dtype) for core in self.get_cores()]
        return connect_nodes(self.network, cores, backend, np.dtype(self.variable_dtype))

    def to_nodes(self, backend: str = "numpy") -> list[Any]:
        """Connected tensornetwork nodes, with dangling edges "feature 0", ... and "output".

        With Keras's own back end, their contraction is differentiable in the layer's weights.
        """
        return list(self.to_wiring(backend).nodes)

    def to_dense(self) -> Array:
        """The whole tensor `(units, d, ..., d)`, with the features in row-major order."""
        if self.network.truncation:
            raise ValueError("With `max_bond` the outputs come from no dense tensor. Leave it out.")
        network = open_features(self.network)
        fix = "Use `to_nodes` for a network with this many features"
        check_memory(24 * network.volume(network.outputs), "The dense tensor", fix)
        plan = plan_contraction(network)
        check_memory(8 * plan.peak_entries, "The dense tensor", fix)
        value, log_scale = contract(plan, self.get_cores())
        return (value * np.exp(log_scale)).astype(self.variable_dtype)

    def truncation_error(self, vectors: Array) -> Array:
        """For each row of feature vectors, the relative error that `max_bond` causes on the way.

        It is the root of the summed shares of squared norm that were cut from the boundaries.
        """
        if not self.network.truncation:
            return np.zeros(len(vectors))
        return np.sqrt(self._run_on_numpy(np.reshape(vectors, (-1, 1, *self.basis.shape[:2])))[2])
