import io

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tnframe
from tests.models import slope
from tests.tables import mixed_table
from tnframe.data.columns import Column
from tnframe.estimators import TNClassifier, TNRegressor, bases
from tnframe.estimators.goals import Goal
from tnframe.estimators.products import Products, Schedule, Weights

QUICK = {"members": 2, "epochs": 60, "random_state": 0}
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "Batches and held-out folds are random, so "
    "repeating a row equals weighing it only on average.",
}


@parametrize_with_checks(
    [TNClassifier(**QUICK), TNRegressor(**QUICK)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def regressor():
    frame, y = mixed_table()
    return TNRegressor(random_state=0).fit(frame, 1e6 + 1000 * y)


@pytest.fixture(scope="module")
def classifier():
    frame, y = mixed_table()
    return TNClassifier(**QUICK).fit(
        frame, pd.cut(y, [-9, 0.5, 2.5, 9], labels=["low", "mid", "top"])
    )


def odd_rows():
    frame, _ = mixed_table(6, 1)
    frame.loc[0, "size"], frame.loc[1, "size"], frame.loc[2, "town"] = 1e300, np.nan, "Lima"
    frame.loc[3, "day"], frame.loc[4, "code"] = pd.NaT, None
    return frame


def test_every_kind_of_column_is_learned(regressor):
    assert [column.kind for column in regressor.schema_.columns] == [
        *("number", "category", "category", "boolean", "date")
    ]
    frame, y = mixed_table(seed=1)
    assert regressor.score(frame, 1e6 + 1000 * y) > 0.97
    network = tnframe.sole_network(regressor.model_).network
    assert [network.sizes[index] for index in network.features][1:4] == [3, 3, 2]


def test_a_row_predicts_the_same_however_it_comes(regressor):
    frame = odd_rows()
    expected = regressor.predict(frame)
    assert np.abs(expected - 1e6).max() < 15_000
    alone = [regressor.predict(frame[k : k + 1])[0] for k in range(len(frame))]
    shouted = frame.rename(columns=str.upper).iloc[:, ::-1].assign(extra=1)
    shouted["TOWN"] = " " + shouted["TOWN"].str.upper()
    for found in (alone, *map(regressor.predict, (shouted, frame.astype(str), frame.to_numpy()))):
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    np.testing.assert_allclose(
        regressor.model_(regressor.encode(frame))[:, 0], expected, rtol=1e-12
    )
    with pytest.raises(ValueError, match="one column 'town'"):
        regressor.predict(frame.drop(columns="town"))
    with pytest.raises(ValueError, match="row 1 has 'big'"):
        regressor.predict(frame.assign(size="big"))


def test_an_unseen_level_is_the_mean_of_the_seen_ones(regressor):
    frame, _ = mixed_table()
    shares = frame["town"].value_counts(normalize=True)
    expected = sum(share * regressor.predict(frame.assign(town=t)) for t, share in shares.items())
    for value in ("Lima", None):
        np.testing.assert_allclose(regressor.predict(frame.assign(town=value)), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_analyses_add_up_to_the_real_score(name, request):
    model, frame = request.getfixturevalue(name), odd_rows()
    scores = getattr(model, "decision_function", model.predict)(frame).reshape(len(frame), -1)
    for against in ({}, {"background": frame[3:]}, {"baseline": frame.iloc[1]}):
        shares = tnframe.analyze("shapley", model=model, x=frame, **against)
        np.testing.assert_allclose(shares.base_values + shares.values.sum(1), scores, atol=1e-7)
    assert shares.feature_names == list(frame)
    assert shares.output_names == (["price"] if name == "regressor" else ["low", "mid", "top"])
    degrees = tnframe.analyze("interactions", model=model, x=frame, y=model.predict(frame))
    np.testing.assert_allclose(degrees.values.sum(1), scores, atol=1e-7)
    np.testing.assert_allclose(degrees.to_frame().iloc[-1, -1], 1)


def test_every_analysis_speaks_in_column_names(regressor):
    frame, _ = mixed_table()
    pairs = tnframe.analyze("coefficients", model=regressor, x=frame, top=1)
    assert pairs.features[1] == ("size", "member")
    assert tnframe.analyze("entanglement", model=regressor).names[0] == "after size"
    assert tnframe.analyze("mutual_information", model=regressor, x=frame).names == list(frame)
    assert len(tnframe.analyze("rank_bounds", model=regressor).values) == 4
    with pytest.raises(ValueError, match="after `fit`"):
        tnframe.analyze("entanglement", model=TNRegressor())


def test_joblib_and_the_keras_file_hold_everything(classifier, tmp_path):
    buffer, frame = io.BytesIO(), odd_rows()
    joblib.dump(classifier, buffer)
    buffer.seek(0)
    expected = classifier.decision_function(frame)
    np.testing.assert_array_equal(joblib.load(buffer).decision_function(frame), expected)
    tnframe.save_model(classifier.model_, tmp_path / "m.keras")
    model = tnframe.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(model(tnframe.schema_of(model).encode(frame)), expected, atol=1e-9)


def test_a_failed_fit_leaves_the_estimator_as_it_was(classifier):
    frame, before = odd_rows(), dict(vars(classifier))
    for x, y, message in [(frame, ["a"] * 6, "one class"), (frame[:5], [0, 1] * 3, "inconsistent")]:
        with pytest.raises(ValueError, match=message):
            classifier.fit(x, y)
    assert all(vars(classifier)[name] is value for name, value in before.items())


def test_grid_search_in_a_pipeline(rng):
    x = rng.normal(size=(200, 3))
    pipeline = make_pipeline(StandardScaler(), TNRegressor(**QUICK))
    search = GridSearchCV(pipeline, {"tnregressor__alpha": [1e5, 1]}, cv=2).fit(
        x, x[:, 0] * x[:, 1]
    )
    assert search.best_params_ == {"tnregressor__alpha": 1}


def test_several_targets_and_weights(rng):
    x = rng.normal(size=(600, 2))
    y = np.stack([x[:, 0] > 0, np.digitize(x[:, 1], [-0.5, 0.5])], axis=1)
    model = TNClassifier(**QUICK).fit(x, y)
    assert np.mean(model.predict(x) == y) > 0.95
    assert [own.shape for own in model.predict_proba(x)] == [(600, 2), (600, 3)]
    noise = rng.random(600) < 0.2
    for options, weights in [({"class_weight": "balanced"}, None), ({}, 1 + 3 * noise)]:
        weighed = TNClassifier(**QUICK, **options).fit(x, noise, weights)
        assert abs(weighed.predict_proba(x)[:, 1].mean() - 0.5) < 0.07


def test_rare_events_keep_their_probability_in_a_sorted_file(rng):
    x = rng.normal(size=(10_000, 4))
    chances = 1 / (1 + np.exp(5.6 - 1.5 * x[:, 0]))
    y = rng.random(len(x)) < chances
    order = np.argsort(y[:5000])
    found = TNClassifier(members=2, random_state=0).fit(x[order], y[order]).predict_proba(x[5000:])
    assert log_loss(y[5000:], found) < 1.05 * log_loss(y[5000:], chances[5000:])


def test_many_levels_unix_times_and_a_heavy_tail(rng):
    levels, seconds = rng.integers(2000, size=12_000), rng.integers(60, size=12_000)
    frame = pd.DataFrame({"shop": levels.astype(str), "time": 1.7e9 + seconds, "id": range(12_000)})
    y = np.exp(rng.normal(size=2000)[levels] + np.sin(seconds / 10))
    model = TNRegressor(members=1, random_state=0, kinds={"id": "category"})
    assert model.fit(frame[:10_000], y[:10_000]).score(frame[10_000:], y[10_000:]) > 0.75


def test_a_threshold_stays_sharp(rng):
    x = rng.normal(size=(4000, 4))
    y = 2.0 * (x[:, 0] > 0.3) + (x[:, 1] > -1) * (x[:, 2] > 0.5)
    assert TNRegressor(**QUICK).fit(x[:2000], y[:2000]).score(x[2000:], y[2000:]) > 0.99


def test_a_heavy_tail_spares_the_ordinary_rows(rng):
    x = rng.normal(size=(2000, 6))
    mean = np.exp(1.5 * x[:, 0] + x[:, 1])
    found = TNRegressor(random_state=0).fit(x, mean * rng.gamma(4, 1 / 4, len(x))).predict(x)
    assert np.median(np.abs(found - mean)) < 0.3
    assert abs(found.mean() / mean.mean() - 1) < 0.15


@pytest.mark.slow
def test_another_architecture(classifier):
    frame, y = mixed_table()
    model = clone(classifier).set_params(architecture="mps", members=None, bond_dim=4, epochs=150)
    assert model.fit(frame, y > 1.5).score(frame, y > 1.5) > 0.85
    assert tnframe.sole_network(model.model_).network.is_tree


@pytest.mark.parametrize(("class_counts", "tail"), [((), 0), ((), 5), ((2,), 0), ((3, 2), 0)])
def test_the_members_gradient_and_their_mean(class_counts, tail, rng):
    x, y = rng.normal(size=(40, 3)), rng.integers(2, size=(40, max(1, len(class_counts))))
    y = y + np.exp(tail * x[:, :1]) if tail else y
    parts = [bases.column_parts(Column("x", "number"), own, {0.1: 1}, y, rng) for own in x.T]
    cases, goal = bases.Cases(parts), Goal.of(y, rng.random(40) + 0.5, class_counts)
    products = Products(cases, goal, np.full(40, -1), Schedule(2, 3, 40, 1, 0.1, 0, True), rng)
    start = products.weights = Weights(*(rng.normal(size=w.shape) / 2 for w in products.weights))
    steps = [rng.normal(size=weight.shape) for weight in start]

    def loss(t):
        moved = Weights(*(weight + t * step for weight, step in zip(start, steps, strict=True)))
        return 2 * products._held_out_loss(moved, [np.arange(40)] * 2)

    found = sum(map(np.vdot, products._gradients(start, map), steps))
    np.testing.assert_allclose(found, slope(loss), rtol=1e-4)
    *factors, outer = products.cores()
    vectors = (bases.featurization(own).evaluate(v) for own, v in zip(parts, x.T, strict=True))
    joined = np.prod(list(map(np.matmul, vectors, factors)), axis=0) @ outer.T
    members = products._forward(start, products._matrices(start), cases(np.arange(40)))[0]
    np.testing.assert_allclose(joined, members.mean(axis=0).T, atol=1e-3)


def test_nullable_labels_and_numbers_as_names(rng):
    frame = pd.DataFrame(rng.normal(size=(100, 2)), columns=[2020, 2019])
    model = TNClassifier(**QUICK).fit(frame, (frame[2020] > 0).astype("boolean"))
    assert model.predict(frame[[2019, 2020]]).tolist() == model.predict(frame).tolist()
    assert model.classes_.dtype == bool
    with pytest.raises(ValueError, match="two or more"):
        model.fit(frame, frame[2020] > 0, groups=np.zeros(100))


@pytest.mark.tensorflow
def test_an_export_knows_each_spelling_of_training(tmp_path):
    import tensorflow as tf

    levels = ["m²", "İzmir", "ΔΣ", "a…", "3", "NA"]
    frame = pd.DataFrame({"k": levels * 10})
    model = TNRegressor(**QUICK).fit(frame, np.arange(60) % 6)
    tnframe.export(model, tmp_path / "served")
    served, rows = tf.saved_model.load(tmp_path / "served"), {"k": np.array([*levels, "3.0", "x"])}
    np.testing.assert_allclose(served.serve(rows)["prediction"], model.predict(pd.DataFrame(rows)))


def test_many_rows_are_compiled_and_give_the_same(regressor, monkeypatch):
    expected = regressor.predict(odd_rows())
    monkeypatch.setattr("tnframe.tabular._CELLS_WORTH_COMPILING", 0)
    monkeypatch.setattr("tnframe.tabular._BATCH", 4)
    np.testing.assert_allclose(regressor.predict(odd_rows()), expected, rtol=1e-12)
