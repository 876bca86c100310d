"""Singular values across cuts of any network, from the triangular factor of each side."""

import itertools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

import tnframe
from tnframe import Array, Network, Node

_RANK = "rank so far"


def cut_spectra(
    network: Network,
    cores: Sequence[Array],
    frames: Sequence[Array],
    order: Sequence[int],
    places: Sequence[int],
    most_work: float,
) -> list[tuple[Array, int]]:
    """The singular values and the cheapest cut's size, after so many features of `order`.

    Args:
        frames: For each feature, the matrix whose columns are orthonormal features.
    """
    features = [network.features[site] for site in order]
    cuts = [
        tnframe.cheapest_cut(network, features[:count], features[count:])
        for count in range(1, len(order))
    ]
    # A factorisation costs the cube of its cut.
    if sum(cut.size**3 for cut in cuts) > most_work:
        raise ValueError(
            f"The cubes of the cuts' sizes must sum to at most {most_work:g}, and this network has "
            f"a cut of {max(cut.size for cut in cuts):,}. Use smaller bonds, or a tree."
        )
    tnframe.check_memory(8 * sum(cut.size**2 for cut in cuts), "These cuts", "Use smaller bonds")
    opened = {index: f"orthonormal {index}" for index in network.features}
    whole = attrs.evolve(
        network,
        nodes=(*network.nodes, *(Node(leg, (index, leg)) for index, leg in opened.items())),
        sizes={**network.sizes, **{leg: network.sizes[index] for index, leg in opened.items()}},
        features=opened.values(),
    )
    # The smallest inner sides of cheapest cuts are nested, as their features are.
    sides = [frozenset(), *(cut.nodes for cut in cuts), frozenset(range(len(cores)))]
    groups = [
        [*sorted(after - before), len(cores) + site]
        for site, (before, after) in zip(order, itertools.pairwise(sides), strict=True)
    ]
    arrays = [*cores, *frames]
    rights = list(_factors(whole, arrays, groups[min(places) :][::-1]))
    return [
        (np.linalg.svd(left @ rights[len(order) - 1 - count].T, compute_uv=False), cut.size)
        for count, cut, left in zip(
            itertools.count(1), cuts, _factors(whole, arrays, groups[: max(places)])
        )
        if count in places
    ]


def _factors(
    network: Network, arrays: Sequence[Array], groups: Sequence[Sequence[int]]
) -> Iterator[Array]:
    """After each group of nodes, R such that all so far is an isometry times R, up to scale."""
    factor: Array = np.ones((1, 1))
    dangling = {*network.features, *network.outputs}
    frontier: list[str] = []
    done: set[int] = set()
    for group in tnframe.track(groups, "Factorising"):
        done.update(group)
        nodes = [Node(_RANK, (_RANK, *frontier))]
        nodes += [attrs.evolve(network.nodes[node], tie=None) for node in group]
        touched = sorted({index for node in nodes for index in node.indices} - {_RANK})
        frontier = [index for index in touched if not done.issuperset(network.holders[index])]
        rows = [_RANK, *(index for index in touched if index in dangling - set(frontier))]
        sizes = {**network.sizes, _RANK: len(factor)}
        part = Network(tuple(nodes), sizes, outputs=(*rows, *frontier))
        plan = tnframe.plan_contraction(part)
        tnframe.check_memory(8 * plan.peak_entries, "This cut", "Use smaller bonds")
        value, _ = tnframe.contract(
            plan, [factor.reshape(part.shape(0)), *(arrays[n] for n in group)]
        )
        factor = np.linalg.qr(value.reshape(part.volume(rows), -1), mode="r")
        yield factor
