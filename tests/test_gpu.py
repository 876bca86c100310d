"""Float32 on the device that TNFRAME_TEST_DEVICE names, beside float64 on the CPU."""

import os

import keras
import networkx as nx
import numpy as np
import pytest

import tnframe
from tests.models import gradients
from tnframe.layers import Anomaly, Density, Featurize, TensorNetwork
from tnframe.layers.compilation import suits_xla

DEVICE = os.environ.get("TNFRAME_TEST_DEVICE")
pytestmark = pytest.mark.skipif(not DEVICE, reason="`tox -e gpu` runs these")
# The long ones are there for TF32, whose errors add up.
SHAPES = {"mps": (28, 28), "tr": (28, 28), "ttn": (28, 28), "stn": (8, 8)}


@pytest.fixture(scope="module", autouse=True)
def _is_present():
    """TensorFlow would take the CPU in its place without a word."""
    with keras.device(DEVICE):
        place = str((keras.ops.ones(2) * 2).device).lower().replace("cuda", "gpu")
    assert DEVICE.split(":")[0] in place


def compare(build, shape, rng):
    x, found = rng.random((32, *shape), "float32"), []
    with keras.device("cpu:0"):
        exact = keras.Sequential([keras.Input(shape, dtype="float64"), *build("float64")])
        tnframe.calibrate(exact, x)
        exact.set_weights([w * rng.normal(1, 0.01, w.shape) for w in exact.get_weights()])
    with keras.device(DEVICE):
        model = keras.Sequential([keras.Input(shape), *build("float32")])
        model.set_weights(exact.get_weights())
    weights = rng.normal(size=(32, exact.output_shape[-1]))
    for own, device, dtype in ((exact, "cpu:0", "float64"), (model, DEVICE, "float32")):
        with keras.device(device):
            _, slopes = gradients(own, x.astype(dtype), weights.astype(dtype))
            found.append([np.asarray(own(x)), np.concatenate(list(map(np.ravel, slopes)))])
    for expected, actual in zip(*found, strict=True):
        assert np.linalg.norm(actual - expected) < 1e-3 * np.linalg.norm(expected)
    # One XLA program has no way back to the host.
    assert suits_xla(model)
    with keras.device(DEVICE):
        model.compile("sgd", "mse", jit_compile=True)
        assert np.isfinite(model.train_on_batch(x, weights.astype("float32")))


# The graph of `learned` is a tree like the others.
@pytest.mark.parametrize("name", sorted({*tnframe.architectures.names()} - {"learned"}))
def test_an_architecture(name, rng):
    options = {"edges": nx.grid_2d_graph(3, 3)} if name == "graph" else {}

    def build(dtype):
        network = TensorNetwork(name, 3, bond_dim=3, seed=0, dtype=dtype, **options)
        return [Featurize(dtype=dtype), network]

    compare(build, SHAPES.get(name, (3, 3)), rng)


@pytest.mark.parametrize("kind", ["positive", "born", "purified", None])
def test_a_readout(kind, rng):
    def build(dtype):
        options = {"featurization": "hats", "bond_dim": 3, "seed": 0, "dtype": dtype}
        return [Density("mps", kind, **options) if kind else Anomaly(**options)]

    compare(build, (64,), rng)
