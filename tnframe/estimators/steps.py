"""Finds thresholds at which the target jumps, which smooth features would blur."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from tnframe.core.engine.arrays import Array

_MOST_CELLS, _LEAVES, _FEWEST_ROWS = 600_000, 24, 10
# A jump counts if it is this many standard errors, and this much of the gap between its two sides.
_SURE, _SUDDEN = 4.0, 0.6


def find_steps(codes: Array, targets: Array, rng: np.random.Generator) -> list[dict[float, float]]:
    """For each column, thresholds and their shares of what a small decision tree gains from it."""
    rows = rng.permutation(len(codes))[: max(500, _MOST_CELLS // codes.shape[1])]
    codes, targets = codes[rows], targets[rows]
    # Trees work in float32, in which ranks are exact.
    order = np.sort(codes, axis=0)
    ranks = np.stack(list(map(np.searchsorted, order.T, codes.T)), axis=1).astype("float32")
    model = DecisionTreeRegressor(
        max_leaf_nodes=_LEAVES, min_samples_leaf=_FEWEST_ROWS, random_state=0
    )
    tree, paths = model.fit(ranks, targets).tree_, model.decision_path(ranks).tocsc()
    totals = np.zeros(codes.shape[1])
    steps: list[dict[float, float]] = [{} for _ in totals]
    for node in np.flatnonzero(tree.children_left >= 0):
        column = tree.feature[node]
        left, right = (
            paths[:, [child[node]]].indices for child in (tree.children_left, tree.children_right)
        )
        left, right = (own[np.argsort(ranks[own, column])] for own in (left, right))
        gap = targets[right].mean(axis=0) - targets[left].mean(axis=0)
        gain = gap @ gap * len(left) * len(right) / (len(left) + len(right))
        totals[column] += gain
        near = max(_FEWEST_ROWS, min(len(left), len(right)) // 6)
        below, above = targets[left[-near:]] @ gap, targets[right[:near]] @ gap
        jump, error = above.mean() - below.mean(), np.sqrt((above.var() + below.var()) / near)
        threshold = codes[left[-1], column] / 2 + codes[right[0], column] / 2
        if jump > max(_SURE * error, _SUDDEN * gap @ gap) and np.isfinite(threshold):
            steps[column][threshold] = steps[column].get(threshold, 0) + gain
    return [
        {at: gain / total for at, gain in own.items()}
        for own, total in zip(steps, totals, strict=True)
    ]
