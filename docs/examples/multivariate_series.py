"""Predicts the final state of a system that three signals drive. Each time step is one site."""

import keras
import numpy as np
from sklearn.metrics import r2_score

import tnframe

# Made-up data: a tank with an inflow, a valve that drains it, and a signal that does nothing.
signals = np.random.default_rng(0).random((5000, 40, 3))
level = np.zeros(len(signals))
for inflow, valve, _ in signals.transpose(1, 2, 0):
    level = level * (1 - 0.3 * valve) + 0.3 * inflow

model = keras.Sequential(
    [
        keras.Input((40, 3)),
        tnframe.layers.Featurize("affine", channel_axis=-1),
        # With the output at the last step, the bond carries the state forward in time.
        tnframe.layers.TensorNetwork("mps", units=1, bond_dim=4, output_site=-1, seed=0),
    ]
)
tnframe.fit(
    model, signals[:4000], level[:4000], loss="mse", epochs=40, learning_rate=0.01, verbose=2
)

score = r2_score(level[4000:], model.predict(signals[4000:], verbose=0))
print(f"Test R²: {score:.3f}")
