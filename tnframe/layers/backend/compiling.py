"""Compiling, and what differs between eager code, a graph and an XLA program."""

import functools
from collections.abc import Callable
from typing import Any

from tnframe.core.engine.arrays import Array
from tnframe.layers.backend.choice import ON_TENSORFLOW, jax, tf


def in_full_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """TF32, the default on a GPU, is off by up to 20% after 784 products."""
    if not ON_TENSORFLOW:
        return jax.default_matmul_precision("highest")(function)
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return function


def compiled(function: Callable[..., Any], xla: bool = True) -> Callable[..., Any]:
    """Compiles with XLA, in full precision.

    Without `xla` TensorFlow runs a plain graph, whose eigendecompositions are faster and right.
    """
    function = in_full_precision(function)
    if ON_TENSORFLOW:
        # TensorFlow counts traces by code object, and would blame one network for another's.
        function = functools.partial(function)
        own = tf.function(function, jit_compile=xla, autograph=False, reduce_retracing=True)
        # Inside a caller's XLA program, the gradient of a nested function makes its inputs
        # constants of the compilation, which is then repeated at every step.
        return lambda *arrays: (function if is_under_xla() else own)(*arrays)
    return jax.jit(function)


def is_under_xla() -> bool:
    return ON_TENSORFLOW and tf.__internal__.get_enclosing_xla_context() is not None


def is_plain_graph() -> bool:
    return ON_TENSORFLOW and not tf.executing_eagerly() and not is_under_xla()


def require(condition: Array, message: str) -> None:
    """Raises unless `condition` holds. Code that the caller compiles with XLA cannot raise."""
    if not ON_TENSORFLOW:
        if not isinstance(condition, jax.core.Tracer) and not condition:
            raise ValueError(message)
    elif tf.executing_eagerly():
        if not condition:
            raise ValueError(message)
    elif not is_under_xla():
        tf.raw_ops.Assert(condition=condition, data=[tf.constant(message)])
