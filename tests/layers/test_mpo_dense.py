import keras
import numpy as np
import pytest

import tnframe
from tnframe.layers import MPODense


def dense_with(matrix, rng):
    dense = keras.layers.Dense(matrix.shape[1], "tanh", dtype="float64")
    dense.build((None, len(matrix)))
    dense.set_weights([matrix, rng.normal(size=matrix.shape[1])])
    return dense


@pytest.mark.parametrize(
    ("inputs", "units", "cores"), [(24, 12, 3), (13, 7, 2), (5, 1, 3), (6, 4, 1)]
)
def test_without_truncation_it_equals_the_dense_layer(inputs, units, cores, rng):
    dense = dense_with(rng.normal(size=(inputs, units)) / inputs, rng)
    layer, x = MPODense.from_dense(dense, cores=cores), rng.normal(size=(3, 2, inputs))
    np.testing.assert_allclose(layer(x), dense(x), atol=1e-6)
    np.testing.assert_allclose(layer.to_dense(), dense.get_weights()[0], atol=1e-12)


def test_a_sum_of_two_kronecker_products_needs_bonds_of_two(rng):
    terms = (
        np.kron(np.kron(*rng.normal(size=(2, 4, 3))), rng.normal(size=(4, 3))) for _ in range(2)
    )
    layer = MPODense.from_dense(dense_with(sum(terms), rng), tolerance=1e-9)
    assert list(layer.bond_dims.values()) == [2, 2]


@pytest.mark.parametrize("tolerance", [0.3, 0.6])
def test_the_tolerance_holds(tolerance, rng):
    matrix = rng.normal(size=(64, 64))
    layer = MPODense.from_dense(dense_with(matrix, rng), tolerance=tolerance)
    assert (
        tolerance / 2
        < np.linalg.norm(layer.to_dense() - matrix) / np.linalg.norm(matrix)
        <= tolerance
    )


def test_it_starts_like_glorot_with_far_fewer_weights():
    layer = MPODense(256, seed=0)
    layer.build((None, 784))
    assert layer.count_params() < 784 * 256 / 25
    assert layer.to_dense().var() == pytest.approx(2 / (784 + 256), rel=0.3)


def test_it_trains_and_saves(tmp_path, rng):
    model = keras.Sequential([keras.Input((27,)), MPODense(8, "relu", seed=0), MPODense(1, seed=5)])
    x = rng.normal(size=(256, 27))
    losses = tnframe.fit(
        model, x, np.abs(x[:, 0]), epochs=40, batch_size=32, learning_rate=0.02, verbose=0
    ).history["loss"]
    assert losses[-1] < losses[0] / 10
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(tnframe.load_model(tmp_path / "m.keras")(x), model(x))


def test_factors_must_cover_the_size():
    with pytest.raises(ValueError, match="`output_factors` must be at least 10"):
        MPODense(10, output_factors=[3, 3])
