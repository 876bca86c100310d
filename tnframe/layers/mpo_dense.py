"""A dense layer whose matrix is a matrix product operator."""

import math
from collections.abc import Sequence
from typing import Any, Self

import attrs
import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.core.engine.executor import contract
from tnframe.core.engine.split import check_truncation, split_dense
from tnframe.core.limits import check_memory, check_size
from tnframe.core.network.graph import Network, Node
from tnframe.core.network.operators import even_factors, operator_network
from tnframe.core.network.plan import USUAL_BATCH
from tnframe.core.network.planner import plan_contraction
from tnframe.layers.backend import KERAS, compiled, read
from tnframe.layers.persistence import FORMAT_VERSION, current_config


@keras.saving.register_keras_serializable("tnframe")
class MPODense(keras.layers.Layer):
    """Stands in for `keras.layers.Dense`, with far fewer weights.

    The numbers of inputs and of units are each written as a product, with one factor for each
    core. Sizes with no even factors are padded.

    Args:
        bond_dim: One size for all bonds, or one for each. Each is cut to what its sides can use.
        cores: The number of cores, unless the factors are given.
        input_factors: Factors whose product is at least the number of inputs.
        output_factors: As many, whose product is at least `units`.
        seed: Makes the start repeatable.

    Attributes:
        network: The graph of the cores, once the layer is built.
    """

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        *,
        bond_dim: int | Sequence[int] = 8,
        cores: int = 3,
        input_factors: Sequence[int] | None = None,
        output_factors: Sequence[int] | None = None,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        check_size("units", units)
        check_size("cores", cores)
        input_factors, output_factors, seed = (
            np.asarray(v).tolist() for v in (input_factors, output_factors, seed)
        )
        cores = len(input_factors or output_factors or range(cores))
        self.units, self.use_bias, self.seed = int(units), use_bias, seed
        self.activation = keras.activations.get(activation)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.bias_regularizer = keras.regularizers.get(bias_regularizer)
        sizes = [bond_dim] * (cores - 1) if np.ndim(bond_dim) == 0 else bond_dim
        self.bond_dim = _checked("bond_dim", sizes, cores - 1)
        self.input_factors = input_factors and _checked("input_factors", input_factors, cores)
        self.output_factors = _factors("output_factors", output_factors, self.units, cores)
        self.supports_masking = True

    def build(self, input_shape: tuple[Any, ...]) -> None:
        self._inputs, count = input_shape[-1], len(self.output_factors)
        self.input_spec = keras.InputSpec(min_ndim=2, axes={-1: self._inputs})
        self.input_factors = _factors("input_factors", self.input_factors, self._inputs, count)
        self.network = operator_network(self.input_factors, self.output_factors, self.bond_dim)
        rows = Node("rows", ("batch", *self.network.features))
        applied = Network(
            nodes=(*self.network.nodes, rows),
            sizes={**self.network.sizes, "batch": USUAL_BATCH},
            outputs=("batch", *self.network.outputs),
        )
        self._plan = plan_contraction(applied)
        entries = self._plan.peak_entries + 3 * self.network.parameter_count
        check_memory(4 * entries, "Training this MPODense", "Use smaller bonds or more cores")
        self._apply = compiled(self._multiply)

        # The matrix's entries get the variance of Glorot's start.
        paths = self.network.volume(self.network.bonds)
        deviation = (2 / (self._inputs + self.units) / paths) ** (0.5 / count)
        self.kernels = [
            self.add_weight(
                self.network.shape(k),
                keras.initializers.RandomNormal(
                    0, deviation, None if self.seed is None else self.seed + k
                ),
                regularizer=self.kernel_regularizer,
                name=f"core_{k}",
            )
            for k in range(count)
        ]
        if self.use_bias:
            self.bias = self.add_weight(
                (self.units,), "zeros", regularizer=self.bias_regularizer, name="bias"
            )

    def call(self, inputs: Array) -> Array:
        cores = [ops.cast(read(kernel), self.compute_dtype) for kernel in self.kernels]
        rows = ops.reshape(ops.cast(inputs, self.compute_dtype), (-1, self._inputs))
        outputs = ops.reshape(self._apply(rows, *cores), (*ops.shape(inputs)[:-1], self.units))
        return self.activation(ops.add(outputs, self.bias) if self.use_bias else outputs)

    def _multiply(self, rows: Array, *cores: Array) -> Array:
        factors = [self.network.sizes[index] for index in self.network.features]
        rows = ops.pad(rows, [(0, 0), (0, math.prod(factors) - self._inputs)])
        value, _ = contract(
            self._plan, [*cores, ops.reshape(rows, (-1, *factors))], KERAS, rescale=False
        )
        return ops.reshape(value, (-1, math.prod(self.output_factors)))[:, : self.units]

    def compute_output_shape(self, input_shape: tuple[Any, ...]) -> tuple[Any, ...]:
        return *input_shape[:-1], self.units

    @property
    def bond_dims(self) -> dict[str, int]:
        return {bond: self.network.sizes[bond] for bond in self.network.bonds}

    def to_dense(self) -> Array:
        """The matrix `(inputs, units)`, as a `Dense` layer's kernel."""
        network = self.network
        whole = attrs.evolve(network, features=(), outputs=network.features + network.outputs)
        check_memory(24 * whole.volume(whole.outputs), "The dense matrix", "Call the layer instead")
        cores = [kernel.numpy() for kernel in self.kernels]
        value, _ = contract(plan_contraction(whole), cores, NUMPY, rescale=False)
        return value.reshape(network.volume(network.features), -1)[: self._inputs, : self.units]

    @classmethod
    def from_dense(
        cls,
        dense: keras.layers.Dense,
        bond_dim: int | None = None,
        tolerance: float = 0.0,
        **options: Any,
    ) -> Self:
        """A built layer that approximates a trained `Dense`, with its bias and activation.

        Args:
            bond_dim: The largest size of a bond. By default there is no limit.
            tolerance: The error allowed in the matrix, relative to its Frobenius norm.
            **options: Such as `cores` or the factors.
        """
        if not (isinstance(dense, keras.layers.Dense) and dense.built):
            raise ValueError(f"`from_dense` takes a built keras.layers.Dense. Received: {dense!r}.")
        check_size("bond_dim", 1 if bond_dim is None else bond_dim)
        check_truncation(None, tolerance)
        matrix = np.asarray(ops.convert_to_numpy(dense.kernel), "float64")
        options = {"dtype": dense.dtype_policy, **options}
        layer = cls(dense.units, dense.activation, dense.use_bias, **options)
        outputs = layer.output_factors
        inputs = _factors("input_factors", layer.input_factors, len(matrix), len(outputs))
        chain = operator_network(inputs, outputs, layer.bond_dim)
        padding = [(0, math.prod(inputs) - len(matrix)), (0, math.prod(outputs) - dense.units)]
        tensor = np.pad(matrix, padding).reshape(*inputs, *outputs)
        cores = split_dense(chain, tensor, chain.features + chain.outputs, bond_dim, tolerance)
        layer.bond_dim = [core.shape[-1] for core in cores[:-1]]
        layer.build((None, len(matrix)))
        for kernel, core in zip(layer.kernels, cores, strict=True):
            kernel.assign(core.reshape(kernel.shape))
        if dense.use_bias:
            layer.bias.assign(dense.bias)
        return layer

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "format_version": FORMAT_VERSION,
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "use_bias": self.use_bias,
            "bond_dim": self.bond_dim,
            "input_factors": self.input_factors,
            "output_factors": self.output_factors,
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "bias_regularizer": keras.regularizers.serialize(self.bias_regularizer),
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**current_config(config))


def _checked(name: str, sizes: Any, count: int) -> list[int]:
    if len(sizes) != count:
        raise ValueError(f"`{name}` needs {count} sizes for these cores. Received: {sizes!r}.")
    for size in sizes:
        check_size(name, size)
    return list(map(int, sizes))


def _factors(name: str, given: Sequence[int] | None, size: int, count: int) -> list[int]:
    factors = _checked(name, given or even_factors(size, count), count)
    if math.prod(factors) < size:
        raise ValueError(f"The product of `{name}` must be at least {size}. Received: {given!r}.")
    return factors
