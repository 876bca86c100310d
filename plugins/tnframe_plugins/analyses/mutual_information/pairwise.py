"""Mutual information between every two columns, from counts."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

import tnframe
from tnframe import Array

# The time goes with the square of the number of bins in all columns together.
_USUAL_WIDTH, _MOST_BINS, _MOST_LEVELS, _ROWS_AT_ONCE = 4096, 16, 32, 2048


def usual_bins(rows: int, columns: int) -> int:
    """As many as leave 20 rows to a cell and take a few seconds."""
    return max(3, min(_MOST_BINS, math.isqrt(rows // 20), _USUAL_WIDTH // columns))


def pairwise_information(table: Any, bins: int | None = None) -> Array:
    """A symmetric matrix in nats, with each column's entropy on the diagonal.

    Numbers go into `bins` of equal counts. An empty cell is a value of its own. The mean of the
    error that few rows cause is removed, so values near 0 can be negative.
    """
    frame = pd.DataFrame(table).infer_objects()
    rows, count = frame.shape
    # A few different numbers may be codes, and keep a bin each if the rows allow.
    levels = min(_MOST_LEVELS, _USUAL_WIDTH // count, rows // 5)
    distinct = bins or min(levels, math.isqrt(rows // 2))
    bins = bins or usual_bins(rows, count)
    tnframe.check_memory(
        8 * (count * bins) ** 2, f"Counting pairs of {count:,} features", "Use fewer"
    )
    codes = np.stack(
        [
            _codes(column, bins, max(bins, distinct), max(bins, levels))
            for _, column in frame.items()
        ],
        axis=1,
    )
    widths = codes.max(axis=0) + 1
    starts = np.cumsum(widths) - widths
    counts = np.zeros((widths.sum(),) * 2, "float32" if rows < 2**24 else "float64")
    for start in tnframe.track(range(0, rows, _ROWS_AT_ONCE), "Counting pairs"):
        block = codes[start : start + _ROWS_AT_ONCE] + starts
        hot = np.zeros((len(block), len(counts)), "float32")
        np.put_along_axis(hot, block, 1, axis=1)
        counts += hot.T @ hot
    sums = (
        scipy.special.entr(band.astype(float) / rows).sum(0)
        for band in np.split(counts, starts[1:])
    )
    joint = np.stack([np.add.reduceat(own, starts) for own in sums])
    single = joint.diagonal()
    found = single + single[:, None] - joint - np.outer(widths - 1, widths - 1) / (2 * rows)
    np.fill_diagonal(found, single)
    return (found + found.T) / 2


def _codes(column: pd.Series, bins: int, distinct: int, levels: int) -> Array:
    is_ordered = column.dtype.kind in "iufmM"
    codes, _ = pd.factorize(column.to_numpy(), sort=is_ordered)
    counts = np.bincount(codes[codes >= 0])
    if len(counts) <= (distinct if is_ordered else levels):
        groups = np.arange(len(counts))
    elif is_ordered:
        groups = (2 * np.cumsum(counts) - counts) * bins // (2 * counts.sum())
    else:
        groups = np.argsort(np.argsort(-counts, kind="stable")).clip(max=levels - 1)
    used, groups = np.unique(groups, return_inverse=True)
    return np.append(groups, len(used)).astype("int32")[codes]
