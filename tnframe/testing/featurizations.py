"""Checks for featurizations."""

import numpy as np

import tnframe
from tnframe.core.engine.arrays import NUMPY, Array
from tnframe.testing.support import named, require, require_close, require_reloads, small_model


def _sample(kind: tnframe.Featurization, shape: tuple[int, ...] = (64, 4)) -> Array:
    return np.random.default_rng(0).choice(kind.grid()[0], shape)


def check_maps_each_number_alone(kind: tnframe.Featurization) -> None:
    x = _sample(kind, (5, 3, 2))
    vectors = kind.evaluate(x)
    require(
        vectors.shape == (*x.shape, kind.dim), "`features` must add one last axis, of size `dim`."
    )
    alone = [kind.evaluate([value])[0] for value in x.flat]
    require_close(
        vectors.reshape(-1, kind.dim), alone, "A vector must depend on its own number alone.", 1e-9
    )


def check_domain(kind: tnframe.Featurization) -> None:
    (low, high), (points, weights) = kind.domain, kind.grid()
    require(
        ((low <= points) & (points <= high) & (weights > 0)).all(),
        "`grid` must lie in `domain`, with positive weights.",
    )
    points = np.append(points, [low, high])
    require(
        np.all(kind.accepts(NUMPY, points)), "`accepts` must hold on the domain and at its ends."
    )
    require(
        not np.any(kind.accepts(NUMPY, np.array([np.nan, np.inf]))),
        "`accepts` must refuse NaN and infinity.",
    )
    with np.errstate(all="ignore"):
        require(
            np.isfinite(kind.evaluate(points)).all(),
            "Features must be finite on the domain and at its ends.",
        )


def check_constant_and_gram(kind: tnframe.Featurization) -> None:
    points, weights = kind.grid()
    vectors = kind.evaluate(points)
    if kind.constant is not None:
        require(
            np.shape(kind.constant) == (kind.dim,), "`constant` must be a vector of size `dim`."
        )
        require_close(
            vectors @ kind.constant,
            np.ones(len(points)),
            "`constant` must give 1 for every x.",
            1e-9,
        )
    gram = np.einsum("n,ni,nj->ij", weights, vectors, vectors)
    require_close(kind.gram, gram, "`gram` must be the integral of h hᵀ over the domain.", 1e-3)


def check_tells_inputs_apart(kind: tnframe.Featurization) -> None:
    rank = np.linalg.matrix_rank(kind.evaluate(kind.grid()[0]))
    require(rank >= min(2, kind.dim), "The vectors must point in more than one direction.")


def check_adapt(kind: tnframe.Featurization) -> None:
    x = _sample(kind).ravel()
    adapted = kind.adapt(x)
    require(isinstance(adapted, tnframe.Featurization), "`adapt` must return a featurization.")
    require(
        np.all(adapted.accepts(NUMPY, x)), "After `adapt` it must accept the values that it saw."
    )


def check_layer_equals_numpy(kind: tnframe.Featurization) -> None:
    model, x = small_model(featurization=kind), _sample(kind).astype("float32")
    rule = "`features` must compute the same with NumPy and Keras as `xp`."
    require_close(model.layers[0](x), kind.evaluate(x), rule)
    with named(kind):
        require_reloads(model, x)


CHECKS = (
    check_maps_each_number_alone,
    check_domain,
    check_constant_and_gram,
    check_tells_inputs_apart,
    check_adapt,
    check_layer_equals_numpy,
)
