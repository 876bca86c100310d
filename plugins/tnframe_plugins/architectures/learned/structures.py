"""Trees and orders of features, from the mutual information of each pair."""

import itertools
import math

import numpy as np
import scipy.cluster.hierarchy
import scipy.linalg
from scipy.sparse import csgraph

from tnframe import Array

_NEIGHBOURS = 6
_LEAST_INFORMATION, _LEAST_ENTROPY = 1e-7, 0.01
# The share of all information that may lie against a tree which counts as the data's own.
_MOST_EXCESS = 0.001


def spanning_tree(information: Array) -> Array:
    """Chow and Liu's tree, as pairs of features."""
    # Where nothing else decides, near features are joined, so that no constant one is a hub.
    places = np.arange(len(information))
    costs = information.max() + 1 - information + 1e-12 * np.abs(places - places[:, None])
    return np.transpose(csgraph.minimum_spanning_tree(np.triu(costs, 1)).nonzero())


def follows_tree(information: Array, edges: Array, rows: int) -> bool:
    """Whether most edges are beyond chance, and information only falls along the tree's paths."""
    joined = np.zeros_like(information)
    joined[*edges.T] = 1
    steps, before = csgraph.shortest_path(joined, directed=False, return_predecessors=True)
    nearer = np.take_along_axis(information, before.clip(0), axis=1)
    noise = 3 * np.sqrt(4 * information / rows) + 30 / rows
    excess = (information - nearer - noise).clip(0)[steps > 1].sum()
    is_real = np.sum((information > noise)[*edges.T]) > len(edges) / 2
    return bool(is_real and excess <= _MOST_EXCESS * information[steps > 0].sum())


def balanced_order(information: Array, edges: Array) -> list[int]:
    """Halves the features again and again, each time across their longest extent.

    Distances are those along the graph of nearest features. Unlike the information itself, they
    keep their meaning from afar.
    """
    entropies = information.diagonal() + _LEAST_ENTROPY
    shared = information.clip(_LEAST_INFORMATION) / np.sqrt(np.outer(entropies, entropies))
    np.fill_diagonal(shared, _LEAST_INFORMATION**2)
    is_near = np.zeros(shared.shape, bool)
    np.put_along_axis(is_near, np.argsort(-shared, 1, "stable")[:, :_NEIGHBOURS], True, axis=1)
    is_near[*edges.T] = True
    lengths = np.sqrt(-np.log(shared.clip(max=0.999))) * is_near
    squares = csgraph.shortest_path(lengths, directed=False) ** 2

    def arrange(members: Array) -> list[int]:
        if len(members) <= 2:
            return members.tolist()
        # Classical scaling, in which a feature that hardly varies hardly counts.
        weights = entropies[members] / entropies[members].sum()
        inner = squares[np.ix_(members, members)]
        inner = inner - (inner @ weights)[:, None]
        inner = (inner - weights @ inner) * np.sqrt(np.outer(weights, weights))
        _, axis = scipy.linalg.eigh(inner, subset_by_index=(0, 0))
        members = members[np.argsort(axis[:, 0] / np.sqrt(weights), kind="stable")]
        return arrange(members[: len(members) // 2]) + arrange(members[len(members) // 2 :])

    return arrange(np.arange(len(information)))


def chain(information: Array) -> Array:
    """Neighbours in the best order of an average-linkage clustering."""
    if len(information) < 2:
        return np.empty((0, 2), int)
    pairs = information[np.triu_indices(len(information), 1)] + _LEAST_INFORMATION
    distances = math.log(pairs.max()) - np.log(pairs)
    merges = scipy.cluster.hierarchy.linkage(distances.clip(0), "average", optimal_ordering=True)
    return np.array(list(itertools.pairwise(scipy.cluster.hierarchy.leaves_list(merges))))
