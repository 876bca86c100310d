"""Keeps a learned tree's cores small, and shares a budget among its bonds."""

import bisect
import math
from collections.abc import Sequence

import attrs
import numpy as np

import tnframe
from tnframe import Array
from tnframe_plugins.architectures.edge_list import EdgeList

# A core of up to this size, or of three bonds, is left whole.
_SMALL_CORE = 1024
_STEPS_TO_A_UNIT = 200


def _network(graph: EdgeList, dims: Sequence[int], units: int) -> tnframe.Network:
    """With bonds of 1, which are named by their number."""
    legs = {name: [f"feature {site}" for site in own] for name, own in graph.features.items()}
    legs[graph.output].append("output")
    for number, pair in enumerate(graph.bonds):
        for name in pair:
            legs[name].append(str(number))
    features = {f"feature {site}": dim for site, dim in enumerate(dims)}
    sizes = {**features, "output": units, **dict.fromkeys(map(str, range(len(graph.bonds))), 1)}
    nodes = tuple(map(tnframe.Node, legs, legs.values()))
    return tnframe.Network(nodes, sizes, features, ["output"])


def loads_of(graph: EdgeList, information: Array) -> Array:
    """For each bond, the summed information of the pairs of features that it parts."""
    below = np.zeros((len(graph.bonds), len(information)))
    for bond, sites in tnframe.branches(_network(graph, [1] * len(information), 1)).items():
        below[int(bond), sites] = 1
    return np.sum(below @ information * (1 - below), axis=1)


def with_small_cores(
    graph: EdgeList, loads: Sequence[float], dims: Sequence[int], bond: int
) -> tuple[EdgeList, list[float]]:
    """Gathers the lightest bonds of a crowded core in inner cores. Each edge still is a bond.

    The output goes where the most information meets.
    """
    cores, bonds, loads = dict(graph.features), list(map(list, graph.bonds)), list(loads)
    meeting: dict[str, list[int]] = {name: [] for name in cores}
    for number, name in ((number, name) for number, pair in enumerate(bonds) for name in pair):
        meeting[name].append(number)
    for (name, own), dim in zip(meeting.items(), dims, strict=True):
        while len(own) > 3 and dim * max(2, bond) ** len(own) > _SMALL_CORE:
            own.sort(key=loads.__getitem__)
            inner = f"{name}, part {len(own)}"
            cores[inner] = []
            for number in own[:2]:
                bonds[number][bonds[number].index(name)] = inner
            loads.append(loads[own[0]] + loads[own[1]])
            own[:2] = [len(bonds)]
            bonds.append([inner, name])
    output = max(meeting, key=lambda name: sum(loads[number] for number in meeting[name]))
    return EdgeList(cores, [(first, second) for first, second in bonds], output), loads


def share_out(
    graph: EdgeList, loads: Sequence[float], sites: tnframe.Sites, budget: int, largest: int
) -> list[int]:
    """Bonds that grow with the logarithm of their loads, as far as the budget allows."""
    network, limits = _network(graph, sites.dims, sites.units), np.ones(len(loads))
    whole = math.prod(sites.dims) * sites.units
    for bond, below in tnframe.branches(network).items():
        volume = math.prod(sites.dims[site] for site in below)
        limits[int(bond)] = min(largest, volume, whole // volume)
    weights = 1 + np.log1p(np.array(loads) / (np.median(loads or [1]) or 1))

    def sizes(step: int) -> list[int]:
        return np.minimum(1 + weights * step // _STEPS_TO_A_UNIT, limits).astype(int).tolist()

    def count(step: int) -> int:
        bonds = {str(number): size for number, size in enumerate(sizes(step))}
        return attrs.evolve(network, sizes={**network.sizes, **bonds}).parameter_count

    if count(0) > budget:
        raise ValueError(
            f"`parameters` must be at least {count(0):,}, for bonds of 1. Received: {budget}."
        )
    return sizes(bisect.bisect(range(_STEPS_TO_A_UNIT * largest), budget, key=count) - 1)
