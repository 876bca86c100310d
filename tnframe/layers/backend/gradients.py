"""Gradients that are written out, and automatic ones."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from tnframe.core.engine.arrays import Array
from tnframe.layers.backend.choice import ON_TENSORFLOW, tf
from tnframe.layers.backend.compiling import in_full_precision


def read(variable: keras.Variable) -> Array:
    """A variable's value as a plain tensor, which a custom gradient needs."""
    return tf.identity(variable.value) if ON_TENSORFLOW else variable.value


def with_gradient(
    forward: Callable[..., tuple[Array, Any]], reverse: Callable[..., Sequence[Array]]
) -> Callable[..., Array]:
    """Joins `forward(*inputs) -> (output, kept)` and `reverse(cotangent, kept, *inputs)`."""
    # JAX traces both after the caller has returned.
    forward, reverse = map(in_full_precision, (forward, reverse))

    @ops.custom_gradient
    def joined(*inputs: Array) -> Any:
        constants = [ops.stop_gradient(array) for array in inputs]
        output, kept = forward(*constants)

        def gradients(cotangent: Array) -> tuple[Array, ...]:
            found = reverse(ops.stop_gradient(cotangent), kept, *constants)
            # One guard for all would keep the graph from dropping those that nobody needs.
            return tuple(_first_order_only(array, cotangent, *inputs) for array in found)

        return output, gradients

    return joined


@ops.custom_gradient
def _first_order_only(gradient: Array, *_: Array) -> Any:
    """`reverse` cannot see how `kept` depends on the inputs, so its derivative would be wrong."""
    return ops.stop_gradient(gradient), _refuse_second_order


def _refuse_second_order(*_: Array) -> None:
    raise NotImplementedError(
        "A TensorNetwork layer has first derivatives only. For higher ones, contract the nodes of "
        "`layer.to_nodes(backend=keras.backend.backend())`."
    )


def differentiate(
    function: Callable[[], tuple[Array, Any]], variables: Sequence[keras.Variable]
) -> tuple[Array, Any, list[Array]]:
    """Both results of the function, and the dense gradients of the first."""
    with tf.GradientTape() as tape:
        value, other = function()
    found = tape.gradient(value, [v.value for v in variables], unconnected_gradients="zero")
    return value, other, list(map(tf.convert_to_tensor, found))
