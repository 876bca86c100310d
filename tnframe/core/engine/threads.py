"""Runs NumPy work on blocks of rows side by side."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import threadpoolctl


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def thread_pool(most: int) -> Iterator[Callable[..., Any]]:
    """A `map` on up to `most` of the threads that BLAS would take. Most work is not in BLAS."""
    threads = min(
        most, max((library.num_threads for library in _blas().lib_controllers), default=1)
    )
    if threads < 2:
        yield map
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield pool.map


def thread_map(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    with thread_pool(len(items)) as pool_map:
        yield from pool_map(function, items)
