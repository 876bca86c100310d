import keras
import numpy as np
import pytest

import tnframe
from tests.models import sequential, toy_rows
from tnframe.layers.calibration import outputs_on_numpy
from tnframe.training.checkpoints import Checkpoint
from tnframe.training.teams import Team


class Interrupt(keras.callbacks.Callback):
    tolerates_grouped_steps = True

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt


def density(kind="positive", featurization="hats"):
    layer = tnframe.layers.Density("mps", kind, featurization=featurization, bond_dim=2, seed=0)
    return keras.Sequential([keras.Input((6,)), layer])


def born():
    return density("born", "categorical")


def stream(rows=None, shuffled=False):
    """Three steps to an epoch, of a dataset with ten batches."""
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices(rows or toy_rows())
    return {
        "x": (rows.shuffle(230) if shuffled else rows).batch(23),
        "y": None,
        "steps_per_epoch": 3,
    }


def bits(optimizer):
    return {"optimizer": optimizer, "x": toy_rows()[0].round(), "y": None}


def streamed(optimizer, *marks):
    options = lambda: stream() | {"optimizer": optimizer}  # noqa: E731
    return pytest.param(sequential, options, marks=[pytest.mark.tensorflow, *marks])


@pytest.mark.parametrize(
    ("build", "options"),
    [
        pytest.param(sequential, lambda: {"validation_split": 0.2}, marks=pytest.mark.slow),
        (sequential, lambda: {"optimizer": "riemannian", "seed": np.int64(3)}),
        (sequential, lambda: {"optimizer": "sweep", "max_bond": 3}),
        (density, lambda: {"optimizer": "em", "y": None, "dropout": 0.2}),
        (born, lambda: bits("born_sweep")),
        (born, lambda: bits("stokes_terilla")),
        streamed("sgd", pytest.mark.slow),
        streamed("sweep"),
        streamed("riemannian"),
    ],
)
def test_a_resumed_run_ends_where_a_whole_one_does(build, options, tmp_path):
    x, y = toy_rows()

    def run(*callbacks, **more):
        model, settings = build(), {"x": x, "y": y, "epochs": 4, "batch_size": 46, "verbose": 0}
        best = keras.callbacks.EarlyStopping("loss", patience=9, restore_best_weights=True)
        history = tnframe.fit(model, callbacks=[best, *callbacks], **settings | options() | more)
        return np.append(outputs_on_numpy(model, x.round()), history.history["loss"])

    expected, path = run(), tmp_path / "run.checkpoint"
    with pytest.raises(KeyboardInterrupt):
        run(Interrupt(), checkpoint=path)
    seen = []
    watcher = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: seen.append(epoch))
    np.testing.assert_allclose(run(watcher, checkpoint=path), expected, atol=1e-4)
    assert seen == [2, 3]


def test_another_run_is_refused(tmp_path):
    (x, y), path = toy_rows(), tmp_path / "run"
    options = {"optimizer": "sweep", "epochs": 1, "verbose": 0, "checkpoint": path}
    tnframe.fit(sequential(), x, y, **options)
    saved = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        tnframe.fit(sequential(), x, y[::-1], **options)
    with pytest.raises(ValueError, match="other optimizer settings and epochs"):
        tnframe.fit(sequential(), x, y, **options | {"ridge": 0.1, "epochs": 2})
    for other in ({"bond_dim": 2}, {"featurization": "trig"}):
        with pytest.raises(ValueError, match="other layers"):
            tnframe.fit(sequential(**other), x, y, **options)
    with pytest.raises(ValueError, match="other early stopping"):
        tnframe.fit(sequential(), x, y, callbacks=[keras.callbacks.EarlyStopping()], **options)
    assert path.read_bytes() == saved
    path.write_text("my notes")
    with pytest.raises(ValueError, match="no checkpoint"):
        tnframe.fit(sequential(), x, y, **options)
    assert path.read_text() == "my notes"


def test_a_damaged_file_is_refused_or_harmless(tmp_path, rng):
    path = tmp_path / "run"
    options = {"optimizer": "riemannian", "epochs": 1, "verbose": 0, "checkpoint": path}
    tnframe.fit(sequential(), *toy_rows(), **options)
    saved, whole, refused = path.read_bytes(), Checkpoint(path, Team(), 0)._arrays, 0
    # The archive's directory is at the end, and has no checksum.
    for place in rng.integers(-1500, 0, 300):
        damaged = bytearray(saved)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            np.testing.assert_equal(Checkpoint(path, Team(), 0)._arrays, whole)
        except ValueError as error:
            refused += 1
            assert "no checkpoint" in str(error)  # noqa: PT017
    assert refused > 50


@pytest.mark.tensorflow
def test_the_rows_of_a_stream_are_compared_where_they_can_be(tmp_path):
    def run(name, *callbacks, **data):
        options = {"optimizer": "riemannian", "epochs": 3, "verbose": 0, "callbacks": callbacks}
        return tnframe.fit(sequential(), checkpoint=tmp_path / name, **options, **stream(**data))

    x, y = toy_rows()
    for name in ("fixed", "shuffled"):
        with pytest.raises(KeyboardInterrupt):
            run(name, Interrupt(), shuffled=name == "shuffled")
    with pytest.raises(ValueError, match="other data"):
        run("fixed", rows=(x, np.where(np.arange(230) == 100, (y + 1) % 3, y)))
    with pytest.warns(UserWarning, match="cannot be compared"):
        assert run("shuffled", shuffled=True).epoch == [0, 1, 2]
