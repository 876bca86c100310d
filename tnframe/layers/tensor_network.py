"""The layer that contracts a network of trainable cores with feature vectors."""

import math
import random
import reprlib
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

import attrs
import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.executor import contract
from tnframe.core.limits import check_memory
from tnframe.core.network.bridge import Wiring, connect_nodes, read_wiring
from tnframe.core.network.graph import Network
from tnframe.core.network.planner import plan_contraction
from tnframe.core.network.rewrites import attach_data, open_features
from tnframe.core.registry.contracts import Architecture, Sites, check_size
from tnframe.core.registry.registries import architectures
from tnframe.layers.backend import KERAS, read, require
from tnframe.layers.basis import (
    apply_gains,
    centring_basis,
    change_basis,
    sample_rows,
    second_moments,
)
from tnframe.layers.contraction import cheapest_program, contraction_of
from tnframe.layers.encoding import Choice, Encoding
from tnframe.layers.featurize import LAYER_ARGUMENTS, Featurize
from tnframe.layers.noise import uniform
from tnframe.layers.persistence import SavedLayer, current_config, digest
from tnframe.layers.starts import STARTS, identity_start
from tnframe.layers.storage import Storage

# While set, layers hand their input to this function and return its answer.
INTERCEPT: ContextVar[Callable[["TensorNetwork", Array], Array] | None] = ContextVar(
    "intercept", default=None
)


@keras.saving.register_keras_serializable("tnframe")
class TensorNetwork(SavedLayer):
    """Contracts a tensor network with feature vectors: `(batch, ..., d)` to `(batch, units)`.

    The outputs are raw scores, linear in each feature vector.

    Args:
        architecture: A name from `tnframe.architectures.names()`, or an object.
        units: The number of outputs.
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

    def __init__(
        self,
        architecture: str | Architecture = "mps",
        units: int = 1,
        *,
        featurization: Choice | None = None,
        start: str | None = None,
        dropout: float = 0.0,
        kernel_regularizer: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**{key: options.pop(key) for key in LAYER_ARGUMENTS if key in options})
        check_size("units", units)
        if start is not None and start not in STARTS:
            raise ValueError(f"`start` must be one of {list(STARTS)}. Received: {start!r}.")
        if not 0 <= dropout < 1:
            raise ValueError(f"`dropout` must be at least 0 and below 1. Received: {dropout!r}.")
        # Long products need single precision at least, under a mixed policy too.
        self.autocast = False
        self.architecture = architectures.create(architecture, **options)
        self.units = int(units)
        self.encoding = None if featurization is None else Encoding.of(featurization)
        self.start = start
        self.dropout = dropout
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.seed = seed
        # Python's generator is the one that `keras.utils.set_random_seed` sets.
        self._seed = random.getrandbits(31) if seed is None else int(seed)
        self._dropout_seed = keras.random.SeedGenerator(self._seed)
        self._storage: Storage | None = None

    def __call__(self, inputs: Array, *args: Any, **kwargs: Any) -> Array:
        source = getattr(getattr(inputs, "_keras_history", None), "operation", None)
        if isinstance(source, Featurize) and not self.built:
            self.encoding = self.encoding or source.encoding
            if (source.variable_dtype, self.variable_dtype) == ("float32", "float64"):
                warnings.warn(
                    f"The layer {self.name!r} is float64, but {source.name!r} rounds features "
                    "to float32. Give `dtype='float64'` to that layer and to the Input too.",
                    stacklevel=2,
                )
        return super().__call__(inputs, *args, **kwargs)

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self._encoding = self._encoding_for(input_shape)
        self.sites = tuple(input_shape[1:-1])
        self.input_spec = keras.InputSpec(shape=(None, *input_shape[1:]))
        sites = Sites(self.sites, self._encoding.dims(self.sites), self.units)
        network = (
            self._storage.network if self._storage else read_wiring(self.architecture.wire(sites))
        )
        _check_fit(network, sites)
        program = cheapest_program(network)
        square = (len(sites), input_shape[-1], input_shape[-1])
        # Training holds each weight, its gradient and the optimizer's two averages.
        entries = program.plan.peak_entries + 3 * network.parameter_count
        check_memory(
            (entries + 8 * math.prod(square)) * np.dtype(self.variable_dtype).itemsize,
            f"Training a network of {network.parameter_count:,} parameters",
            "Use smaller bonds, fewer features or smaller feature vectors",
        )
        self.network = network
        self._storage = self._storage or Storage.like(network, program.inputs)
        self._contraction = contraction_of(self._storage)

        def add(name: str, value: Array, **options: Any) -> keras.Variable:
            return self.add_weight(
                value.shape,
                lambda *_, **__: ops.convert_to_tensor(value, self.variable_dtype),
                name=name,
                autocast=False,
                **options,
            )

        rng = np.random.default_rng(self._seed)
        chosen = (
            STARTS[self.start](network, rng)
            if self.start
            else self.architecture.start(network, rng)
        )
        start = self._storage.pack(apply_gains(network, chosen or identity_start(network, rng)))
        self.kernels = [
            add(f"cores_{n}", value, regularizer=self.kernel_regularizer)
            for n, value in enumerate(start)
        ]
        typical = self._encoding.typical(self.sites, sample_rows(square), rng)
        basis = self._basis_for(typical)
        self.basis = add("basis", basis, trainable=False)
        self.moments = add("moments", second_moments(typical), trainable=False)
        self._start_digest = digest([*start, basis], self.variable_dtype)

    def call(self, inputs: Array, training: bool = False) -> Array:
        vectors = ops.reshape(ops.cast(inputs, self.variable_dtype), (-1, *self.basis.shape[:2]))
        if visit := INTERCEPT.get():
            return ops.convert_to_tensor(
                visit(self, np.asarray(vectors, "float64")), self.variable_dtype
            )
        kept = ops.ones((1, 1), self.variable_dtype)
        if training and self.dropout:
            draws = uniform(ops.shape(vectors)[1::-1], self.variable_dtype, self._dropout_seed)
            kept = ops.cast(draws >= self.dropout, self.variable_dtype) / (1 - self.dropout)
        basis, *kernels = map(read, [self.basis, *self.kernels])
        outputs = self._contraction(vectors, basis, kept, kernels, bool(training))
        require(ops.all(ops.isfinite(outputs)), self.range_advice)
        return outputs

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, int]:
        return input_shape[0], self.units

    def compute_output_spec(self, inputs: Array, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.variable_dtype)

    @property
    def range_advice(self) -> str:
        """What to tell a user when an output is not finite."""
        return (
            f"The outputs of the layer {self.name!r} are NaN or have left the range of "
            f"{self.variable_dtype}. If its features are finite, their product is too large or too "
            "small. Use the `affine` featurization, whose constant component keeps long products "
            "near 1, on inputs like those of training. In training, lower the learning rate."
        )

    @property
    def bond_dims(self) -> dict[str, int]:
        """The size of each bond, by name. On a chain they run from left to right."""
        return {bond: self.network.sizes[bond] for bond in self.network.bonds}

    def get_cores(self) -> list[Array]:
        """A float64 array for each of `network.nodes`, to be contracted with the raw features."""
        basis, *kernels = (np.asarray(w.numpy(), "float64") for w in [self.basis, *self.kernels])
        return change_basis(NUMPY, self.network, self._built_storage.unpack(NUMPY, kernels), basis)

    def set_cores(self, cores: Sequence[Array]) -> None:
        """Replaces the cores with arrays like those of `get_cores`."""
        shapes = [self.network.shape(position) for position in range(len(self.network.nodes))]
        if [np.shape(core) for core in cores] != shapes:
            raise ValueError(
                "`set_cores` takes one array for each node, shaped as `get_cores` has it."
            )
        inverse = np.linalg.inv(np.asarray(self.basis.numpy(), "float64"))
        stored = self._built_storage.pack(change_basis(NUMPY, self.network, cores, inverse))
        for kernel, value in zip(self.kernels, stored, strict=True):
            kernel.assign(value)

    def to_wiring(self, backend: str = "numpy") -> Wiring:
        """As `to_nodes`, together with the dangling edge of each feature and of the output."""
        if backend == keras.backend.backend():
            basis, *kernels = map(read, [self.basis, *self.kernels])
            cores = change_basis(
                KERAS, self.network, self._built_storage.unpack(KERAS, kernels), basis
            )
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
        network = open_features(self.network)
        fix = "Use `to_nodes` for a network with this many features"
        check_memory(24 * network.volume(network.outputs), "The dense tensor", fix)
        plan = plan_contraction(network)
        check_memory(8 * plan.peak_entries, "The dense tensor", fix)
        value, log_scale = contract(plan, self.get_cores())
        return (value * np.exp(log_scale)).astype(self.variable_dtype)

    @property
    def is_untrained(self) -> bool:
        """Whether the weights are still exactly those that the layer was built with."""
        return (
            digest([w.numpy() for w in [*self.kernels, self.basis]], self.variable_dtype)
            == self._start_digest
        )

    def calibrate(self, vectors: Array) -> None:
        """Records the moments of typical input. An untrained layer also centres its start on it."""
        vectors = np.asarray(vectors, "float64").reshape(-1, *self.basis.shape[:2])
        if self.is_untrained:
            self.basis.assign(self._basis_for(vectors))
        self.moments.assign(second_moments(vectors))

    def probe_input(self) -> Array:
        return self._encoding.typical(self.sites, 2, np.random.default_rng(0))

    def contract(self, vectors: Array) -> tuple[Array, Array]:
        """`(value, log_scale)` for vectors `(rows, sites, d)`, on NumPy. The rows come last."""
        network = attach_data(self.network)
        sites = zip(vectors.transpose(1, 2, 0), self.network.features, strict=True)
        data = [site[: network.sizes[index]] for site, index in sites]
        return contract(plan_contraction(network), [*self.get_cores(), *data])

    def probe(self, inputs: Array) -> Array:
        value, log_scale = self.contract(inputs)
        # A direction and a logarithm stay comparable where the outputs themselves would overflow.
        norm = np.linalg.norm(value, axis=0).clip(1e-300)
        return np.vstack([value / norm, log_scale + np.log(norm)])

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["untrained"] = self.is_untrained

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        loaded = digest([w.numpy() for w in [*self.kernels, self.basis]], self.variable_dtype)
        self._start_digest = loaded if np.asarray(store["untrained"]) else b""

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "architecture": architectures.describe(self.architecture),
            "units": self.units,
            "encoding": self.encoding and self.encoding.to_config(),
            "start": self.start,
            "dropout": self.dropout,
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "seed": self.seed,
            "storage": self._storage and self._storage.to_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        config = current_config(config)
        encoding, storage = config.pop("encoding"), config.pop("storage")
        layer = cls(architectures.restore(config.pop("architecture")), **config)
        layer.encoding = encoding and Encoding.from_config(encoding)
        layer._storage = storage and Storage.from_config(storage)
        return layer

    @property
    def _built_storage(self) -> Storage:
        assert self._storage is not None
        return self._storage

    def _basis_for(self, vectors: Array) -> Array:
        return centring_basis(self.network, vectors, self._encoding.constants(self.sites))

    def _encoding_for(self, shape: tuple[Any, ...]) -> Encoding:
        """What feeds the layer, with as many channels as explain the size of its vectors."""
        if all(shape[1:]) and len(shape) >= (2 if self.encoding else 3):
            encoding = self.encoding or Encoding.of("affine")
            for channels in range(1, shape[-1] + 1):
                if attrs.evolve(encoding, channels=channels).width == shape[-1]:
                    return attrs.evolve(encoding, channels=channels)
        raise ValueError(
            "TensorNetwork takes feature vectors of shape (batch, ..., d), where d suits its "
            f"featurization and every size but the batch is known. Received: {shape}. "
            "Put a `Featurize` layer before it."
        )


def _check_fit(network: Network, sites: Sites) -> None:
    found = [network.sizes[index] for index in (*network.features, *network.outputs)]
    if found != [*sites.dims, sites.units]:
        raise ValueError(
            f"The network needs an edge of the right size for each of {len(sites)} features and "
            f"for {sites.units} outputs. Its edges have the sizes {reprlib.repr(found)}."
        )
    if any(len(network.holders[index]) > 1 for index in network.features):
        raise ValueError("Each feature must enter the network at one core, not at a CopyNode.")
    if len(network.bonds_to_output()) < len(network.nodes):
        raise ValueError("Every core needs a path to the output. Connect the network's parts.")
