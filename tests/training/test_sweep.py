import itertools
import tempfile

import keras
import numpy as np
import pytest

import tnframe
from tests.benchmarks.timing import friedman
from tests.models import scramble, sequential, toy_rows


def fit(model, x, y, **options):
    return tnframe.fit(model, x, y, **{"optimizer": "sweep", "verbose": 0} | options).history


def numpy_outputs(model, x):
    vectors = np.stack([np.ones_like(x), x], axis=-1).reshape(len(x), 1, -1, 2)
    value, log_scale = model.layers[-1].contract(vectors)
    return (value * np.exp(log_scale))[:, 0]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_quadratic_is_found_from_bond_one(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (1500, 8))
    pairs = (rng.normal() * x[:, i] * x[:, j] for i, j in itertools.combinations(range(8), 2))
    y = rng.normal() + x @ rng.normal(size=8) + sum(pairs)
    model = sequential(shape=(8,), units=1, bond_dim=1, dtype="float64", seed=seed)
    history = fit(model, x, y, tolerance=1e-7, ridge=1e-12, epochs=6)
    assert history["loss"][-1] < 1e-15
    assert np.mean((numpy_outputs(model, x)[:, 0] - y) ** 2) < 1e-15
    assert list(model.layers[-1].bond_dims.values()) == [2, 4, 5, 6, 5, 4, 2]


@pytest.mark.parametrize("loss", ["mse", "crossentropy"])
@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        *((name, {}) for name in ("mps", "ttn", "stn", "cayley", "tr")),
        *((name, {"max_bond": 64}) for name in ("mps", "ttn")),
    ],
)
def test_untruncated_sweeps_never_raise_the_objective(architecture, options, loss, rng):
    x, y = toy_rows(300)
    model = sequential(architecture, (2, 3), dtype="float64", bond_dim=3)
    steps = []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda _, logs: steps.append(logs["loss"])
    )
    run = {"loss": loss, "epochs": 3, "sample_weight": rng.random(300), **options}
    history = fit(model, x.reshape(-1, 2, 3), y, callbacks=[record], **run)
    assert np.diff(steps).max() < 1e-10
    assert history["loss"][-1] == pytest.approx(steps[-1])
    assert steps[-1] < steps[0]
    objective = fit(scramble(model), x.reshape(-1, 2, 3), y, ridge=1e-2, **run)["objective"]
    assert np.diff(objective).max() < 1e-10


@pytest.mark.parametrize("metric", ["data", "euclidean"])
@pytest.mark.parametrize("features", [3, 7])
def test_one_core_gets_the_dense_ridge_solution(features, metric, rng):
    x, y, weights = rng.normal(1, 2, (400, features)), rng.normal(size=(400, 2)), rng.random(400)
    model = sequential("ttn", (features,), 2, dtype="float64", children=features)
    run = {"ridge": 0.05, "metric": metric, "iterations": 999, "epochs": 2}
    fit(model, x, y, sample_weight=weights, **run)
    design, gram = np.ones((400, 1)), np.ones((1, 1))
    for column in x.T:
        h = np.stack([np.ones(400), column], axis=1)
        design = (design[:, :, None] * h[:, None]).reshape(400, -1)
        gram = np.kron(gram, h.T @ h / 400 if metric == "data" else np.eye(2))
    weighted = design.T * weights / y.size
    expected = np.linalg.solve(weighted @ design + 0.05 * gram, weighted @ y)
    found = model.layers[-1].to_dense().reshape(2, -1).T
    np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())


def test_the_memory_budget_changes_nothing_and_leaves_no_files(tmp_path, monkeypatch, rng):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    x = rng.random((20_000, 6), dtype="float32")
    found, files = [], []
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: files.append(len(list(tmp_path.glob("tnframe-*/*"))))
    )
    for budget in (2, 1e-4):
        model = sequential(units=1)
        fit(model, x, x.prod(axis=1), epochs=1, memory_gb=budget, callbacks=[watch])
        found.append(model.get_weights())
    np.testing.assert_equal(*found)
    assert files[0] == 0 < files[1]
    assert not list(tmp_path.glob("tnframe-*"))


def test_the_features_units_do_not_matter(rng):
    x, y = rng.random((300, 5)), rng.normal(size=300)
    units, outputs = np.array([1e-3, 1, 50, 1e4, 2]), []
    first = scramble(sequential(shape=(5,), units=1, dtype="float64"))
    second = sequential(shape=(5,), units=1, dtype="float64")
    second.layers[-1].set_tree(first.layers[-1].to_tree("euclidean"))
    cores = first.layers[-1].get_cores()
    for site, node in enumerate(first.layers[-1].network.nodes):
        np.moveaxis(cores[site], node.indices.index(f"feature {site}"), 0)[1] /= units[site]
    second.layers[-1].set_cores(cores)
    for model, rows in ((first, x), (second, x * units)):
        fit(model, rows, y, ridge=0.1, epochs=2)
        outputs.append(numpy_outputs(model, rows))
    np.testing.assert_allclose(*outputs, atol=1e-6)


def test_spare_room_is_not_spent_on_noise():
    (x, y), test = friedman(0, 4000), friedman(1, 4000)
    errors = []
    for denoise in (None, False):
        model = sequential(shape=(10,), units=1, featurization="polynomial", bond_dim=8)
        errors.append(fit(model, x, y, validation_data=test, denoise=denoise)["val_loss"][-1])
    assert errors[0] < 1.2 / 25 < errors[1]


def test_bonds_grow_under_a_moderate_tolerance(rng):
    x = rng.uniform(-1, 1, (2000, 6))
    model = sequential(units=1, bond_dim=1)
    assert fit(model, x, x[:, 0] * x[:, 5] + x[:, 1] * x[:, 2], tolerance=1e-3)["loss"][-1] < 1e-5
