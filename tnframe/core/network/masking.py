"""A network that keeps only some degrees, written as a plain one."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from tnframe.core.network.graph import Network, Node


def spell_out_degrees(network: Network, projectors: Sequence[Any]) -> tuple[Network, list[Any]]:
    """Puts a chain that counts the degree between the features and the cores.

    Args:
        projectors: For each feature, the matrix that leaves a vector's part of degree 0.

    Returns:
        A network without `degrees` that has the same function, and the arrays of its new nodes.
    """
    if network.degrees is None:
        return network, []
    inner = {index: f"{index} by degree" for index in network.features}
    nodes = [attrs.evolve(n, indices=map(inner.get, n.indices, n.indices)) for n in network.nodes]
    sizes = {**network.sizes, **{name: network.sizes[index] for index, name in inner.items()}}
    arrays, last = [], len(inner) - 1
    for site, index in enumerate(network.features):
        size = sizes[index]
        before, after = (min(count, max(network.degrees)) + 1 for count in (site, site + 1))
        flat = np.asarray(projectors[site])[:size, :size]
        steps = np.stack([np.eye(before, after), np.eye(before, after, 1)])
        array = np.einsum("kab,kij->aijb", steps, np.stack([flat, np.eye(size) - flat]))
        indices = [f"count {site}", inner[index], index, f"count {site + 1}"]
        if site == last:
            array, indices = array @ np.isin(range(after), network.degrees), indices[:-1]
        if site == 0:
            array, indices = array[0], indices[1:]
        sizes |= dict(zip(indices, array.shape, strict=True))
        nodes.append(Node(f"counter {site}", indices))
        arrays.append(array)
    return attrs.evolve(network, nodes=tuple(nodes), sizes=sizes, degrees=None, groups=()), arrays
