"""What the checks share."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

import tnframe
from tnframe.core.engine.arrays import Array

REGISTRIES: tuple[Any, ...] = (
    tnframe.architectures,
    tnframe.featurizations,
    tnframe.optimizers,
    tnframe.analyses,
)


def require(condition: Any, rule: str) -> None:
    if not condition:
        raise AssertionError(rule)


def require_close(found: Any, expected: Any, rule: str, tolerance: float = 1e-4) -> None:
    scale = np.nanmax(np.abs(expected), initial=0)
    require(
        np.shape(found) == np.shape(expected),
        f"{rule} Shapes: {np.shape(found)}, {np.shape(expected)}.",
    )
    np.testing.assert_allclose(found, expected, tolerance, tolerance * scale, err_msg=rule)


def registry_of(plugin: Any) -> Any:
    for registry in REGISTRIES:
        if isinstance(plugin, getattr(tnframe, registry.kind.capitalize())):
            return registry
    raise TypeError(
        "A plugin is an instance of tnframe.Architecture, Featurization, Optimizer or Analysis. "
        f"Received: {plugin!r}. To check one by name, use its registry's `create`."
    )


@contextlib.contextmanager
def named(plugin: Any) -> Iterator[Any]:
    """The plugin's registry, in which it has a name for the time being."""
    registry = registry_of(plugin)
    try:
        registry.name_of(plugin)
    except tnframe.PluginError:
        registry.register("under-test", type(plugin))
    try:
        yield registry
    finally:
        registry.unregister("under-test")


def small_model(
    architecture: Any = "mps",
    featurization: Any = "affine",
    shape: tuple[int, ...] = (4,),
    units: int = 2,
) -> keras.Model:
    network = tnframe.layers.TensorNetwork(architecture, units, seed=0)
    return keras.Sequential([keras.Input(shape), tnframe.layers.Featurize(featurization), network])


def small_task(shape: tuple[int, ...] = (4,), rows: int = 64) -> tuple[Array, Array]:
    """Uniform rows, and two targets of unit variance: the first feature and the last."""
    x = np.random.default_rng(0).random((rows, *shape), dtype="float32")
    return x, (x.reshape(rows, -1)[:, [0, -1]] - 0.5) * 12**0.5


def squared_error(model: keras.Model, x: Array, y: Array) -> float:
    return float(np.mean((np.asarray(model(x)) - y) ** 2))


def require_reloads(model: keras.Model, x: Array) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tnframe.save_model(model, Path(folder, "model.keras"))
        loaded = tnframe.load_model(Path(folder, "model.keras"))
    require_close(loaded(x), model(x), "A saved model must give the same outputs when loaded.")
