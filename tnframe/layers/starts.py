"""Starting values for any graph, for features whose first component is 1 and the rest centred."""

import itertools
from collections.abc import Callable

import attrs
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.network.cuts import branches
from tnframe.core.network.graph import Network

# A long product of random matrices loses its rank, so a branch this large passes on unmixed.
_TRUNK_SHARE = 0.7


def identity_start(network: Network, rng: np.random.Generator) -> list[Array]:
    """A nearly constant function that keeps every direction open to gradients.

    Component 0 of each message towards the output is 1. The others pass on a sum of what arrives,
    so that on a chain the constant slices are identity matrices. In a tree each branch counts by
    its features, or else the deep ones would fade.
    """
    plain = attrs.evolve(network, degrees=None)
    below = branches(plain) if plain.is_tree else {}
    cores = {}
    for position, parent in network.bonds_to_output().items():
        indices, shape = network.nodes[position].indices, network.shape(position)
        others = [index for index in indices if index not in (parent, *network.outputs)]
        are_bonds = [index not in network.features for index in others]
        if parent is None:
            sizes = (network.sizes[index] for index in itertools.compress(others, are_bonds))
            cores[position] = rng.normal(0, 0.1 / max(sizes, default=1) ** 0.5, shape)
            continue
        cores[position] = rng.normal(0, 1e-3, shape)
        core = np.moveaxis(cores[position], indices.index(parent), 0)
        counts = np.array([len(below.get(index, ())) or 1 for index in others]) * are_bonds
        _pass_on(core, counts / max(1, counts.sum()), len(network.holders[parent]) - 1, rng)
    return [cores[position] for position in range(len(network.nodes))]


def _pass_on(core: Array, shares: Array, senders: int, rng: np.random.Generator) -> None:
    """Fills in the constant and linear terms of a core whose first axis leads to the output.

    Args:
        shares: For each other axis, its part of the variance passed on. 0 for a feature.
    """
    origin = (0,) * len(shares)
    # Messages on a hyper-index are multiplied entry by entry, so each entry has to be near 1.
    core[:, *origin] = 1 if senders > 1 else np.eye(1, len(core))[0]
    spread = min(1, (16 / senders) ** 0.5)
    has_trunk = shares.max(initial=0) > _TRUNK_SHARE
    for axis, share in enumerate(shares):
        linear = core[1:, *origin[:axis], 1:, *origin[axis + 1 :]]
        if not share:
            linear += rng.normal(0, 0.1 if has_trunk else 0.5 * spread, linear.shape)
        elif share > _TRUNK_SHARE:
            linear[:] = share**0.5 * np.eye(*linear.shape)
        else:
            linear += rng.normal(0, (share / core.shape[axis + 1]) ** 0.5, linear.shape)


def stochastic_start(network: Network, rng: np.random.Generator) -> list[Array]:
    """Each core sums to 1 over its bond towards the output, with its slices for x shrunk.

    From I. Convy's thesis, section 3.3. A product of uniformly random stochastic tensors forgets
    all but its last few factors, so most of each core's weight goes to passing on how its bonds
    differ from an even spread. With two or more incoming bonds, some entries are then negative.
    """
    towards = network.bonds_to_output()
    depth: dict[int, int] = {}
    for position, parent in towards.items():
        nearer = network.holders[parent] if parent else []
        depth[position] = 1 + min((depth[node] for node in nearer if node in depth), default=0)
    mixing = 1 / max(depth.values())

    cores = {}
    features = set(network.features)
    for position, parent in towards.items():
        indices, shape = network.nodes[position].indices, network.shape(position)
        summed = indices.index(parent or network.outputs[0])
        core = rng.exponential(size=shape)
        core /= core.sum(axis=summed, keepdims=True)
        places = np.indices(shape, sparse=True)
        bonds = [a for a, index in enumerate(indices) if a != summed and index not in features]
        if parent:
            even = 1 / shape[summed]
            passed = sum((places[summed] == places[axis] % shape[summed]) - even for axis in bonds)
            core = mixing * core + (1 - mixing) * (even + passed)
        for axis in (axis for axis, index in enumerate(indices) if index in features):
            np.moveaxis(core, axis, 0)[1:] *= 1e-2
        cores[position] = core
    return [cores[position] for position in range(len(network.nodes))]


STARTS: dict[str, Callable[[Network, np.random.Generator], list[Array]]] = {
    "identity": identity_start,
    "stochastic": stochastic_start,
}
