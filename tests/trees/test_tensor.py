"""Canonical forms, truncation and environments on random trees, against dense tensors."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.graphs import einsum, networks, random_arrays
from tnframe import trees
from tnframe.core.network.rewrites import open_features
from tnframe.core.trees.metric import frame_of
from tnframe_plugins.optimizers.riemannian.tangents import Tangents, norm

TREES = networks(6, loops=False).filter(lambda n: n.volume(n.features) < 3000)


def dense(tree):
    return einsum(open_features(tree.network), tree.to_cores())


def random_tree(network, seed=0, moments=None):
    return trees.TreeTensor(network, random_arrays(network, seed), moments)


def random_moments(network, rng):
    samples = rng.normal(size=(len(network.features), 20, 4)) * rng.uniform(0.1, 10, 4)
    return samples.transpose(0, 2, 1) @ samples / 20


def product(first, second, network, moments):
    for axis, (index, matrix) in enumerate(zip(network.features, moments, strict=True), start=1):
        size = network.sizes[index]
        second = np.moveaxis(np.tensordot(second, matrix[:size, :size], (axis, 0)), -1, axis)
    return np.vdot(first, second)


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


@settings(max_examples=40)
@given(TREES)
def test_gauges_keep_the_tensor_and_give_norms_and_inner_products(network):
    moments = random_moments(network, np.random.default_rng(0))
    tree, other = (random_tree(network, seed, moments) for seed in (0, 1))
    whole = einsum(open_features(network), random_arrays(network))
    value, log_scale = tree.inner(other)
    assert value * math.exp(log_scale) == pytest.approx(
        product(whole, dense(other), network, moments)
    )
    assert math.exp(2 * tree.log_norm()) == pytest.approx(product(whole, whole, network, moments))

    tree.canonicalise()
    for node in tree.parents:
        rows = trees.unfold(tree.cores[node], 0)
        assert_close(rows @ rows.T, np.eye(len(rows)))
    for child in list(tree.children[tree.root])[:1]:
        assert tree.split(child, tree.merge(child)) == pytest.approx(0)
        tree.move_up(child)
        tree.move_down(child)
    assert_close(dense(tree), whole)


@settings(max_examples=60)
@given(TREES, st.sampled_from([0, 0.05, 0.3, 0.8]), st.sampled_from([None, 1, 2]))
def test_truncation_keeps_its_bounds(network, tolerance, max_bond):
    moments = random_moments(network, np.random.default_rng(0))
    tree = random_tree(network, 0, moments)
    whole = dense(tree)
    discarded = sum(tree.truncate(max_bond, tolerance).values())
    error = dense(tree) - whole
    share = product(error, error, network, moments) / product(whole, whole, network, moments)
    assert share == pytest.approx(discarded, rel=1e-6, abs=1e-20)
    assert max_bond or discarded <= tolerance**2
    for node, core in tree.cores.items():
        for index, size in zip(tree.legs[node], core.shape, strict=True):
            if index in network.bonds:
                assert size <= min(core.size // size, network.sizes[index], max_bond or size)


@settings(max_examples=30)
@given(TREES)
def test_spectra_are_the_dense_tensors_singular_values(network):
    tree = random_tree(network)
    whole, spectra = dense(tree), tree.spectra()
    below = {}
    for node in reversed(tree.order[1:]):
        below[node] = [1 + network.features.index(i) for i in tree.legs[node] if i in tree.frames]
        below[node] += [axis for child in tree.children[node] for axis in below[child]]
        moved = np.moveaxis(whole, below[node], range(len(below[node])))
        matrix = moved.reshape(math.prod(moved.shape[: len(below[node])]), -1)
        expected = np.linalg.svd(matrix / np.linalg.norm(whole), compute_uv=False)
        found = spectra[tree.legs[node][0]].values
        size = max(len(found), len(expected))
        assert_close(*(np.pad(v, (0, size - len(v))) for v in (found, expected)))


@settings(max_examples=30)
@given(TREES, st.sampled_from([0, 0.4]))
def test_a_dense_tensor_splits_into_any_tree(network, tolerance):
    indices = network.outputs + network.features
    tensor = np.random.default_rng(0).normal(size=[network.sizes[i] for i in indices])
    found = einsum(
        open_features(network), trees.split_dense(network, tensor, indices, None, tolerance)
    )
    assert np.linalg.norm(found - tensor) <= (tolerance + 1e-12) * np.linalg.norm(tensor)


def rows_for(tree, rows, seed=0):
    """Feature messages, and each row's outer product of the raw features."""
    rng = np.random.default_rng(seed)
    vectors = [rng.normal(size=(rows, len(frame))) for frame in tree.frames.values()]
    products = [functools.reduce(np.kron, row) for row in zip(*vectors, strict=True)]
    return trees.feature_messages(tree, vectors), np.array(products)


@settings(max_examples=25)
@given(TREES, st.booleans(), st.sampled_from([2.0, 1e-7]))
def test_local_maps_follow_the_centre(network, in_pairs, memory_gb):
    rng = np.random.default_rng(0)
    tree = random_tree(network, 0, random_moments(network, rng))
    tree.canonicalise()
    blocks, products = zip(*(rows_for(tree, rows, rows) for rows in (5, 3)), strict=True)

    def outputs():
        return dense(tree).reshape(network.sizes["output"], -1) @ np.vstack(products).T

    with trees.Environments(tree, blocks, memory_gb) as cache:
        for node in cache.walk() if in_pairs else cache.centres():
            local = trees.LocalMap(cache, *((tree.parents[node], node) if in_pairs else (node,)))
            core = rng.normal(size=local.value.shape)
            found = local.apply(core)
            cotangent = rng.normal(size=found.shape)
            assert np.vdot(local.transpose(cotangent), core) == pytest.approx(
                np.vdot(cotangent, found)
            )
            factors = local.gram_factors(cotangent**2)
            assert tuple(map(len, factors)) == core.shape
            if core.size < 50:
                units = np.eye(core.size).reshape(-1, *core.shape)
                trace = sum(np.sum((cotangent * local.apply(unit)) ** 2) for unit in units)
                assert math.prod(map(np.trace, factors)) == pytest.approx(trace)
            if in_pairs:
                tree.split(node, core)
                cache.enter(node)
            else:
                tree.set_centre(node, core)
            assert_close(found, outputs())
        assert_close(cache.outputs(), outputs())


@settings(max_examples=25)
@given(TREES)
def test_the_projection_is_the_dense_one_and_the_retraction_follows_it(network):
    tree = random_tree(network)
    tree.truncate()
    network, cores, whole = tree.network, tree.to_cores(), dense(tree)
    features, products = rows_for(tree, 7)
    cotangent = np.random.default_rng(0).normal(size=(7, len(whole)))
    jacobian = [
        einsum(
            open_features(network), [*cores[:k], unit.reshape(core.shape), *cores[k + 1 :]]
        ).ravel()
        for k, core in enumerate(cores)
        for unit in np.eye(core.size)
    ]
    jacobian = np.transpose(jacobian)
    expected = jacobian @ np.linalg.lstsq(jacobian, (cotangent.T @ products).ravel(), 1e-11)[0]

    gradients = trees.core_gradients(tree, trees.upward_pass(tree, features), cotangent)
    vector = Tangents(tree).project(gradients)
    assert norm(vector) == pytest.approx(np.linalg.norm(expected), 1e-5)
    errors = []
    for length in np.array([1e-5, 1e-6]) * np.linalg.norm(whole) / norm(vector):
        moved = tree.copy()
        Tangents(moved).retract({node: length * part for node, part in vector.items()})
        errors.append(np.linalg.norm((dense(moved) - whole).ravel() / length - expected))
        assert moved.bond_dims == tree.bond_dims
    assert errors[1] <= 0.15 * errors[0] + 1e-6 * norm(vector)
    assert errors[1] <= 1e-2 * norm(vector)


@pytest.mark.parametrize("moments", [np.zeros((2, 2)), np.ones((2, 2)), np.diag([1e-20, 1e20])])
def test_any_moments_have_an_invertible_frame(moments):
    frame = frame_of(moments)
    assert np.isfinite(np.linalg.inv(frame)).all()
    np.testing.assert_allclose(frame @ frame.T, moments, 1e-9, 1e-7)


@given(networks(4).filter(lambda network: not network.is_tree))
@settings(max_examples=3)
def test_a_loop_is_refused(network):
    with pytest.raises(ValueError, match="plain tree"):
        trees.TreeTensor(network, random_arrays(network))
