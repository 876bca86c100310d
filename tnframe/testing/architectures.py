"""Checks for architectures."""

import math

import numpy as np

import tnframe
from tnframe.core.registry.wiring import check_fit
from tnframe.testing.support import (
    named,
    require,
    require_close,
    require_reloads,
    small_model,
    small_task,
    squared_error,
)

type Shape = tuple[int, ...]


def check_wiring_fits(architecture: tnframe.Architecture, shape: Shape) -> None:
    """Features of different sizes show one that is wired to another's place."""
    count = math.prod(shape)
    for dims, units in [((2,) * count, 1), (tuple(range(2, count + 2)), 3)]:
        sites = tnframe.Sites(shape, dims, units)
        first, second = (tnframe.read_wiring(architecture.wire(sites)) for _ in range(2))
        check_fit(first, sites)
        require(
            first == second, "`wire` must give the same graph each time. Make its seed an option."
        )


def check_start_and_adapt(architecture: tnframe.Architecture, shape: Shape) -> None:
    network = tnframe.wire(architecture, shape, 2)
    first, second = (architecture.start(network, np.random.default_rng(0)) for _ in range(2))
    if first is not None and second is not None:
        shapes = [network.shape(position) for position in range(len(network.nodes))]
        require(
            list(map(np.shape, first)) == shapes,
            "`start` must give an array in the shape of each node.",
        )
        require(all(np.isfinite(core).all() for core in first), "`start` must give finite values.")
        require(all(map(np.array_equal, first, second)), "`start` must draw from its `rng` alone.")
    adapted = architecture.adapt(small_task(shape)[0])
    require(isinstance(adapted, tnframe.Architecture), "`adapt` must return an architecture.")
    tnframe.wire(adapted, shape, 2)


def check_layer_equals_dense_tensor(architecture: tnframe.Architecture, shape: Shape) -> None:
    model, rng = small_model(architecture, shape=shape), np.random.default_rng(0)
    layer, x = model.layers[-1], small_task(shape)[0]
    layer.set_cores([rng.normal(size=core.shape) for core in layer.get_cores()])
    network = layer.network
    label = {index: number for number, index in enumerate(network.sizes)}
    pairs = zip(layer.get_cores(), network.nodes, strict=True)
    operands = [item for core, node in pairs for item in (core, [label[i] for i in node.indices])]
    axes = [label[index] for index in (*network.outputs, *network.features)]
    expected = np.einsum(*operands, axes, optimize=("greedy", 10**8))[..., None]
    for column in x.reshape(len(x), -1).T[::-1]:
        expected = expected[..., 0, :] + column * expected[..., 1, :]
    # A truncated contraction owes the dense tensor only where it cut nothing.
    is_whole = tnframe.truncation_error(model, x) < 1e-6
    require_close(
        np.asarray(model(x))[is_whole], expected.T[is_whole], "The layer must equal its nodes."
    )
    with named(architecture):
        require_reloads(model, x)


def check_trains(architecture: tnframe.Architecture, shape: Shape) -> None:
    model, (x, y) = small_model(architecture, shape=shape), small_task(shape)
    tnframe.fit(model, x, y, loss="mse", epochs=10, batch_size=4, learning_rate=0.02, verbose=0)
    error = squared_error(model, x, y)
    require(
        error < 0.8,
        f"From its start it must learn two of its features. {error:.0%} of their variance is left.",
    )


CHECKS = (check_wiring_fits, check_start_and_adapt, check_layer_equals_dense_tensor, check_trains)
