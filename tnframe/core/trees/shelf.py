"""Arrays under a memory budget."""

import itertools
import tempfile
import threading
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from tnframe.core.engine.arrays import Array


class Shelf:
    """Keeps the newest groups of arrays in memory, and the others in a temporary folder."""

    def __init__(self, budget_bytes: float) -> None:
        self._room = budget_bytes
        self._held: dict[Hashable, Sequence[Array]] = {}
        self._filed: dict[Hashable, tuple[Path, int]] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._numbers = itertools.count()
        self._lock = threading.RLock()

    def __getitem__(self, key: Hashable) -> Sequence[Array]:
        with self._lock:
            if key in self._held:
                return self._held[key]
            path, count = self._filed[key]
        with path.open("rb") as file:
            return [np.load(file) for _ in range(count)]

    def __setitem__(self, key: Hashable, arrays: Sequence[Array]) -> None:
        with self._lock:
            self.discard(key)
            self._held[key] = arrays
            self._room -= sum(array.nbytes for array in arrays)
            while self._room < 0:
                self._file(next(iter(self._held)))

    def discard(self, key: Hashable) -> None:
        with self._lock:
            self._room += sum(array.nbytes for array in self._held.pop(key, ()))
            if key in self._filed:
                self._filed.pop(key)[0].unlink()

    def close(self) -> None:
        self._held.clear()
        if self._folder:
            self._folder.cleanup()

    def _file(self, key: Hashable) -> None:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="tnframe-")
        path, arrays = Path(self._folder.name, str(next(self._numbers))), self._held[key]
        try:
            with path.open("wb") as file:
                for array in arrays:
                    np.save(file, array)
        except OSError as error:
            raise OSError(
                f"Environments beyond the memory budget go to {path.parent}, and writing there "
                f"failed: {error}. Raise `memory_gb`, or set TMPDIR to a folder with more room."
            ) from error
        self.discard(key)
        self._filed[key] = path, len(arrays)
