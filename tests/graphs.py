"""Random networks for Hypothesis, and their values by one `einsum`."""

import numpy as np
import opt_einsum
from hypothesis import strategies as st

from tnframe import Network, Node


@st.composite
def networks(draw, most_nodes=7, loops=True):
    """Connected graphs with loops, double bonds, hyper-indices and uneven sizes."""
    count = draw(st.integers(1, most_nodes))
    node = st.integers(0, count - 1)
    # Mostly chains of equal bonds, since those are what become scans.
    groups = [{k, draw(st.just(k - 1) | st.integers(0, k - 1))} for k in range(1, count)]
    extra = draw(st.lists(st.sets(node, max_size=3), max_size=3 * loops))
    groups += [group for group in extra if len(group) > 1]
    size = st.just(draw(st.integers(2, 4))) if draw(st.booleans()) else st.integers(1, 4)
    holders = {f"bond {number}": group for number, group in enumerate(groups)}
    places = range(count) if draw(st.booleans()) else draw(st.lists(node, min_size=1, max_size=8))
    features = {f"feature {number}": {place} for number, place in enumerate(places)}
    holders |= features | {"output": {draw(node)}}
    legs = [[index for index, group in holders.items() if k in group] for k in range(count)]
    return Network(
        nodes=tuple(Node(f"core {k}", draw(st.permutations(own))) for k, own in enumerate(legs)),
        sizes={index: draw(size) for index in holders},
        features=features,
        outputs=["output"],
    )


def random_arrays(network, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=network.shape(position)) for position in range(len(network.nodes))]


def einsum(network, arrays):
    pairs = zip(arrays, network.nodes, strict=True)
    operands = [item for array, node in pairs for item in (array, list(node.indices))]
    return opt_einsum.contract(*operands, list(network.outputs))
