"""Graded contraction, D-degree layers and the unconstrained baselines, against brute force."""

import itertools

import attrs
import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnframe
from tests.graphs import einsum, networks, random_arrays
from tests.models import check_against_oracle, scramble, sequential, toy_rows
from tnframe.core.engine.arrays import NUMPY
from tnframe.core.engine.decomposition import contract_by_degree
from tnframe.core.engine.kernels import run_forward, run_reverse
from tnframe.core.engine.lowering import lower
from tnframe.layers import Multilinear


def by_fourier(network, cores, parts):
    """Each degree `(units, degrees, rows)`, from values on the unit circle."""
    count = len(parts) + 1
    turns = np.exp(2j * np.pi * np.arange(count) / count)
    values = [einsum(network, [*cores, *(p[:, 0] + t * p[:, 1] for p in parts)]) for t in turns]
    return np.fft.fft(np.stack(values, axis=1), axis=1).real / count


def graded_data(network, seed=1):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(network.sizes[index], 2, 3)) for index in network.features]


@settings(max_examples=120)
@given(networks(most_nodes=10), st.integers(0, 9), st.booleans())
def test_graded_contraction_and_its_reverse_on_random_graphs(network, top, weave):
    top = min(top, len(network.features))
    cores, parts = random_arrays(network), graded_data(network)
    with_data = tnframe.attach_data(network, 3)
    expected = by_fourier(with_data, cores, parts)
    close = {"rtol": 1e-8, "atol": 1e-10 * np.abs(expected).max()}
    value, log_scale = contract_by_degree(
        tnframe.plan_contraction(with_data), cores + parts, top + 1
    )
    np.testing.assert_allclose(value * np.exp(log_scale), expected[:, : top + 1], **close)

    graded = tnframe.attach_data(attrs.evolve(network, degrees=[top]))
    program = lower(tnframe.plan_contraction(graded, not weave), weave)

    def stacked(arrays):
        def arranged(node, axes):
            wide = [new for axis in axes for new in ((1, 2) if axis else (0,))]
            return arrays[node].transpose(axes if node < len(cores) else wide)

        return [np.stack(list(map(arranged, s.nodes, s.axes)))[:, None] for s in program.inputs]

    value, exponent, trace = run_forward(NUMPY, program, stacked(cores + parts), record=True)
    np.testing.assert_allclose(np.ldexp(value, exponent)[0], expected[:, : top + 1], **close)
    weights = np.random.default_rng(2).normal(size=value.shape)
    found = run_reverse(NUMPY, program, trace, np.ldexp(weights, exponent))
    directions = random_arrays(network, 3) + graded_data(network, 4)

    def moved(step):
        arrays = [a + step * d for a, d in zip(cores + parts, directions, strict=True)]
        degrees = by_fourier(with_data, arrays[: len(cores)], arrays[len(cores) :])
        return np.sum(weights * degrees[:, : top + 1])

    slope = (moved(1e-5) - moved(-1e-5)) / 2e-5
    total = sum(map(np.vdot, found, stacked(directions)))
    assert total == pytest.approx(slope, 1e-5, 1e-7 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("architecture", "degrees"), [("mps", range(3)), ("tr", [1, 4]), ("ttn", [3]), ("mps", [0])]
)
def test_a_layer_equals_its_masked_tensor(architecture, degrees, rng):
    options = {"shape": (11,), "dtype": "float64", "bond_dim": 3}
    whole = scramble(sequential(architecture, **options))
    model = sequential(architecture, degrees=degrees, **options)
    model.layers[-1].set_cores(whole.layers[-1].get_cores())
    mask = np.isin(np.indices([2] * 11).sum(axis=0), degrees)
    expected = whole.layers[-1].to_dense() * mask
    np.testing.assert_allclose(model.layers[-1].to_dense(), expected, atol=1e-12)
    featurize = lambda x: np.stack([np.ones_like(x), x], axis=-1)  # noqa: E731
    check_against_oracle(model, rng.normal(size=(3, 11)), featurize, rng)


def test_a_model_of_low_degree_trains_and_saves(tmp_path):
    (x, y), model = toy_rows(), sequential("ttn", featurization="complement", degrees=range(3))
    history = tnframe.fit(model, x, y, epochs=20, batch_size=23, dropout=0.01, verbose=0).history
    assert history["accuracy"][-1] > 0.85
    model.save(tmp_path / "m.keras")
    loaded = tnframe.load_model(tmp_path / "m.keras")
    np.testing.assert_array_equal(loaded(x), model(x))
    with pytest.raises(ValueError, match="`degrees`"):
        tnframe.compress(loaded, max_bond=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"degrees": bad}, "set of integers") for bad in (3, [], [-1], [1.5], "12")),
        ({"degrees": [7]}, "there are 6"),
        ({"degrees": [1], "featurization": "trig"}, "no constant"),
        ({"degrees": [1], "architecture": "peps", "shape": (2, 3), "max_bond": 2}, "exact"),
    ],
)
def test_bad_degrees(options, message):
    with pytest.raises(ValueError, match=message):
        sequential(**options)


@pytest.mark.parametrize(("features", "degree"), [(6, 1), (6, 2), (6, 3), (6, 4), (1, 4), (3, 4)])
def test_the_baselines_span_exactly_the_products(features, degree, rng, tmp_path):
    model = keras.Sequential([keras.Input((features,)), Multilinear(300, degree)])
    model.set_weights([rng.normal(size=w.shape) for w in model.get_weights()])
    x = rng.normal(size=(200, features)).astype("float32")
    sets = [s for k in range(degree + 1) for s in itertools.combinations(range(features), k)]
    products, outputs = np.stack([x[:, s].prod(axis=1) for s in sets], axis=1), np.array(model(x))
    coefficients = np.linalg.lstsq(products.astype("float64"), outputs)[0]
    np.testing.assert_allclose(products @ coefficients, outputs, atol=1e-3)
    assert np.linalg.matrix_rank(coefficients, 1e-2) == len(sets) == model.count_params() / 300
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(tnframe.load_model(tmp_path / "m.keras")(x), outputs)
