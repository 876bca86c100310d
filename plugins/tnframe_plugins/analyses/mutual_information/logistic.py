"""The estimator of I. Convy's thesis, section 6.3: a classifier of joint against mixed rows."""

import keras
import numpy as np
import scipy.special
from keras import ops

import tnframe
from tnframe import Array
from tnframe_plugins.analyses.mutual_information.gaussian import Estimate

_WIDTH, _BATCH, _MOST_EPOCHS, _HELD_OUT, _MIXINGS = 256, 64, 500, 7, 16


class _Classifier(keras.Model):
    """The log-odds that each row is real, and that it is with the inner features of another."""

    def __init__(self, inner: int, seed: int) -> None:
        super().__init__(name="classifier")
        self._inner = inner
        self._parts = [
            keras.layers.Dense(units, kernel_initializer=keras.initializers.GlorotUniform(seed + k))
            for k, units in enumerate([_WIDTH, _WIDTH, _WIDTH, 1])
        ]

    def call(self, x: Array) -> Array:
        inner, outer, hidden, last = self._parts
        # The first layer is linear, so its two parts can be mixed after it.
        own, others = inner(x[:, : self._inner]), outer(x[:, self._inner :])
        both = ops.concatenate([own + others, ops.roll(own, 1, axis=0) + others])
        return ops.transpose(ops.reshape(last(ops.relu(hidden(ops.relu(both)))), (2, -1)))


class Logistic:
    """Trains on five sevenths of the rows, stops by one seventh, and measures on the last."""

    def __init__(self, x: Array, seed: int, form: str, patience: int) -> None:
        if len(x) < 2 * _HELD_OUT:
            raise ValueError(f"`logistic` needs at least {2 * _HELD_OUT} rows. Received {len(x)}.")
        self._rng, self._seed = np.random.default_rng(seed), seed
        self._form, self._patience = form, patience
        centred = x - x.mean(axis=0, dtype="float64")
        self._x = (centred / centred.std(axis=0)).astype("float32")[self._rng.permutation(len(x))]

    def __call__(self, inside: Array) -> Estimate:
        x, share = self._x[:, np.argsort(~inside, kind="stable")], len(self._x) // _HELD_OUT
        test, validation, training = np.split(x, [share, 2 * share])
        model = _Classifier(int(inside.sum()), self._seed)
        model(x[:2])
        loss = keras.losses.BinaryCrossentropy(from_logits=True)
        model.compile(
            keras.optimizers.RMSprop(1e-3), loss, jit_compile=True, steps_per_execution=64
        )
        labels = np.tile(np.array([1, 0], "float32"), (len(x), 1))
        best, kept, waited = np.inf, model.get_weights(), 0
        for _ in tnframe.track(range(_MOST_EPOCHS), "Training the classifier"):
            rows = self._rng.permutation(training)
            model.fit(rows, labels[: len(rows)], _BATCH // 2, shuffle=False, verbose=0)
            found = float(loss(labels[:share], model.predict_on_batch(validation)))
            best, kept, waited = (
                (found, model.get_weights(), 0) if found < best else (best, kept, waited + 1)
            )
            if waited >= self._patience:
                break
        model.set_weights(kept)
        joint = model.predict_on_batch(test)[:, 0].astype("float64")
        direct = Estimate(joint.mean(), joint.var() / share)
        if self._form == "direct":
            return direct
        mixed = [model.predict_on_batch(self._rng.permutation(test))[:, 1] for _ in range(_MIXINGS)]
        logs = np.ravel(mixed).astype("float64")
        level = scipy.special.logsumexp(logs, b=1 / len(logs))
        return Estimate(direct.value - level, direct.variance + np.exp(logs - level).var() / share)
