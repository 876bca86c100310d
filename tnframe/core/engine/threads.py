"""Runs NumPy work on blocks of rows side by side."""

import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import threadpoolctl


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def thread_map(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """As `map`, on the threads that BLAS would take, since most of the work is not in BLAS."""
    threads = min(
        len(items), max((library.num_threads for library in _blas().lib_controllers), default=1)
    )
    if threads < 2:
        yield from map(function, items)
        return
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items)
