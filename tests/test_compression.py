import keras
import numpy as np
import pytest

import tnframe
from tests.models import oracle, scramble, sequential, toy_rows
from tnframe.layers import Featurize, TensorNetwork

X = toy_rows()[0]


def affine(x):
    return np.stack([np.ones_like(x), x], axis=-1)


def in_metric(layer, x):
    """The dense tensor in a basis that is orthonormal on the rows."""
    tensor = layer.to_dense()
    for h in affine(x.astype("float64")).swapaxes(0, 1):
        tensor = np.tensordot(tensor, np.linalg.cholesky(h.T @ h / len(h)), (1, 0))
    return tensor


def random_model(architecture="mps", x=X, **options):
    model = scramble(sequential(architecture, dtype="float64", **{"bond_dim": 6} | options))
    tnframe.calibrate(model, x)
    return model


@pytest.mark.parametrize("architecture", ["mps", "ttn", "cayley"])
@pytest.mark.parametrize("metric", ["data", "euclidean"])
def test_the_tolerance_holds_and_the_model_is_untouched(architecture, metric):
    model = random_model(architecture)
    before = model.get_weights()
    small = tnframe.compress(model, tolerance=0.2, metric=metric)
    whole, part = (
        in_metric(m.layers[-1], X) if metric == "data" else m.layers[-1].to_dense()
        for m in (model, small)
    )
    error = np.linalg.norm(part - whole) / np.linalg.norm(whole)
    assert 0.05 < error <= 0.2
    assert small.compression.error == pytest.approx(error, 1e-5)
    assert small.compression.parameters == tuple(
        sum(w.shape[0] for w in m.trainable_weights) for m in (model, small)
    )
    np.testing.assert_equal(model.get_weights(), before)


def test_the_report_saving_and_further_training(tmp_path):
    model = random_model()
    small = tnframe.compress(model, max_bond=2, x=X)
    old, new = (oracle(m.layers[-1], affine(X)) for m in (model, small))
    report = small.compression
    assert report.output_change == pytest.approx(np.linalg.norm(new - old) / np.linalg.norm(old))
    assert report.changed_classes == np.mean(old.argmax(axis=1) != new.argmax(axis=1))
    small.save(tmp_path / "m.keras")
    loaded = tnframe.load_model(tmp_path / "m.keras")
    assert set(loaded.layers[-1].bond_dims.values()) == {2}
    losses = tnframe.fit(loaded, X, old, epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_no_bond_exceeds_what_its_sides_allow():
    small = tnframe.compress(random_model(bond_dim=30, output_site=0), max_bond=50)
    assert list(small.layers[-1].bond_dims.values()) == [6, 12, 8, 4, 2]


def test_the_features_units_do_not_matter():
    units = np.array([1e-4, 1, 255, 1e5, 2, 0.1])
    first, second = random_model(), random_model(x=X * units)
    cores = first.layers[-1].get_cores()
    for site, node in enumerate(first.layers[-1].network.nodes):
        np.moveaxis(cores[site], node.indices.index(f"feature {site}"), 0)[1] /= units[site]
    second.layers[-1].set_cores(cores)
    found = (tnframe.compress(m, tolerance=0.1).layers[-1] for m in (first, second))
    outputs = map(oracle, found, (affine(X), affine(X * units)))
    np.testing.assert_allclose(*outputs, atol=1e-6)


@pytest.mark.parametrize("case", ["repeated", "deficient", "zero"])
def test_degenerate_spectra(case):
    tensor = {
        "repeated": np.eye(8).reshape(1, *[2] * 6),
        "deficient": np.ones((1, *[2] * 6)),
        "zero": np.zeros((1, *[2] * 6)),
    }[case]
    layer = TensorNetwork.from_dense(tensor, dtype="float64")
    layer.set_tree(layer.to_tree(), dict.fromkeys(layer.bond_dims, 9))
    model = keras.Sequential([keras.Input((6, 2), dtype="float64"), layer])
    exact, cut = (
        tnframe.compress(model, tolerance=t, metric="euclidean").layers[-1] for t in (1e-9, 0.6)
    )
    np.testing.assert_allclose(exact.to_dense(), tensor, atol=1e-12)
    assert max(exact.bond_dims.values()) == (8 if case == "repeated" else 1)
    assert np.linalg.norm(cut.to_dense() - tensor) <= 0.6 * np.linalg.norm(tensor) + 1e-12


def test_a_feature_that_never_varied_keeps_its_effect():
    still = X * [1, 0, 1, 1, 1, 1]
    still[:, 4] = 0.5
    model = random_model(x=still)
    small = tnframe.compress(model, max_bond=12)
    np.testing.assert_allclose(*(m.layers[-1].to_dense() for m in (model, small)), atol=1e-6)


class Subclassed(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.featurize, self.network = Featurize(), TensorNetwork("mps", 2, bond_dim=8)

    def call(self, x):
        return self.network(self.featurize(x))


def functional():
    inputs = keras.Input((6,))
    hidden = keras.layers.Lambda(lambda x: 2 * x)(keras.layers.Dense(6)(inputs))
    return keras.Model(inputs, [sequential(name)(hidden) for name in ("mps", "ttn")])


@pytest.mark.parametrize("build", [Subclassed, functional])
def test_other_kinds_of_model(build):
    model = build()
    tnframe.calibrate(model, X)
    once = tnframe.compress(scramble(model), tolerance=0)
    twice = tnframe.compress(once, max_bond=99)
    assert not {id(w) for w in model.weights} & {id(w) for w in twice.weights}
    np.testing.assert_allclose(twice(X), model(X), 1e-3, 1e-4)


@pytest.mark.parametrize("architecture", ["mps", "ttn"])
def test_a_dense_layer_over_products_converts(architecture, rng):
    dense = keras.layers.Dense(3, bias_initializer="random_normal")
    products = np.einsum("bi,bj,bk,bl->bijkl", *affine(X[:, :4]).swapaxes(0, 1)).reshape(-1, 16)
    expected = dense(products)
    layer = TensorNetwork.from_dense(dense, architecture, shape=(2, 2))
    model = keras.Sequential([keras.Input((2, 2)), Featurize(), layer])
    np.testing.assert_allclose(model(X[:, :4].reshape(-1, 2, 2)), expected, atol=1e-5)
    assert set(TensorNetwork.from_dense(dense, architecture, max_bond=2).bond_dims.values()) == {2}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: tnframe.compress(sequential("tr"), max_bond=2), "plain tree"),
        (lambda: tnframe.compress(sequential()), "`max_bond`, `tolerance` or both"),
        (lambda: tnframe.compress(sequential(), max_bond=0), "at least 1"),
        (lambda: tnframe.compress(sequential(), tolerance=float("nan")), "below 1"),
        (lambda: tnframe.compress(sequential(), max_bond=1, metric="l2"), "`metric` must be"),
        (lambda: TensorNetwork.from_dense(np.ones((1, 2, 2, 2)), "tr"), "plain tree"),
        (
            lambda: TensorNetwork.from_dense(np.ones((1, 4, 2)), featurization="trig"),
            "of its shape",
        ),
        (lambda: TensorNetwork.from_dense(np.full((1, 2), np.nan)), "finite"),
    ],
)
def test_bad_requests(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_normalisation_in_front_and_a_timestamp_in_float32():
    normalise = keras.layers.Normalization()
    normalise.adapt(5 * X + 20)
    model = keras.Sequential([keras.Input((6,)), normalise, scramble(sequential())])
    small = tnframe.compress(model, max_bond=99)
    np.testing.assert_allclose(small(5 * X + 20), model(5 * X + 20), 1e-3, 1e-3)

    x = X * [1, 2e4, 1, 1, 1, 1] + [0, 1.6e9, 0, 0, 0, 0]
    model = sequential(units=1)
    tnframe.fit(model, x, X[:, 0] + X[:, 1] * X[:, 3], optimizer="sweep", verbose=0)
    assert tnframe.compress(model, tolerance=0.01, x=x).compression.output_change < 0.02
