"""Checks of sizes and values, and of the one limit on memory before large arrays are made."""

import numbers
import os
import reprlib
from typing import Any

import numpy as np

DEFAULT_MEMORY_GB = 16.0


def check_size(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"`{name}` must be an integer of at least 1. Received: {value!r}.")


def check_memory(size: float, what: str, fix: str) -> None:
    """Refuses `what` if its `size` in bytes is past the limit, and offers `fix`."""
    limit = float(os.environ.get("TNFRAME_MEMORY_GB", DEFAULT_MEMORY_GB))
    if size > limit * 1e9:
        # Exact counts of dense entries can exceed the range of a float.
        needed = f"about {size / 1e9:.3g}" if size < 1e300 else "more than 1e290"
        raise ValueError(
            f"{what} needs {needed} GB of memory, and the limit is {limit:g} GB. "
            f"{fix}, or raise the limit with the environment variable TNFRAME_MEMORY_GB."
        )


def check_finite(name: str, array: Any, first_row: int = 0) -> None:
    if array.ndim == 0:
        raise ValueError("A dataset must give batches of rows. Call its `batch` method first.")
    # The extremes show NaN and infinity without a copy of the array.
    if array.dtype.kind == "f" and not np.isfinite([array.min(), array.max()]).all():
        place = np.argwhere(~np.isfinite(array))[0]
        raise ValueError(
            f"The {name} must be finite, not NaN or infinite, but row {first_row + place[0]} holds "
            f"{array[tuple(place)]}. Remove or fill such values."
        )


def real_array(name: str, x: Any) -> Any:
    """One array of numbers, also from a data frame whose columns differ in type."""
    array = np.asarray(x)
    if array.dtype == object and all(isinstance(v, numbers.Real | np.bool_) for v in array.flat):
        array = array.astype("float64")
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be real numbers, as an array or a data frame. Received "
            f"{type(x).__name__} of {array.dtype}, beginning "
            f"{reprlib.repr(array.ravel()[:3].tolist())}. Encode text as integer codes."
        )
    return array


def as_numbers(name: str, x: Any) -> Any:
    """As `real_array`, for an argument whose values must be finite."""
    array = real_array(f"`{name}`", x)
    if array.size:
        check_finite(f"values of `{name}`", np.atleast_1d(array))
    return array
