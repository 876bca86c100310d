"""No product may run in TF32 on a GPU. That shows without one."""

import keras
import numpy as np
import pytest

from tnframe.layers import Anomaly, Density, Featurize, MPODense, TensorNetwork, UniformNetwork

LAYERS = {
    "network": lambda: [Featurize(), TensorNetwork("mps", 3, bond_dim=8)],
    "density": lambda: [Density("mps", "born", featurization="hats", bond_dim=8)],
    "anomaly": lambda: [Anomaly()],
    "sequences": lambda: [Featurize(), UniformNetwork(3)],
    "dense": lambda: [MPODense(64)],
}


@pytest.mark.parametrize("name", LAYERS)
def test_products_are_in_full_precision(name):
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(True)
        keras.Sequential([keras.Input((16,)), *LAYERS[name]()])
        assert not tf.config.experimental.tensor_float_32_execution_enabled()
        return

    import jax

    model, x = keras.Sequential([keras.Input((16,)), *LAYERS[name]()]), np.ones((64, 16), "float32")
    others = [variable.value for variable in model.non_trainable_variables]
    slopes = jax.grad(lambda own: model.stateless_call(own, others, x, training=True)[0].sum())
    program = jax.jit(slopes).lower([variable.value for variable in model.trainable_variables])
    products = [line for line in program.as_text().splitlines() if "dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products)
