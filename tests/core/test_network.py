import json

import attrs
import numpy as np
import pytest
from hypothesis import given

import tnframe
from tests.graphs import einsum, networks, random_arrays
from tnframe import Network, Node, placeholder
from tnframe.core.network.bridge import connect_nodes, read_wiring
from tnframe.core.network.rewrites import open_features


@given(networks())
def test_a_network_survives_tensornetwork_and_json(network):
    arrays = random_arrays(network)
    back = read_wiring(connect_nodes(network, arrays, "numpy", np.float64))
    back = Network.from_config(json.loads(json.dumps(attrs.asdict(back))))
    np.testing.assert_allclose(
        einsum(open_features(back), arrays), einsum(open_features(network), arrays), atol=1e-9
    )


@pytest.mark.parametrize(
    ("legs", "is_tree"),
    [(["a", "ab", "b"], True), (["ac", "ab", "bc"], False), (["a", "a", "a"], False)],
)
def test_is_tree(legs, is_tree):
    nodes = tuple(Node(str(k), own) for k, own in enumerate(legs))
    assert Network(nodes, dict.fromkeys("".join(legs), 2)).is_tree == is_tree


def test_an_unlisted_dangling_edge_is_refused():
    core = placeholder(2, 3, 4, name="lonely")
    with pytest.raises(ValueError, match="'lonely' has one that is not"):
        read_wiring(tnframe.Wiring([core], [core[0]], core[1]))


def test_ties_need_one_shape():
    with pytest.raises(ValueError, match="Tied nodes need one shape"):
        Network((Node("x", "ab", "t"), Node("y", "bc", "t")), {"a": 2, "b": 3, "c": 4})
