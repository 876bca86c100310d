import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tnframe
from tests.models import sequential, toy_rows


def learned(x, **options):
    return tnframe.architectures.create("learned", **options).adapt(x)


def markov_rows(tree, rows=3000):
    x = np.random.default_rng(0).normal(size=(rows, len(tree)))
    for parent, child in nx.bfs_edges(tree, 0):
        x[:, child] = 0.8 * x[:, parent] + 0.6 * x[:, child]
    return x


def halves(groups, count):
    return {frozenset(g if 0 in g else set(range(count)) - set(g)) for g in groups}


@settings(max_examples=15)
@given(
    st.integers(2, 14).flatmap(
        lambda n: st.lists(st.integers(0, n - 1), min_size=n - 2, max_size=n - 2)
    )
)
def test_a_planted_tree_is_recovered(code):
    tree = nx.from_prufer_sequence(code)
    found = learned(markov_rows(tree), bond_dim=8)
    assert set(map(frozenset, found.edges)) == set(map(frozenset, tree.edges))
    network = tnframe.wire(found, (len(tree),))
    parts = [nx.node_connected_component(nx.restricted_view(tree, [], [e]), 0) for e in tree.edges]
    assert halves(parts, len(tree)) <= halves(tnframe.branches(network).values(), len(tree))
    assert max(len(node.indices) for node in network.nodes) <= 5


def test_a_planted_chain_is_recovered(rng):
    path = nx.path_graph(rng.permutation(30).tolist())
    found = learned(markov_rows(path), kind="chain")
    assert set(map(frozenset, found.edges)) == set(map(frozenset, path.edges))


@pytest.fixture(scope="module")
def shuffled():
    order = np.random.default_rng(0).permutation(64)
    x = tnframe.GaussianField.markov("neighbour", -0.25, (8, 8)).sample(8000)
    return x.reshape(-1, 64)[:, order], order


def test_a_shuffled_image_gets_compact_branches(shuffled):
    x, order = shuffled
    found = learned(x)
    assert found.kind == "balanced"
    for quarter in order[list(found.order)].reshape(4, 16):
        assert np.std(np.divmod(quarter, 8), axis=1).max() < 1.7  # 2.3 at random, 1.1 at best


@pytest.mark.parametrize("kind", ["balanced", "chow-liu", "chain"])
def test_a_budget_is_kept_and_used(kind, shuffled):
    found = learned(shuffled[0], kind=kind, parameters=9000)
    network = tnframe.wire(found, (64,), 3)
    assert 7500 < network.parameter_count <= 9000
    assert len({network.sizes[bond] for bond in network.bonds}) > 2
    with pytest.raises(ValueError, match="`parameters` must be at least"):
        tnframe.wire(found, (64,), parameters=10)
    with pytest.raises(ValueError, match="the input's 9 sites"):
        tnframe.wire(found, (9,))


@pytest.mark.parametrize("kind", ["auto", "balanced", "chow-liu", "chain"])
@pytest.mark.parametrize("x", [np.ones((1, 1)), np.ones((5, 7)), np.eye(2)])
def test_poor_data_still_gives_a_tree(kind, x):
    assert tnframe.wire(learned(x, kind=kind, parameters=500), x.shape[1:]).is_tree


def test_fit_learns_the_graph_and_the_file_keeps_it(tmp_path):
    tree = nx.Graph([(0, 3), (3, 1), (3, 5), (5, 2), (2, 4)])
    x, model = markov_rows(tree), sequential("learned", units=1)
    history = tnframe.fit(model, x, x[:, 0] * x[:, 3], optimizer="sweep", epochs=3, verbose=0)
    assert history.history["loss"][-1] < 0.01
    model.save(tmp_path / "m.keras")
    layer, loaded = model.layers[-1], tnframe.load_model(tmp_path / "m.keras").layers[-1]
    assert set(map(frozenset, loaded.architecture.edges)) == set(map(frozenset, tree.edges))
    assert (loaded.architecture, loaded.network) == (layer.architecture, layer.network)


def test_a_failed_fit_leaves_the_graph_unlearned():
    model, (x, y) = sequential("learned"), toy_rows()
    layer = model.layers[-1]
    before = layer.network
    with pytest.raises(ValueError, match="an option for"):
        tnframe.fit(model, x, y, loss="mse", dropout=0.5)
    assert (layer.network, layer.architecture.needs_data, layer.is_untrained) == (
        before,
        True,
        True,
    )
    with pytest.warns(UserWarning, match="has not been learned"):
        model(x[:2], training=True)


@pytest.mark.parametrize("kind", ["balanced", "chow-liu"])
def test_a_checkpoint_brings_its_graph_to_a_new_model(kind, tmp_path):
    x = markov_rows(nx.star_graph(5))
    model, fresh = (sequential("learned", kind=kind) for _ in range(2))
    tnframe.calibrate(model, x)
    model.save_weights(tmp_path / "m.weights.h5")
    fresh.load_weights(tmp_path / "m.weights.h5")
    assert fresh.layers[-1].architecture == model.layers[-1].architecture
    np.testing.assert_array_equal(fresh.layers[-1].to_dense(), model.layers[-1].to_dense())
