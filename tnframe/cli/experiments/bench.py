"""Where an experiment finds its data, and keeps its models so that it can resume."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs
import keras
import numpy as np

import tnframe
from tnframe.cli.output import say
from tnframe.cli.progress import ShowProgress
from tnframe.core.engine.arrays import Array
from tnframe.core.files import replacing
from tnframe.data.arrays import idx_files
from tnframe.layers.persistence import digest
from tnframe.progress import progress_bar


@attrs.frozen
class Bench:
    """The options of `tnframe reproduce`."""

    paths: Sequence[Path]
    setup: str
    only: str
    epochs: int | None
    folder: Path

    def __attrs_post_init__(self) -> None:
        for path in (path for path in self.paths if not path.exists()):
            raise FileNotFoundError(f"{path} does not exist. Check --data.")

    def all_sets(self) -> list[Path]:
        """Each path, or the .npz files and IDX folders in it if it has any."""
        if not self.paths:
            raise ValueError("--data must be, or hold, images. Give it once for each set.")
        found = []
        for path in self.paths:
            inside = sorted(path.iterdir()) if path.is_dir() else []
            sets = [
                e for e in inside if e.suffix.lower() == ".npz" or (e.is_dir() and idx_files(e))
            ]
            found += sets or [path]
        return found

    def find(self, names: dict[str, str]) -> dict[str, Path]:
        """For each title, the data whose file name has its word. Earlier titles choose first."""
        found: dict[str, Path] = {}
        for path in self.paths:
            inside = sorted(path.iterdir()) if path.is_dir() else []
            for entry in (e for e in (*inside, path) if e.is_dir() or e.suffix.lower() == ".npz"):
                name = entry.name.lower()
                titles = [t for t, word in names.items() if re.search(f"(?<![a-z]){word}", name)]
                if titles and not any(entry in other.parents for other in found.values()):
                    found.setdefault(titles[0], entry)
        if not found:
            raise ValueError(
                "--data must be, or hold, an .npz file or a folder of IDX files whose name has "
                f"one of these words: {', '.join(names.values())}."
            )
        for title in names:
            say(f"{title}: {found.get(title, 'not in --data, and left out')}")
        return found

    def wants(self, name: str) -> bool:
        return self.only.lower() in name.lower()

    def trained(
        self, name: str, build: Callable[[], keras.Model], x: Array, y: Array, **options: Any
    ) -> keras.Model:
        """The model from an earlier run on the same rows and options, or else a new one."""
        epochs = options["epochs"] = min(options["epochs"], self.epochs or options["epochs"])
        numbers = [value for value in options.values() if isinstance(value, int | float)]
        path = self._path(name, epochs, [x, y, numbers], "keras")
        if path.exists():
            return tnframe.load_model(path)
        say(f"Training {name}")
        keras.utils.set_random_seed(0)
        model = build()
        with progress_bar() as bar:
            callbacks = [*options.pop("callbacks", ()), ShowProgress(bar, epochs)]
            tnframe.fit(model, x, y, callbacks=callbacks, verbose=0, seed=0, **options)
        tnframe.save_model(model, path)
        return model

    def remembered(self, name: str, x: Array, compute: Callable[[], Array]) -> Array:
        """The array from an earlier run on the same rows and options, or else a new one."""
        path = self._path(name, self.epochs or "all", [x], "npy")
        if not path.exists():
            say(f"Estimating {name}")
            found = compute()
            with replacing(path) as draft:
                np.save(draft, found)
        return np.load(path)

    def _path(self, name: str, epochs: Any, arrays: Sequence[Any], suffix: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        parts = (
            name.lower().replace(" ", "-"),
            self.setup,
            epochs,
            digest(arrays, "float32").hex()[:8],
        )
        return self.folder / f"{'-'.join(map(str, parts))}.{suffix}"

    def keep(self, figure: Any, name: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(path := self.folder / f"{name}-{self.setup}.png") as draft:
            figure.savefig(draft, dpi=110)
        say(f"Drew {path}")
