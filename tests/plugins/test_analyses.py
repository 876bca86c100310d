"""The analyses against enumeration, which uses nothing but the dense tensor."""

import itertools
import math

import keras
import numpy as np
import pandas as pd
import pytest

import tnframe
from tests.models import oracle, scramble, sequential
from tnframe.layers import Featurize, TensorNetwork

EXACT = ["mps", "tr", "ttn", "peps", "stn", "cayley", "mera", "cp", "tucker"]
X = np.random.default_rng(1).uniform(0, 1, (5, 2, 3))


def random_model(architecture="mps", featurization="affine", **options):
    options = {"dtype": "float64", "bond_dim": 2} | options
    return scramble(sequential(architecture, (2, 3), 2, featurization, **options))


def coalitions(model, vectors, origin):
    """The outputs for each set of features that take their own vector, by `[0 or 1] * sites`."""
    masks = np.array(list(itertools.product([False, True], repeat=len(origin))))
    outputs = oracle(model.layers[-1], np.where(masks[..., None], vectors, origin))
    return outputs.reshape(*[2] * len(origin), -1)


def terms_of(game):
    """Each set's own term, by Möbius inversion."""
    for axis in range(game.ndim - 1):
        game = np.diff(game, axis=axis, prepend=0)
    return game


def shapley_of(game):
    count = game.ndim - 1
    values = np.zeros((count, game.shape[-1]))
    for mask, site in itertools.product(np.ndindex(game.shape[:-1]), range(count)):
        if not mask[site]:
            joined = (*mask[:site], 1, *mask[site + 1 :])
            values[site] += (game[joined] - game[mask]) / count / math.comb(count - 1, sum(mask))
    return values


def features(name, x):
    return tnframe.featurizations.create(name).evaluate(np.reshape(x, (-1, 6)))


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


CASES = [
    *((name, "affine", None, {}) for name in EXACT),
    ("mps", "complement", 0.5, {}),
    ("ttn", "polynomial", None, {}),
    ("tr", "trig", X[0], {}),
    ("mps", "affine", None, {"tied": True}),
    ("ttn", "affine", None, {"degrees": [1, 3]}),
    ("tr", "polynomial", X[0], {"degrees": [0, 2]}),
]


@pytest.mark.parametrize(("architecture", "featurization", "baseline", "options"), CASES)
def test_degrees_and_shapley_values_equal_enumeration(
    architecture, featurization, baseline, options
):
    model = random_model(architecture, featurization, **options)
    origin = features(featurization, np.broadcast_to(0 if baseline is None else baseline, (2, 3)))[
        0
    ]
    games = [coalitions(model, vectors, origin) for vectors in features(featurization, X)]
    sizes = np.indices([2] * 6).sum(axis=0)
    expected = [[terms_of(game)[sizes == j].sum(axis=0) for j in range(7)] for game in games]
    inputs = {
        "model": model,
        "x": X,
        "baseline": None if featurization == "complement" else baseline,
    }
    found = tnframe.analyze("interactions", **inputs).values
    assert_close(found, expected)
    assert_close(found.sum(axis=1), oracle(model.layers[-1], features(featurization, X)))
    assert_close(tnframe.analyze("interactions", max_degree=2, **inputs).values, found[:, :3])
    assert_close(tnframe.analyze("shapley", **inputs).values, list(map(shapley_of, games)))


def test_a_correlated_background_and_an_independent_one(rng):
    model, vectors = random_model("tr", "polynomial"), features("polynomial", X)
    background = rng.random((4, 1, 1)) + 0.1 * rng.random((4, 2, 3))
    origins = features("polynomial", background)
    for independent, used in ((False, origins), (True, [origins.mean(axis=0)])):
        games = [
            np.mean([coalitions(model, v, origin) for origin in used], axis=0) for v in vectors
        ]
        result = tnframe.analyze(
            "shapley", model=model, x=X, background=background, independent=independent
        )
        assert_close(result.values, list(map(shapley_of, games)))
        assert_close(result.base_values, games[0][(0,) * 6])


def planted():
    """1 + 2a + 3ab + 6abc."""
    tensor = np.zeros((1, 2, 2, 2))
    tensor[0, [0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1]] = 1, 2, 3, 6
    return keras.Sequential([keras.Input((3,)), Featurize(), TensorNetwork.from_dense(tensor)])


def test_reference_values_and_pairs():
    x = pd.DataFrame([[1, 1, 1]], columns=["a", "b", "$c^"])
    result = tnframe.analyze("shapley", model=planted(), x=x, baseline=0, pairs=True)
    assert_close(result.values[0, :, 0], [5.5, 3.5, 2], 1e-5)
    pairs = [[1, 3, 1.5], [3, -1, 1.5], [1.5, 1.5, -1]]
    assert_close(result.interaction_values[0, :, :, 0], pairs, 1e-5)
    explanation = result.to_shap()
    assert explanation.feature_names == list(x)
    assert explanation[0].base_values + explanation[0].values.sum() == pytest.approx(12, 1e-5)
    assert list(result.to_frame().index) == list(x)
    assert result.plot()._repr_png_()


def test_coefficients_by_name_and_the_strongest_terms(rng):
    x = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    terms = [(), ("a",), ("b", 0), "abc", (2,)]
    result = tnframe.analyze("coefficients", model=planted(), x=x, terms=map(tuple, terms))
    assert_close(np.ravel(result.coefficients), [1, 2, 3, 6, 0], 1e-5)
    assert result.values[2, 0] == pytest.approx(3 * np.sqrt((x**2).mean()[:2].prod()), 1e-5)
    assert tnframe.analyze("coefficients", model=planted(), x=x, top=1).features == [
        ("a",),
        ("a", "b"),
    ]

    model = random_model("peps", "polynomial")
    found = tnframe.analyze("coefficients", model=model, x=X, terms=[("1,1", 0)]).coefficients[0]
    assert_close(found, model.layers[-1].to_dense()[:, 1:, 0, 0, 0, 1:, 0].swapaxes(1, 2))
    every = tnframe.analyze("coefficients", model=model, x=X, top=15).to_frame()
    for _, strengths in every.groupby("degree")["strength"]:
        assert strengths.is_monotonic_decreasing


def test_tiny_and_huge_degrees_of_784_features_keep_their_digits():
    model = sequential(shape=(784,), units=1, bond_dim=1)
    layer = model.layers[-1]
    layer.set_cores([np.reshape([1.0, 0.5], core.shape) for core in layer.get_cores()])
    x = np.array([[2.0**-9], [8.0]]) * np.ones(784)
    result = tnframe.analyze("interactions", model=model, x=x)
    logs = [math.log(math.comb(784, j)) + j * np.log(x[:, 0] / 2) for j in range(785)]
    np.testing.assert_allclose(result.log_magnitude[:, :, 0].T, logs, atol=1e-3)
    assert (result.sign == 1).all()


def test_large_jobs_are_compiled_and_still_add_up(rng):
    model, x = sequential("ttn", (8, 8), 10, bond_dim=12), rng.random((40, 8, 8))
    tnframe.fit(model, x, rng.integers(10, size=40), epochs=1, optimizer="sweep", verbose=0)
    result = tnframe.analyze("shapley", model=model, x=x, baseline=x.mean(axis=0))
    assert_close(result.base_values + result.values.sum(axis=1), model(x), 1e-4)
    alone = tnframe.analyze("shapley", model=model, x=x[:1], baseline=x.mean(axis=0))
    assert_close(result.values[:1], alone.values, 1e-4)
    assert result.to_shap().shape == (40, 64, 10)


def around(front=(), back=()):
    layers = [*front, Featurize(), TensorNetwork("mps", 2, bond_dim=2), *back]
    return scramble(keras.Sequential([keras.Input((2, 3)), *layers]))


def test_results_say_what_they_explain():
    model = around([keras.layers.Rescaling(2, -1)], [keras.layers.Rescaling([30, -2], [100, 7])])
    degrees, shares = (
        tnframe.analyze(name, model=model, x=X) for name in ("interactions", "shapley")
    )
    assert degrees.units == shares.units == "target units"
    assert_close(degrees.values.sum(axis=1), model(X), 1e-5)
    assert_close(shares.base_values + shares.values.sum(axis=1), model(X), 1e-5)
    assert "in front" not in shares.description
    assert "behind" not in shares.description

    mixed = around([keras.layers.Dense(2)], [keras.layers.Softmax()])
    shares = tnframe.analyze("shapley", model=mixed, x=X)
    assert (shares.units, shares.values.shape, shares.data) == ("raw scores", (5, 4, 2), None)
    assert "in front" in shares.description
    assert "behind" in shares.description


def test_scores_by_degree():
    model = random_model()
    outputs = oracle(model.layers[-1], features("affine", X))
    for y, measure in ((outputs, "r2"), (outputs.argmax(axis=1), "accuracy")):
        frame = tnframe.analyze("interactions", model=model, x=X, y=y).to_frame()
        assert frame[f"cumulative_{measure}"].iloc[-1] == pytest.approx(1)
        assert frame[f"individual_{measure}"].min() < 1


@pytest.mark.parametrize(
    ("name", "build", "inputs", "message"),
    [
        ("interactions", lambda: random_model("mps", "trig"), {}, "no constant.*`baseline`"),
        ("interactions", lambda: random_model("peps", max_bond=2), {}, "contracted exactly"),
        ("interactions", random_model, {"y": [0, 1, 2, 3, 4]}, "class numbers from 0 to 1"),
        ("interactions", random_model, {"x": X * np.nan}, "row 0 holds nan"),
        ("interactions", random_model, {"x": X[:0]}, "rows"),
        ("interactions", random_model, {"x": X[:, :1]}, "shape"),
        ("interactions", random_model, {"baseline": X}, "one row"),
        ("shapley", random_model, {"baseline": 0, "background": X}, "not both"),
        ("shapley", random_model, {"background": X[:, 0]}, "rows of the shape"),
        ("shapley", lambda: tnframe.models.LoTeNet((32, 32), 2), {}, "one TensorNetwork"),
        ("shapley", random_model, {"feature_names": "ab"}, "6 names"),
        ("coefficients", random_model, {"terms": [(0, 0)]}, "each feature once"),
        ("coefficients", random_model, {"terms": [0, 1]}, "a set of features"),
    ],
)
def test_bad_input(name, build, inputs, message):
    with pytest.raises(ValueError, match=message):
        tnframe.analyze(name, model=build(), **{"x": X} | inputs)


def test_operations_and_side_paths_are_noticed():
    inputs = keras.Input((4,))
    network = TensorNetwork("mps", 1, bond_dim=2)
    outputs = network(Featurize()(keras.ops.flip(inputs, 1))) + keras.layers.Dense(1)(inputs)
    result = tnframe.analyze("shapley", model=keras.Model(inputs, outputs), x=[[1, 2, 3, 4]])
    assert "in front" in result.description
    assert "behind" in result.description


def test_frames_go_by_their_names():
    x = pd.DataFrame({"a": [1.0, 2.0], "b": [True, False], "c": [3, 4]})
    baseline = pd.Series({"c": 0.5, "a": 0.1, "b": 0})
    found, expected = (
        tnframe.analyze("shapley", model=planted(), x=x, baseline=row).values
        for row in (baseline, [0.1, 0, 0.5])
    )
    assert_close(found, expected, 1e-5)


def test_a_category_that_does_not_matter_has_no_coefficient():
    layer = TensorNetwork.from_dense(np.full((1, 2, 2), 7.0), featurization="complement")
    model = keras.Sequential([keras.Input((2,)), Featurize("complement"), layer])
    result = tnframe.analyze("coefficients", model=model, x=[[0, 1]], terms=[(0,), (0, 1)])
    assert max(np.abs(c).max() for c in result.coefficients) < 1e-5
