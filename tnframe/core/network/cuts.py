"""Where a network can be cut in two, and how much can cross there."""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from tnframe.core.network.graph import Indices, Network

# Flows are integers, so logarithms are counted in these units.
_UNIT, _UNCUTTABLE = 1e-5, 2**29


class Cut(NamedTuple):
    """Indices whose removal parts a network.

    Attributes:
        size: The product of their sizes, which bounds the tensor's rank across the cut.
        nodes: The positions of the nodes on the inner side.
    """

    indices: Indices
    size: int
    nodes: frozenset[int]


def cheapest_cut(network: Network, inside: Iterable[str], outside: Iterable[str]) -> Cut:
    """The cut of least size between two sets of dangling indices, with the fewest nodes inside."""
    from scipy.sparse import csgraph

    entrances, arcs = _flow_graph(network)
    source = len(network.nodes) + 2 * len(entrances)
    ends = [(source, entrances[index], _UNCUTTABLE) for index in inside]
    ends += [(entrances[index] + 1, source + 1, _UNCUTTABLE) for index in outside]
    tails, heads, widths = np.concatenate([arcs, np.reshape(ends, (-1, 3))]).T.astype("int32")
    graph = scipy.sparse.csr_array((widths, (tails, heads)), (source + 2,) * 2)
    spare = (graph - csgraph.maximum_flow(graph, source, source + 1).flow) > 0
    reached = set(csgraph.breadth_first_order(spare, source, return_predecessors=False).tolist())
    indices = tuple(i for i, way in entrances.items() if way in reached and way + 1 not in reached)
    nodes = frozenset(reached.intersection(range(len(network.nodes))))
    return Cut(indices, network.volume(indices), nodes)


@functools.lru_cache(maxsize=2)
def _flow_graph(network: Network) -> tuple[dict[str, int], Any]:
    """An index is an arc between two vertices, so that cutting a hyper-index counts once."""
    entrances = {index: len(network.nodes) + 2 * k for k, index in enumerate(network.holders)}
    arcs = []
    for index, way in entrances.items():
        arcs.append((way, way + 1, round(math.log(network.sizes[index]) / _UNIT)))
        for node in network.holders[index]:
            arcs += [(node, way, _UNCUTTABLE), (way + 1, node, _UNCUTTABLE)]
    return entrances, np.array(arcs)


def branches(network: Network) -> dict[str, list[int]]:
    """For each bond of a tree, the numbers of the features on the side away from the output."""
    if not network.is_tree:
        raise ValueError(
            "Only in a plain tree does each bond part the features. Choose one, such as `ttn`."
        )
    below = {index: [number] for number, index in enumerate(network.features)}
    for node, upward in reversed(network.bonds_to_output().items()):
        lower = (below.get(index, []) for index in network.nodes[node].indices)
        below[upward or ""] = [number for numbers in lower for number in numbers]
    return {bond: below[bond] for bond in network.bonds}
