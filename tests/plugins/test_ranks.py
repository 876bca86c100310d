"""Rank bounds, exact chains and entanglement, against dense tensors."""

import itertools
import math

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnframe
from tests.models import dense_tensor, scramble, sequential
from tnframe.layers import Featurize, TensorNetwork


def bounds(**arguments):
    return tnframe.analyze("rank_bounds", **arguments)


def singular_values(tensor, axes):
    matrix = np.moveaxis(tensor, axes, range(len(axes))).reshape(
        math.prod(tensor.shape[axis] for axis in axes), -1
    )
    values = np.linalg.svd(matrix, compute_uv=False)
    return values[values > 1e-10 * values[0]] / np.linalg.norm(values)


@pytest.mark.parametrize(
    ("features", "degree", "zeroed", "embedded"),
    [
        (8, 1, [2, 2, 2, 2], [1, 1, 1, 1]),
        (8, 2, [2, 4, 5, 6], [2, 3, 4, 5]),
        (8, 3, [2, 4, 8, 10], [2, 4, 6, 5]),
        (8, 4, [2, 4, 8, 16], [2, 4, 7, 11]),
        (12, 3, [2, 4, 8, 12, 14, 14], [2, 4, 7, 9, 8, 7]),
        (12, 4, [2, 4, 8, 16, 24, 29], [2, 4, 8, 11, 16, 22]),
    ],
)
def test_reference_profiles(features, degree, zeroed, embedded):
    for half, flag in ((zeroed, False), (embedded, True)):
        found = bounds(features=features, max_degree=degree, embedded=flag).values
        assert found.tolist() == half + half[-2::-1]


def test_784_features():
    assert bounds(features=784, max_degree=2).parameters == 81_550_080
    assert bounds(features=784, max_degree=3).values[38:41].tolist() == [782, 786, 786]
    assert bounds(features=784, max_degree=5).values[[111, 391]].tolist() == [232_458, 154_058]
    whole = bounds(features=784, max_degree=784)
    assert whole.values[391] == whole.to_frame()["rank"][392] == 2**392
    whole.plot()


@pytest.mark.parametrize(("embedded", "most"), [(False, 37), (True, 39)])
def test_the_degree_that_a_bond_holds(embedded, most):
    found = [
        bounds(features=m, bond_dim=20, embedded=embedded).max_degree for m in (most, most + 1)
    ]
    assert found == [2, 1]


@pytest.mark.parametrize(("name", "dim", "units"), [("mps", 2, 1), ("ttn", 3, 2), ("cayley", 2, 3)])
@pytest.mark.parametrize("degree", [0, 1, 2, 4])
def test_bounds_are_the_ranks_of_random_tensors(name, dim, units, degree, rng):
    network = tnframe.wire(name, (7,), units, dim)
    is_kept = (np.indices((dim,) * 7) > 0).sum(axis=0) <= degree
    tensor = rng.normal(size=(*is_kept.shape, units)) * is_kept[..., None]
    expected = [len(singular_values(tensor, sites)) for sites in tnframe.branches(network).values()]
    result = bounds(network=network, max_degree=degree)
    assert (result.values.tolist(), result.terms) == (expected, is_kept.sum())


def test_short_and_long_ranges():
    near = bounds(features=20, max_degree=2, max_distance=1)
    assert (near.values.max(), near.inter_partition.max(), near.terms) == (3, 3, 40)
    assert bounds(features=9, max_degree=2, min_distance=8).values.tolist() == [2, *[3] * 6, 2]
    every = bounds(features=9, max_degree=3, max_distance=8)
    assert every.values.tolist() == bounds(features=9, max_degree=3).values.tolist()
    assert bounds(features=9, max_degree=1, interactions=[(0, 8)]).values.max() == 3


@settings(max_examples=25)
@given(st.integers(1, 7), st.data())
def test_a_sparse_polynomial_has_an_exact_chain_of_its_rank(count, data):
    sets = data.draw(st.sets(st.frozensets(st.integers(0, count - 1)), min_size=1, max_size=25))
    values = np.random.default_rng(0).normal(size=len(sets))
    terms = dict(zip(map(tuple, sets), values, strict=True))
    tensor = np.zeros((2,) * count)
    for term, value in terms.items():
        tensor[tuple(int(site in term) for site in range(count))] = value
    layer = TensorNetwork.from_polynomial(terms, count, dtype="float64")
    np.testing.assert_allclose(dense_tensor(layer)[0], tensor, atol=1e-10)
    ranks = [len(singular_values(tensor, range(cut))) for cut in range(1, count)]
    result = bounds(features=count, interactions=terms)
    assert result.values.tolist() == list(layer.bond_dims.values()) == ranks
    assert all(result.values <= result.inter_partition)


def test_a_long_exact_chain_runs(rng):
    terms = {(): 2.0, **{(k, k + 1): (-1.0) ** k for k in range(299)}}
    model = keras.Sequential([Featurize(), TensorNetwork.from_polynomial(terms, 300)])
    x = rng.random((5, 300))
    expected = 2 + x[:, 1:] * x[:, :-1] @ (-1.0) ** np.arange(299)
    np.testing.assert_allclose(model(x)[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_degree": 2}, "Give `features`"),
        ({"features": 5}, "Give `max_degree`"),
        ({"features": 5, "max_degree": -1}, "at least 0"),
        ({"features": 5, "interactions": [(1, 5)]}, "from 0 to 4"),
        ({"features": 5, "interactions": [1]}, "tuple of different"),
        ({"features": 5, "interactions": [(1,)], "embedded": True}, "not `embedded`"),
        ({"features": 784, "max_degree": 5, "max_distance": 500}, "fewer terms"),
        ({"network": tnframe.wire("tr", (4,)), "max_degree": 1}, "plain tree"),
    ],
)
def test_bad_questions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bounds(**arguments)


def in_metric(layer, metric):
    """The dense tensor with its output last."""
    tensor = dense_tensor(layer)
    for moments in layer.moments:
        root = np.linalg.cholesky(moments) if metric == "data" else np.eye(len(moments))
        tensor = np.tensordot(tensor, root, (1, 0))
    return np.moveaxis(tensor, 0, -1)


@pytest.mark.parametrize("metric", ["data", "euclidean"])
@pytest.mark.parametrize("name", ["mps", "ttn", "stn"])
def test_a_trees_spectra_and_bounds(name, metric):
    model = scramble(sequential(name, (2, 4), 2, dtype="float64", bond_dim=5))
    layer = model.layers[-1]
    result, tensor = (
        tnframe.analyze("entanglement", model=model, metric=metric),
        in_metric(layer, metric),
    )
    expected = [
        singular_values(tensor, sites) for sites in tnframe.branches(layer.network).values()
    ]
    assert result.names == list(layer.bond_dims)
    assert result.ranks.tolist() == result.bounds == list(map(len, expected))
    np.testing.assert_allclose(result.values, [-(s**2) @ np.log(s**2) for s in expected], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("tr", {}),
        ("peps", {}),
        ("cp", {}),
        ("mera", {}),
        ("ttn", {"degrees": [0, 2]}),
        ("tr", {"tied": True}),
    ],
)
def test_cuts_of_any_network(name, options):
    model = scramble(sequential(name, (2, 3), 1, dtype="float64", bond_dim=2, **options))
    tensor, groups = in_metric(model.layers[-1], "data"), [[0], [1, 4], [5, 2, 0]]
    result = tnframe.analyze("entanglement", model=model, cuts=groups)
    usual = tnframe.analyze("entanglement", model=model)
    order = [tnframe.feature_names(model).index(name.split()[-1]) for name in usual.names]
    groups += [order[:count] for count in range(1, 6)]
    for group, found in zip(groups, result.singular_values + usual.singular_values, strict=True):
        np.testing.assert_allclose(found[found > 1e-10], singular_values(tensor, group), atol=1e-9)
    assert all(usual.ranks <= usual.bounds)


def test_the_cheapest_cut_of_a_tree_crosses_several_bonds():
    network = tnframe.wire("ttn", (64,), dim=9, bond_dim=3)
    cuts = (
        tnframe.cheapest_cut(network, network.features[:k], network.features[k:])
        for k in (32, 24, 22)
    )
    assert [cut.size for cut in cuts] == [3, 9, 27]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5), st.integers(1, 4)), max_size=5))
def test_the_cheapest_cut_equals_enumeration(extra):
    edges = [(k, k + 1, 3) for k in range(5)] + [(a, (a + b) % 6, size) for a, b, size in extra]
    network = tnframe.wire("graph", (6,), dim=3, edges=edges)
    sizes = (
        math.prod(size for a, b, size in edges if sides[a] != sides[b])
        * math.prod(3 for site in range(6) if sides[site] != site % 2)
        for sides in itertools.product((0, 1), repeat=6)
    )
    assert tnframe.cheapest_cut(network, network.features[::2], network.features[1::2]).size == min(
        sizes
    )


def test_wide_cuts_are_refused():
    with pytest.raises(ValueError, match="smaller bonds"):
        tnframe.analyze("entanglement", model=sequential("peps", (8, 8), 1, bond_dim=3))
