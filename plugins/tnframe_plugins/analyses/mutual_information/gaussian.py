"""The closed form for jointly Gaussian features."""

import math
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

import tnframe
from tnframe import Array


class Estimate(NamedTuple):
    value: float
    variance: float = 0.0


def covariance_of(x: Array) -> Array:
    """In float64, without a copy of all rows. Refuses too few rows for it to be regular."""
    rows, count = x.shape
    if rows <= count + 1:
        raise ValueError(
            f"Information between groups needs more rows than the {count:,} features that vary. "
            f"Received {rows:,}. Give more rows or smaller images, or ask for `pairs=True`."
        )
    tnframe.check_memory(48 * count**2, f"The covariance of {count:,} features", "Use fewer")
    mean = x.mean(axis=0, dtype="float64")
    blocks = (block - mean for block in np.array_split(x, math.ceil(rows / 4096)))
    return sum(block.T @ block for block in blocks) / (rows - 1)


class Gaussian:
    """The information between some features and all the others.

    Args:
        rows: If the covariance is that of a sample, its size. The bias of that is removed.
    """

    def __init__(self, covariance: Array, rows: int | None = None) -> None:
        scales = np.sqrt(covariance.diagonal().clip(1e-300))
        self.correlation, self._rows = covariance / np.outer(scales, scales), rows
        try:
            factor = scipy.linalg.cho_factor(self.correlation)
        except np.linalg.LinAlgError:
            raise ValueError(
                "The covariance must be positive definite, and this one is singular or worse. "
                "Give a `ridge`, such as 1e-6 for values from 0 to 1."
            ) from None
        self._precision = scipy.linalg.cho_solve(factor, np.eye(len(scales)))

    def __call__(self, inside: Array) -> Estimate:
        block = np.ix_(inside, inside)
        root = np.linalg.cholesky(self.correlation[block])
        # Each is 1 / (1 - r²) for a canonical correlation r.
        gains = np.linalg.eigvalsh(root.T @ self._precision[block] @ root).clip(1)
        value = float(np.log(gains).sum() / 2)
        if self._rows is None:
            return Estimate(value)
        # E[ln det] of a Wishart matrix is a sum of these, one for each feature.
        terms = scipy.special.digamma((self._rows - 1 - np.arange(len(inside))) / 2)
        bias = (terms[: len(gains)].sum() - terms[-len(gains) :].sum()) / 2
        return Estimate(value - bias, float(np.sum(1 - 1 / gains)) / (self._rows - len(inside)))
