"""Many small mixture density networks, trained side by side as one Keras model."""

import keras
import numpy as np
from keras import ops

from tnframe import Array

_HIDDEN, _COMPONENTS = 16, 3
_BATCH, _ROUNDS, _STEPS, _RATE = 256, 8, 50, 0.03
_SCORED_AT_ONCE = 2000
_TRAINING_SHARE, _VALIDATION_SHARE = 0.6, 0.15


class Mixtures(keras.Model):
    """Maps `(networks, 1 + inputs, rows)` to each network's gain in log-likelihood on each row.

    The first entry of a case is the value to be modelled. The gain is over a standard normal.
    """

    def __init__(self, count: int, inputs: int, seed: int) -> None:
        super().__init__()
        self.count, rng = int(count), np.random.default_rng(seed)
        last = np.zeros((3, _COMPONENTS, 1))
        last[1, :, 0] = np.linspace(-0.5, 0.5, _COMPONENTS)
        # All start alike, so that two which get the same data end alike.
        starts = (
            rng.normal(0, 0.5, (_HIDDEN, inputs)),
            rng.normal(0, 0.5, (_HIDDEN, 1)),
            rng.normal(0, 0.01, (3 * _COMPONENTS, _HIDDEN)),
            last.reshape(-1, 1),
        )
        self._starts = tuple(np.repeat(start[None], count, axis=0) for start in starts)
        for start in self._starts:
            self.add_weight(start.shape, "zeros")
        self.built = True
        schedule = keras.optimizers.schedules.CosineDecay(_RATE, _ROUNDS * _STEPS)
        self.compile(keras.optimizers.Adam(schedule, beta_2=0.99, epsilon=1e-9), jit_compile=True)
        self.optimizer.build(self.trainable_variables)

    def call(self, cases: Array) -> Array:
        first, first_bias, second, second_bias = self.weights
        outputs = ops.matmul(second, ops.relu(ops.matmul(first, cases[:, 1:]) + first_bias))
        shares, means, widths = ops.split(outputs + second_bias, 3, axis=1)
        value, widths = cases[:, :1], ops.clip(widths, -6, 3)
        terms = shares - widths - ops.square((value - means) * ops.exp(-widths)) / 2
        gains = ops.logsumexp(terms, 1) - ops.logsumexp(shares, 1) + ops.square(value[:, 0]) / 2
        self.add_loss(-ops.mean(gains))
        return gains

    def held_out_gains(self, cases: Array) -> Array:
        """Trains afresh. Each network keeps its best round, or gains 0 if none beats a normal."""
        wanted, rows = len(cases), cases.shape[2]
        cases = cases[np.arange(self.count) % wanted]
        ends = (rows * np.cumsum([_TRAINING_SHARE, _VALIDATION_SHARE])).astype(int)
        training, validation, test = np.split(cases, ends, axis=2)
        self.set_weights(self._starts)
        self.optimizer.set_weights([np.zeros(v.shape) for v in self.optimizer.variables])
        best, kept, size = np.zeros(self.count), self._starts, min(_BATCH, ends[0])
        for step in range(_ROUNDS * _STEPS):
            start = step * size % (ends[0] - size + 1)
            self.train_on_batch(training[..., start : start + size])
            if (step + 1) % _STEPS == 0:
                gains = self._gains(validation).mean(axis=1)
                pairs = zip(self.get_weights(), kept, strict=True)
                kept = tuple(np.where((gains > best)[:, None, None], *pair) for pair in pairs)
                best = np.fmax(best, gains)
        self.set_weights(kept)
        return np.where(best[:, None] > 0, self._gains(test), 0)[:wanted]

    def _gains(self, cases: Array) -> Array:
        rows = cases.shape[2]
        # Batches of one size compile once.
        padded = np.pad(cases, [(0, 0), (0, 0), (0, -rows % _SCORED_AT_ONCE)])
        parts = np.split(padded, padded.shape[2] // _SCORED_AT_ONCE, axis=2)
        return np.concatenate(list(map(self.predict_on_batch, parts)), axis=1)[:, :rows]
