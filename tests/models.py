"""Small models, and an oracle for them that uses tensornetwork alone."""

import keras
import numpy as np
import tensornetwork as tn

import tnframe
from tnframe.layers import Featurize, TensorNetwork

ARCHITECTURES = ["mps", "tr", "ttn"]
FEATURIZATIONS = ["affine", "binned", "categorical", "complement", "fourier", "polynomial", "trig"]


def sequential(
    architecture="mps", shape=(6,), units=3, featurization="affine", dtype="float32", **options
):
    options = {"bond_dim": 4, "seed": 0} | options
    return keras.Sequential(
        [
            keras.Input(shape, dtype=dtype),
            Featurize(featurization, dtype=dtype),
            TensorNetwork(architecture, units, dtype=dtype, **options),
        ]
    )


def scramble(model, seed=0):
    """Replaces the start, whose many zeros and ones would hide a wrong index."""
    rng = np.random.default_rng(seed)
    for layer in tnframe.network_layers(model):
        layer.set_cores([rng.normal(0, 0.5, core.shape) for core in layer.get_cores()])
    return model


def dense_tensor(layer):
    nodes = layer.to_nodes()
    edges = {edge.name: edge for edge in tn.get_all_dangling(nodes)}
    order = [edges["output"], *(edges[f"feature {k}"] for k in range(len(edges) - 1))]
    return tn.contractors.greedy(nodes, order).tensor


def oracle(layer, vectors):
    """The outputs for feature vectors `(rows, sites, d)`, from the dense tensor."""
    dense, outputs = dense_tensor(layer), []
    for row in vectors:
        tensor = dense
        for vector in row[::-1]:
            tensor = tensor @ vector[: tensor.shape[-1]]
        outputs.append(tensor)
    return np.array(outputs)


def gradients(model, x, weights):
    """The gradients of `sum(weights * model(x))` to `x` and to each trainable variable."""
    if keras.backend.backend() == "jax":
        import jax

        def total(x, variables):
            others = [variable.value for variable in model.non_trainable_variables]
            return (model.stateless_call(variables, others, x)[0] * weights).sum()

        to_x, found = jax.grad(total, (0, 1))(x, [v.value for v in model.trainable_variables])
        return np.asarray(to_x), list(map(np.asarray, found))

    import tensorflow as tf

    x = tf.constant(x)
    with tf.GradientTape() as tape:
        tape.watch(x)
        total = tf.reduce_sum(model(x) * weights)
    found = tape.gradient(total, [x, *model.trainable_variables], unconnected_gradients="zero")
    return found[0].numpy(), [array.numpy() for array in found[1:]]


def slope(function, step=1e-6):
    return (function(step) - function(-step)) / (2 * step)


def check_against_oracle(model, x, featurize, rng, smooth=True):
    """Compares outputs, and gradients along random directions, in float64."""
    layer = model.layers[-1]
    expected = oracle(layer, featurize(x))
    np.testing.assert_allclose(model(x), expected, rtol=1e-9, atol=1e-11 * np.abs(expected).max())

    weights = rng.normal(size=expected.shape)
    to_x, to_variables = gradients(model, x, weights)
    direction = rng.normal(size=x.shape) * smooth
    along_x = slope(lambda t: np.sum(weights * oracle(layer, featurize(x + t * direction))))
    np.testing.assert_allclose(
        np.sum(to_x * direction), along_x, rtol=1e-5, atol=1e-8 * np.abs(expected).max()
    )

    starts = [np.array(variable.numpy()) for variable in model.trainable_variables]
    directions = [rng.normal(size=start.shape) * start.std() for start in starts]

    def moved(t):
        for variable, start, step in zip(
            model.trainable_variables, starts, directions, strict=True
        ):
            variable.assign(start + t * step)
        return np.sum(weights * oracle(layer, featurize(x)))

    found = sum(map(np.vdot, to_variables, directions))
    np.testing.assert_allclose(found, slope(moved), rtol=1e-5)


def toy_rows(count=230, features=6, seed=0):
    """Rows with three classes, which a product of two features decides."""
    x = np.random.default_rng(seed).random((count, features), dtype="float32")
    return x, np.digitize(x[:, 0] * x[:, -1], [0.1, 0.3])
