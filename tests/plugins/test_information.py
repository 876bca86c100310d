"""Mutual information, against closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import tnframe
from tnframe import GaussianField

SIDES = [1, 2, 5, 10, 14, 20, 26]
EXACT = {
    ("neighbour", "weak"): [0.0322, 0.065357, 0.164218, 0.328972, 0.460775, 0.65848, 0.840497],
    ("neighbour", "strong"): [0.194285, 0.406197, 1.049899, 2.12273, 2.98084, 4.259368, 4.667978],
    ("uniform", "weak"): [0.009237, 0.035832, 0.186417, 0.483259, 0.660123, 0.76925, 0.503706],
    ("uniform", "strong"): [2.22604, 2.912884, 3.814295, 4.455244, 4.716074, 4.859696, 4.487838],
    ("permuted", "weak"): [0.00307, 0.015393, 0.093393, 0.353935, 0.566495, 0.758332, 0.375655],
    ("permuted", "strong"): [0.019409, 0.098905, 0.600238, 2.269465, 3.637932, 4.865972, 2.414696],
}
LAWS = {"neighbour": "boundary", "uniform": "neither", "permuted": "volume"}


def information(**arguments):
    return tnframe.analyze("mutual_information", **arguments)


@pytest.mark.parametrize("field", EXACT)
def test_exact_values_and_laws(field):
    result = information(covariance=GaussianField.markov(*field).covariance, sizes=SIDES)
    np.testing.assert_allclose(result.values, EXACT[field], atol=1e-5)
    assert result.law == LAWS[field[0]]


def test_the_smallest_bond():
    covariance = GaussianField.markov("neighbour", -0.26, (6, 6)).covariance
    result = information(covariance=covariance, sizes=4)
    assert result.smallest_bond() == np.ceil(np.exp(result.values[0])) > 3
    # A row-major chain crosses the patch's border twice in each of its rows.
    assert result.smallest_bond(tnframe.wire("mps", (6, 6))) == np.ceil(
        np.exp(result.values[0] / 8)
    )
    assert result.boundaries.tolist() == [16]
    assert result.law == "neither"


@pytest.mark.parametrize("estimator", ["density", "gaussian"])
def test_the_bias_of_few_rows_is_removed(estimator):
    field = GaussianField.markov("neighbour", "strong", (12, 12))
    exact = information(covariance=field.covariance, sizes=[4, 8]).values
    # The bias is 1.3 nats at the larger side.
    found = information(x=field.sample(2000), sizes=[4, 8], estimator=estimator)
    assert np.all(np.abs(found.values - exact) < 1.5 * found.errors)
    assert found.errors.max() < 0.12


def test_monotone_maps_constants_and_channels_change_nothing():
    x = GaussianField.markov("neighbour", "strong", (6, 6)).sample(3000).astype(float)
    expected = information(x=x, sizes=3).values
    coloured = np.stack([np.exp(3 * x), np.ones_like(x)], axis=-1)
    np.testing.assert_allclose(information(x=coloured, sizes=3).values, expected, atol=1e-4)


def test_independent_pixels_give_nothing(rng):
    result = information(x=rng.poisson(0.5, (4000, 8, 8)))
    assert np.all(result.values <= result.errors)
    assert (result.law, result.smallest_bond()) == ("neither", 1)


def test_large_values_do_not_saturate(rng):
    x, noise = rng.normal(size=(2, 5000, 10))
    found = information(x=np.hstack([x, x + 0.1 * noise]), groups=[range(10), range(10, 20)])
    np.testing.assert_allclose(found.values, 5 * np.log(101), rtol=0.01)


def test_dependence_without_correlation(rng):
    a, b, c, *noise = rng.normal(size=(6, 8000))
    x = pd.DataFrame({"a": a, "A": a**2, "b": b, "B": b**2, "c": c, "C": c**2})
    x[["A", "B", "C"]] += 0.5 * np.transpose(noise)
    # The entropy of A by quadrature, less that of its noise.
    grid, points = np.linspace(-4, 30, 3401), np.linspace(-6, 6, 1201)
    density = np.exp(-2 * (grid[:, None] - points**2) ** 2 - points**2 / 2).sum(1) * 0.01 / np.pi
    each = -0.01 * density @ np.log(density) - np.log(2 * np.pi * np.e / 4) / 2
    across = information(x=x, groups=[["a", "B"], ["A", "b", "c", "C"]])
    np.testing.assert_allclose(across.values, 2 * each, rtol=0.12)
    within = information(x=x, groups=[["a", "A"], ["b", "B", "c", "C"]])
    assert within.values <= within.errors < 0.05
    assert information(x=x, groups=[["a"], ["A"]], estimator="gaussian").values < 0.01


@pytest.mark.parametrize("form", ["dv", "direct"])
def test_the_classifier_finds_small_values_and_misses_large_ones(form, rng):
    x, noise = rng.normal(size=(2, 4000, 4))
    x = np.hstack([x, x + [1, 0.003, 0.003, 0.003] * noise])
    options = {"x": x, "estimator": "logistic", "form": form, "patience": 2}
    if form == "dv":
        assert abs(information(groups=[[0], [4]], **options).values - np.log(2) / 2) < 0.08
    else:
        assert 3 < information(groups=[range(4), range(4, 8)], **options).values < 13


def test_pairs_of_a_mixed_table(rng):
    number = rng.normal(size=3000)
    frame = pd.DataFrame(
        {
            "number": number,
            "size": np.where(np.abs(number) > 1, "far", "near"),
            "sign": pd.Series(number > 0, dtype=object).mask(np.abs(number) < 0.2),
            "noise": rng.integers(5, size=3000),
            "same": 1,
        }
    )
    result = information(x=frame)
    expected = mutual_info_score(frame["size"], frame["sign"].fillna("").astype(str)) - 2 / 6000
    np.testing.assert_allclose(result.values[1, 2], expected)
    assert result.values[0, 1] > 0.5
    assert result.values[3:, :3].max() < 0.005
    assert result.to_frame().iloc[0].tolist()[0] == "sign"


def test_samples_stream_and_a_fit_recovers_the_field():
    field = GaussianField.markov("permuted", -0.2, (3, 4))
    x = np.concatenate(list(itertools.islice(field.batches(5000), 8)))
    np.testing.assert_allclose(x, field.sample(40_000), atol=1e-5)
    fitted = GaussianField.fit(x + 3)
    np.testing.assert_allclose(fitted.covariance, field.covariance, atol=0.04)
    np.testing.assert_allclose(fitted.sample(5000).mean(), 3, atol=0.05)
    with pytest.raises(ValueError, match="nearer to 0"):
        GaussianField.markov("uniform", -0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give rows"),
        ({"x": np.eye(25).reshape(25, 5, 5)}, "more rows than"),
        ({"x": np.full((9, 3, 3), np.nan)}, "finite"),
        ({"x": np.ones((9, 3, 3)), "sizes": [3]}, "from 1 to 2"),
        ({"x": np.ones((9, 3)), "groups": [[0], [0, 1]]}, "none in both"),
        ({"x": np.ones((9, 3, 3)), "ridge": 1}, "estimator='gaussian'"),
        ({"covariance": np.ones((9, 9))}, "Give a `ridge`"),
        ({"covariance": np.tri(9)}, "symmetric"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        information(**arguments)


def test_codes_are_counted(rng):
    codes = rng.integers(32, size=5000)
    frame = pd.DataFrame(
        {"code": codes, "name": rng.permutation(32)[codes].astype(str), "hole": np.nan}
    )
    found = information(x=frame, groups=[["code"], ["name"]])
    np.testing.assert_allclose(found.values, np.log(32), atol=0.01)
    assert information(x=frame[["code", "code"]], bins=4).values[0, 1] <= np.log(4)


def test_copied_channels_add_nothing():
    x = GaussianField.markov("neighbour", shape=(6, 6)).sample(3000)
    copied = np.stack([x] * 3, axis=-1)
    np.testing.assert_array_equal(information(x=copied).values, information(x=x).values)
    field = GaussianField.fit(copied)
    exact = information(covariance=field.covariance, shape=field.mean.shape)
    np.testing.assert_allclose(exact.values, information(x=x).values, atol=0.06)


def test_few_rows_of_objects_have_pairs(rng):
    z = rng.normal(size=30)
    assert information(x=np.array([z, 2 * z, ["a"] * 30], object).T).values[0, 1] > 0.9
