"""Starting values for any graph, for features whose first component is 1 and the rest centred."""

from collections.abc import Callable
import os
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.network.graph import Network

E = lambda k, v: float(os.environ.get(k, v))


def identity_start(network: Network, rng: np.random.Generator) -> list[Array]:
    """A nearly constant function that keeps every direction open to gradients.

    Component 0 of each message towards the output is 1. The others pass on a sum of what arrives,
    so that on a chain the constant slices are identity matrices.
    """
    cores = {}
    features = set(network.features)
    for position, parent in network.bonds_to_output().items():
        indices = network.nodes[position].indices
        shape = network.shape(position)
        if parent is None:
            bonds = [
                network.sizes[i] for i in indices if i not in features and i not in network.outputs
            ]
            cores[position] = rng.normal(0, E("OUT", 0.1) / max(bonds, default=1) ** 0.5, shape)
            continue
        core = rng.normal(0, E("NOISE", 1e-3), shape)
        if len(network.holders[parent]) > 2:
            carried = np.ones(network.sizes[parent])
        else:
            carried = np.eye(1, network.sizes[parent])[0]
        moved = np.moveaxis(core, indices.index(parent), 0)
        others = [index for index in indices if index != parent]
        origin = (0,) * len(others)
        moved[(slice(None), *origin)] = carried
        bonds = [index for index in others if index not in features]
        for axis, index in enumerate(others):
            line = moved[(slice(None), *origin[:axis], slice(None), *origin[axis + 1 :])]
            if index in features:
                line[1:, 1:] += rng.normal(
                    0, E("FEAT", 0.1) if len(bonds) == 1 else E("LEAF", 0.5), line[1:, 1:].shape
                )
            elif len(bonds) == 1:
                line[1:, 1:] = np.eye(*line[1:, 1:].shape)
            else:
                line[1:, 1:] += rng.normal(
                    0, E("MIX", 1) / (len(bonds) * line.shape[1]) ** 0.5, line[1:, 1:].shape
                )
        cores[position] = core
    return [cores[position] for position in range(len(network.nodes))]


def stochastic_start(network: Network, rng: np.random.Generator) -> list[Array]:
    """Each core sums to 1 over its bond towards the output, with its slices for x shrunk.

    From I. Convy's thesis, section 3.3.
    """
    cores = {}
    features = set(network.features)
    for position, parent in network.bonds_to_output().items():
        indices = network.nodes[position].indices
        core = rng.uniform(size=network.shape(position))
        core /= core.sum(axis=indices.index(parent or network.outputs[0]), keepdims=True)
        for axis in (axis for axis, index in enumerate(indices) if index in features):
            np.moveaxis(core, axis, 0)[1:] *= 1e-2
        cores[position] = core
    return [cores[position] for position in range(len(network.nodes))]


STARTS: dict[str, Callable[[Network, np.random.Generator], list[Array]]] = {
    "identity": identity_start,
    "stochastic": stochastic_start,
}
