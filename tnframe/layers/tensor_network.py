"""The layer that contracts one network with all feature vectors."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import keras
import numpy as np

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.executor import contract
from tnframe.core.engine.polynomial import polynomial_chain
from tnframe.core.engine.split import check_truncation, split_dense, without_padding
from tnframe.core.limits import check_memory, check_size
from tnframe.core.network.bridge import Wiring, connect_nodes
from tnframe.core.network.graph import Network
from tnframe.core.network.masking import spell_out_degrees
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import open_features, with_shapes
from tnframe.core.registry.contracts import Architecture
from tnframe.core.registry.discovery import PluginError
from tnframe.core.registry.registries import architectures
from tnframe.core.registry.wiring import check_fit
from tnframe.core.trees.metric import check_metric
from tnframe.core.trees.tensor import TreeTensor
from tnframe.layers.backend import KERAS, read
from tnframe.layers.basis import change_basis, in_learning_gauge, share_scale
from tnframe.layers.contraction import Contraction
from tnframe.layers.encoding import Choice, Encoding
from tnframe.layers.network_layer import NetworkLayer
from tnframe.layers.product_dense import tensor_of_dense
from tnframe.layers.storage import Storage


@keras.saving.register_keras_serializable("tnframe")
class TensorNetwork(NetworkLayer):
    """Contracts a tensor network with feature vectors: `(batch, ..., d)` to `(batch, units)`.

    The outputs are raw scores, linear in each feature vector.

    Args:
        architecture: A name from `tnframe.architectures.names()`, or an object.
        units: The number of outputs. By default 1, or that of a graph which brings its own.
        featurization: What feeds the layer. By default that of the `Featurize` layer just before
            it where Keras shows one, and otherwise "affine".
        degrees: Keeps only the terms in which so many features take part, such as `range(5)`.
        start: "identity" or "stochastic". By default the architecture's own, or else "identity".
        dropout: The share of sites whose features are replaced by their mean in training.
        kernel_regularizer: A Keras regularizer for the stored cores.
        seed: Makes the start, the dropout and `tnframe.fit` repeatable.
        **options: The architecture's options, and Keras's `name`, `dtype`, `trainable` and
            `activity_regularizer`.

    Attributes:
        network: The graph, once the layer is built.
    """

    def get_cores(self) -> list[Array]:
        """A float64 array for each of `network.nodes`, to be contracted with the raw features."""
        basis, *kernels = (np.asarray(w.numpy(), "float64") for w in [self.basis, *self.kernels])
        return change_basis(NUMPY, self.network, self._storage.unpack(NUMPY, kernels), basis)

    def set_cores(self, cores: Sequence[Array]) -> None:
        """Replaces the cores with arrays like those of `get_cores`, whose bonds may differ.

        If they do, each model that holds the layer gets a fresh optimizer of the same settings.
        """
        network = with_shapes(self.network, [np.shape(core) for core in cores])
        with self.undoing_failure():
            if network != self.network:
                self._check_room(network)
                self._adopt(Storage.of(network, 1))
            values = self._stored(cores, self.basis.numpy())
            for kernel, value in zip(self.kernels, values, strict=True):
                kernel.assign(value)

    def to_tree(self, metric: str = "data") -> TreeTensor:
        """A copy of a tree-shaped network's function, for canonical forms, norms and truncation.

        Args:
            metric: "data", which is that of `moments`, or "euclidean", that of `to_dense`.
        """
        check_metric(metric)
        moments = self.moments if metric == "data" else None
        return TreeTensor(self.network, self.get_cores(), moments)

    def set_tree(self, tree: TreeTensor, bond_dims: Mapping[str, int] | None = None) -> None:
        """Takes over a tree's function and its bonds, or pads those with zeros to `bond_dims`."""
        if bond_dims:
            self._check_room(attrs.evolve(self.network, sizes={**self.network.sizes, **bond_dims}))
        tree = in_learning_gauge(tree.network, tree.to_cores(), self.basis.numpy())
        self.set_cores(share_scale(self.network, tree.to_cores(bond_dims)))

    def trim_bonds(self) -> None:
        """Removes the directions of bonds in which a core is exactly zero."""
        self.set_cores(without_padding(self.network, self.get_cores()))

    @classmethod
    def from_dense(
        cls,
        dense: Any,
        architecture: str | Architecture = "mps",
        *,
        featurization: Choice = "affine",
        shape: Sequence[int] | None = None,
        max_bond: int | None = None,
        tolerance: float = 0.0,
        **options: Any,
    ) -> Self:
        """A built layer with a tree-shaped network that is made from a whole tensor by SVD.

        Args:
            dense: An array as `to_dense` gives, or a Keras `Dense` layer without an activation
                whose input is the flattened outer product of the feature vectors.
            shape: The grid of features. By default one row of them.
            tolerance: The error allowed, relative to the tensor's Euclidean norm.
            **options: As for the constructor.
        """
        check_truncation(max_bond, tolerance)
        encoding = Encoding.of(featurization)
        if isinstance(dense, keras.layers.Dense):
            options = {"dtype": dense.variable_dtype, **options}
            dense = tensor_of_dense(dense, encoding, shape)
        tensor = np.asarray(dense)
        if tensor.ndim < 2 or tensor.dtype.kind not in "biuf" or not np.isfinite(tensor).all():
            raise ValueError(
                "`from_dense` takes a Dense layer, or finite real numbers of the shape "
                f"(units, d, ..., d). Received an array of {tensor.dtype} of shape {tensor.shape}."
            )
        layer = cls(architecture, len(tensor), featurization=featurization, **options)
        layer.build((None, *(shape or [tensor.ndim - 1]), max(tensor.shape[1:])))
        network = layer.network
        indices = network.outputs + network.features
        layer.set_cores(split_dense(network, tensor, indices, max_bond, tolerance))
        return layer

    @classmethod
    def from_polynomial(cls, terms: Mapping[Any, float], features: int, **options: Any) -> Self:
        """A built chain on `affine` features that computes a polynomial, with the bonds it needs.

        Args:
            terms: Coefficients by tuples of features, such as `{(): 1, (0,): 2, (1, 3): -1}`.
            **options: As for the constructor.
        """
        check_size("features", features)
        cores = polynomial_chain(terms, features)
        bonds = [len(core) for core in cores[1:]] or 1
        layer = cls("mps", 1, featurization="affine", bond_dim=bonds, output_site=-1, **options)
        layer.build((None, features, 2))
        shapes = map(layer.network.shape, range(features))
        layer.set_cores(list(map(np.reshape, (core.swapaxes(0, 1) for core in cores), shapes)))
        return layer

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["storage"] = np.frombuffer(self._storage.to_config().encode(), "uint8")
        # Weights alone can be saved with an architecture that has no name.
        with contextlib.suppress(PluginError):
            record = json.dumps(architectures.describe(self.architecture))
            store["architecture"] = np.frombuffer(record.encode(), "uint8")

    def load_own_variables(self, store: Any) -> None:
        """A file of weights alone may be from before the bonds changed, or hold a learned graph."""
        saved = Storage.from_config(np.asarray(store["storage"]).tobytes().decode())
        sizes = {**saved.network.sizes, **self.bond_dims}
        with self.undoing_failure():
            learns = self.architecture.needs_data and "architecture" in store.keys()  # noqa: SIM118
            if learns:
                check_fit(saved.network, self._sites())
                record = json.loads(np.asarray(store["architecture"]).tobytes())
                self.architecture = architectures.restore(record)
            if learns or attrs.evolve(saved.network, sizes=sizes) == self.network:
                self._check_room(saved.network)
                self._adopt(saved)
            super().load_own_variables(store)

    def to_network(self) -> tuple[Network, list[Array]]:
        """The graph and its arrays. With `degrees`, further nodes count and mask the degree."""
        network, counters = self._spelled_out()
        return network, self.get_cores() + counters

    def _spelled_out(self) -> tuple[Network, list[Array]]:
        return spell_out_degrees(self.network, self.projectors if self.degrees else [])

    def sensitivities(self, vectors: Array, compiled: bool = True) -> Array:
        """The derivatives `(rows, units, sites, d)` of the outputs to vectors `(rows, sites, d)`.

        Args:
            compiled: Whether to use the layer's kernels and precision, or NumPy in float64.
        """
        assert isinstance(self._contraction, Contraction)
        xp = KERAS if compiled else NUMPY
        basis, kernels = self._operands(xp)
        vectors = xp.array(vectors[:, None], basis.dtype)
        return self._contraction.sensitivities(xp, vectors, basis, kernels)[:, :, 0].swapaxes(0, 1)

    def to_wiring(self, backend: str = "numpy") -> Wiring:
        """As `to_nodes`, together with the dangling edge of each feature and of the output."""
        if backend == keras.backend.backend():
            basis, *kernels = map(read, [self.basis, *self.kernels])
            cores = change_basis(KERAS, self.network, self._storage.unpack(KERAS, kernels), basis)
        else:
            cores = [core.astype(self.variable_dtype) for core in self.get_cores()]
        network, counters = self._spelled_out()
        cores += [counter.astype(self.variable_dtype) for counter in counters]
        return connect_nodes(network, cores, backend, np.dtype(self.variable_dtype))

    def to_nodes(self, backend: str = "numpy") -> list[Any]:
        """Connected tensornetwork nodes, with dangling edges "feature 0", ... and "output".

        With Keras's own back end, their contraction is differentiable in the layer's weights.
        """
        return list(self.to_wiring(backend).nodes)

    def to_dense(self) -> Array:
        """The whole tensor `(units, d, ..., d)`, with the features in row-major order."""
        if self.network.truncation:
            raise ValueError("With `max_bond` the outputs come from no dense tensor. Leave it out.")
        network, cores = self.to_network()
        network = open_features(network)
        fix = "Use `to_nodes` for a network with this many features"
        check_memory(24 * network.volume(network.outputs), "The dense tensor", fix)
        plan = plan_contraction(network)
        check_memory(8 * plan.peak_entries, "The dense tensor", fix)
        value, log_scale = contract(plan, cores)
        return (value * np.exp(log_scale)).astype(self.variable_dtype)

    def truncation_error(self, vectors: Array) -> Array:
        """For each row of feature vectors, the relative error that `max_bond` causes on the way.

        It is the root of the summed shares of squared norm that were cut from the boundaries.
        """
        if not self.network.truncation:
            return np.zeros(len(vectors))
        return np.sqrt(self._run_on_numpy(np.reshape(vectors, (-1, 1, *self.basis.shape[:2])))[2])
