"""The inner product in which features are orthonormal on the data."""

import itertools

import numpy as np

from tnframe.core.engine.arrays import Array

METRICS = ("data", "euclidean")
# What a feature that was always 0 counts for. Features are of order 1 on their domain.
_UNSEEN = 1e-8
_RESOLUTION = 1e-13
# A feature counts as having at least the variance of a normal one that spans as far.
_SPAN_VARIANCES = 32
# The logarithm of the squared norm that one row in a hundred may exceed.
_LOG_NORM = 16


def check_metric(metric: str) -> None:
    if metric not in METRICS:
        raise ValueError(f"`metric` must be one of {list(METRICS)}. Received: {metric!r}.")


def tempered(moments: Array, constants: Array, spans: Array, sample: Array) -> Array:
    """Moments with larger variances, so that no row has a huge norm. They too ignore units.

    In the plain metric a row's squared norm is a product over sites, which for correlated or rare
    features ranges over many orders of magnitude. Steps of one length then cannot suit all rows.

    Args:
        constants: For each site, a covector that is about constant on the data.
        spans: `(sites, d)`, the range of each component.
        sample: Vectors `(rows, sites, d)`.
    """
    means = np.einsum("sij,sj->si", moments, constants)
    weights = np.einsum("si,si->s", means, constants).clip(1e-300)[:, None, None]
    flat = means[:, :, None] * means[:, None, :] / weights
    # What is left of a vector without its constant part.
    rest = np.eye(len(means.T)) - means[:, :, None] * constants[:, None, :] / weights
    # A component that never varies cannot be learned, unless it is the constant itself.
    is_constant = np.eye(len(means.T), dtype=bool)[np.abs(constants * means).argmax(axis=1)]
    spans = np.where((spans > 0) | is_constant, spans, np.abs(means) + 1)
    spread = moments - flat + (rest * spans[:, None] ** 2 / _SPAN_VARIANCES) @ rest.swapaxes(1, 2)
    whiteners = np.linalg.inv(np.stack(list(map(frame_of, flat + spread)))) @ rest
    squares = np.sum((whiteners @ sample.transpose(1, 2, 0)) ** 2, axis=1)
    factors = (2 ** (step / 2) for step in itertools.count(2))
    fitting = (
        f for f in factors if np.quantile(np.log1p(squares / f).sum(axis=0), 0.99) <= _LOG_NORM
    )
    return flat + next(fitting) * spread


def frame_of(moments: Array) -> Array:
    """An invertible F with F Fᵀ = E[h hᵀ], so that F⁻¹h is the same in any units of h.

    A direction that the data never takes keeps the least weight that the moments can resolve.
    """
    scales = np.sqrt(np.where(moments.diagonal() > 0, moments.diagonal(), _UNSEEN))
    correlations = np.clip(moments / np.outer(scales, scales), -1, 1)
    np.fill_diagonal(correlations, 1)
    values, vectors = np.linalg.eigh(correlations)
    return scales[:, None] * np.linalg.cholesky((vectors * values.clip(_RESOLUTION)) @ vectors.T)
