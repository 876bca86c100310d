"""The exact chain of a sparse polynomial.

At each site, the terms form a bipartite graph between what has been read and what remains. A least
vertex cover of it gives the next bond, as in Ren, Li, Jiang and Shuai (2020).
"""

import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_memory


def term_mask(term: Iterable[Any], features: int) -> int:
    """A set of features as the bits of an integer."""
    sites: list[Any] = (
        list(term) if isinstance(term, Iterable) and not isinstance(term, str) else [None]
    )
    are_known = all(isinstance(s, numbers.Integral) and 0 <= int(s) < features for s in sites)
    if not are_known or len(set(sites)) < len(sites):
        raise ValueError(
            f"A term is a tuple of different features, each a number from 0 to {features - 1}, "
            f"such as (0,) or (0, 1). Received: {term!r}."
        )
    return sum(1 << int(site) for site in sites)


def polynomial_chain(terms: Mapping[Any, float], features: int) -> list[Array]:
    """Cores `(left, 2, right)` for the features [1, x]. The outer bonds have the size 1."""
    pending: dict[tuple[int, int], float] = {(0, 0): 0.0}
    for term, coefficient in terms.items():
        key = 0, term_mask(term, features)
        pending[key] = pending.get(key, 0) + float(coefficient)
    pending = {key: value for key, value in pending.items() if value} or {(0, 0): 0.0}
    cores, size, entries = [], 1, 0
    for site in range(features):
        edges = [(2 * state + (mask & 1), mask >> 1) for state, mask in pending]
        kept, summed = _least_cover(edges) if site < features - 1 else ([], [0])
        states = {("row", row): number for number, row in enumerate(kept)}
        states |= {("rest", rest): len(kept) + number for number, rest in enumerate(summed)}
        entries += 2 * size * len(states)
        check_memory(8 * entries, "This chain", "Number the features so that terms span less")
        core, following = np.zeros((2 * size, len(states))), {}
        for (row, rest), coefficient in zip(edges, pending.values(), strict=True):
            # A row in the cover passes on as it is. The others are summed for what they wait for.
            is_kept = ("row", row) in states
            state = states["row", row] if is_kept else states["rest", rest]
            core[row, state], following[state, rest] = (
                (1.0, coefficient) if is_kept else (coefficient, 1.0)
            )
        cores.append(core.reshape(size, 2, -1))
        pending, size = following, len(states)
    return cores


def largest_matching(edges: Sequence[tuple[int, int]]) -> tuple[list[int], list[int], Any, Array]:
    """The rows and columns of a bipartite graph, its matrix, and each row's partner or -1."""
    places: tuple[dict[int, int], ...] = ({}, {})
    tails, heads = (
        np.array([known.setdefault(edge[side], len(known)) for edge in edges], "int32")
        for side, known in enumerate(places)
    )
    matrix = scipy.sparse.csr_array((np.ones(len(edges), bool), (tails, heads)))
    partners = csgraph.maximum_bipartite_matching(matrix, "column")
    return list(places[0]), list(places[1]), matrix, partners


def _least_cover(edges: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """König's: rows that no alternating path from a free row reaches, and columns that one does."""
    rows, columns, matrix, partners = largest_matching(edges)
    reached = partners < 0
    while True:
        hit = matrix.T @ reached
        more = reached | hit[partners]
        if np.array_equal(more, reached):
            return [rows[k] for k in np.flatnonzero(~more)], [
                columns[k] for k in np.flatnonzero(hit)
            ]
        reached = more


def term_rank(masks: Iterable[int], inside: int) -> int:
    """The rank across a cut of a polynomial with these terms and generic coefficients."""
    *_, partners = largest_matching([(mask & inside, mask & ~inside) for mask in masks])
    return int(np.sum(partners >= 0))
