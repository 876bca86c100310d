"""Random factors for dropout.

They come from a hashed counter, because XLA's own generators take longer on a CPU than a small
network's whole training step.
"""

import keras
import numpy as np
from keras import ops

from tnframe.core.engine.arrays import Array

_GOLDEN, _ODD = np.uint32(0x9E3779B9), np.uint32(0x27D4EB2F)
# The shifts and multipliers of MurmurHash3's final mix.
_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35))


def dropout_factors(like: Array, rate: float, seed: keras.random.SeedGenerator) -> Array:
    """For vectors `(batch, sites, d)`: `(sites, batch)` factors of 0 or 1 / (1 - rate)."""
    rows, sites = ops.shape(like)[:2]
    first, second = ops.unstack(ops.cast(seed.next(), "uint32"))
    counter = ops.cast(ops.reshape(ops.arange(sites * rows), (sites, rows)), "uint32")
    bits = ops.bitwise_xor(counter * _GOLDEN, first) + second * _ODD
    for shift, multiplier in _ROUNDS:
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * np.uint32(multiplier)
    keep = ops.cast(ops.right_shift(bits, 8), "int32") >= round(rate * 2**24)
    return ops.cast(keep, like.dtype) / (1 - rate)
