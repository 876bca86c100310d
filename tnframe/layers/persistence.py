"""What tnframe's layers add to a saved file: a format version and a probe."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np

from tnframe.core.engine.arrays import Array

FORMAT_VERSION = 1


class FormatError(ValueError):
    """A file is in a format that this version cannot read."""


class SavedLayer(keras.layers.Layer):
    """A layer whose saved form carries a version, and a made-up input with its output.

    The probe is run again on loading, so that a plugin that has changed cannot silently change
    what a model computes.
    """

    def probe_input(self) -> Array:
        raise NotImplementedError

    def probe(self, inputs: Array) -> Array:
        """The layer's function on NumPy in float64, which needs no compilation."""
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "format_version": FORMAT_VERSION}

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        inputs = self.probe_input()
        store["probe_input"], store["probe_output"] = inputs, self.probe(inputs)

    def load_own_variables(self, store: Any) -> None:
        names = store.keys()
        before = self.get_weights()
        super().load_own_variables({n: store[n] for n in names if n.isdigit()})
        expected = np.asarray(store["probe_output"])
        found = self.probe(np.asarray(store["probe_input"]))
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-4, 1e-4, True):
            self.set_weights(before)
            raise ValueError(
                f"The layer {self.name!r} no longer computes what it did when it was saved. The "
                "file is damaged, is from another model, or needs the plugin versions in it."
            )


def current_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """A saved layer's configuration in today's format, without its version."""
    config = dict(config)
    version = config.pop("format_version", None)
    if version != FORMAT_VERSION:
        raise FormatError(
            f"This tnframe reads models of format {FORMAT_VERSION}, and the file has format "
            f"{version}. Update tnframe."
        )
    return config


def digest(arrays: Iterable[Array], dtype: str) -> bytes:
    """A fingerprint of the values that the arrays have in `dtype`."""
    fingerprint = hashlib.sha256()
    for array in arrays:
        fingerprint.update(np.ascontiguousarray(array, dtype).data)
    return fingerprint.digest()


def fingerprint(x: Array) -> str:
    """Lets a model recognise the rows that it was trained on."""
    return digest([x[:: max(1, len(x) // 1000)]], "float32").hex()
