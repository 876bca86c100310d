import keras
import numpy as np
import pytest

import tnframe
from tests.models import scramble, sequential, toy_rows

FAST = {"epochs": 30, "learning_rate": 0.03, "verbose": 0}


def accuracy(model, x, y):
    return np.mean(np.argmax(model(x), axis=1) == y)


@pytest.mark.parametrize(
    ("loss", "one_hot"),
    [("crossentropy", True), ("sparse_categorical_crossentropy", False), ("mse", False)],
)
def test_a_loss_is_made_to_suit_raw_scores_and_labels(loss, one_hot):
    (x, y), model = toy_rows(400), sequential()
    tnframe.fit(model, x, np.eye(3)[y] if one_hot else y, loss=loss, **FAST)
    assert accuracy(model, x, y) > 0.75


def test_a_seeded_run_repeats():
    models = [sequential(), sequential()]
    for model in models:
        tnframe.fit(model, *toy_rows(200), epochs=2, verbose=0)
    np.testing.assert_equal(*(model.get_weights() for model in models))


def test_mse_is_reported_without_smoothing_or_dropout_and_over_the_last_batch():
    (x, _), model = toy_rows(230), scramble(sequential(units=1))
    y = np.r_[np.zeros(229), 100]
    expected = np.mean((np.ravel(model(x)) - y) ** 2)
    history = tnframe.fit(
        model,
        x,
        y,
        optimizer=keras.optimizers.SGD(0.0),
        loss="mse",
        epochs=1,
        shuffle=False,
        verbose=0,
    )
    assert history.history["loss"] == pytest.approx([expected], rel=1e-4)


def test_rows_of_weight_zero_teach_nothing():
    (x, y), model = toy_rows(400), sequential()
    trusted = np.arange(400) < 150
    tnframe.fit(model, x, np.where(trusted, y, (y + 1) % 3), sample_weight=trusted * 1.0, **FAST)
    assert accuracy(model, x, y) > 0.75


def test_validation_rows_are_random_and_callbacks_see_every_batch():
    x, y = toy_rows(250)
    order, seen = np.argsort(y), []
    watcher = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: seen.append(batch)
    )
    history = tnframe.fit(
        sequential(), x[order], y[order], validation_split=0.2, callbacks=[watcher], **FAST
    )
    assert history.history["val_accuracy"][-1] > 0.7
    assert seen == [0, 1] * 30


@pytest.mark.tensorflow
def test_a_dataset_trains():
    import tensorflow as tf

    (x, y), model = toy_rows(230), sequential()
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(50)
    history = tnframe.fit(model, batches, validation_data=batches, **FAST)
    assert history.history["val_accuracy"][-1] == pytest.approx(accuracy(model, x, y))
    assert accuracy(model, x, y) > 0.8


def test_features_in_other_units_train_alike():
    (x, y), model = toy_rows(400), sequential()
    tnframe.fit(model, 255 * x + 1000, y, **FAST)
    assert accuracy(model, 255 * x + 1000, y) > 0.8


def test_divergence_is_explained_and_undone():
    model = sequential(shape=(30,), units=1)
    before = model.get_weights()
    with pytest.raises(FloatingPointError, match=r"non-finite.*Lower the learning rate"):
        tnframe.fit(model, *toy_rows(200, 30), optimizer=keras.optimizers.SGD(1e9), verbose=0)
    np.testing.assert_equal(model.get_weights(), before)


X, Y = toy_rows(20)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": np.where(np.arange(20)[:, None] == 7, np.nan, X)}, "row 7 holds nan"),
        ({"x": X[:, :5]}, "shape"),
        ({"y": Y + 1}, "from 0 to 2. Received the label 3"),
        ({"y": Y - 1}, "Received the label -1"),
        ({"y": Y[:5]}, "equally many rows"),
        ({"y": np.ones((20, 2))}, r"targets have the shape \(2,\)"),
        ({"y": Y.astype(str)}, "Encode text as integer codes"),
        ({"validation_data": (X, Y + 5)}, "out of range"),
        ({"sample_weight": -np.ones(20)}, "cannot be negative"),
        ({"loss": "kl_divergence"}, "needs positive outputs"),
        ({"loss": "nonsense"}, "Unknown loss"),
        ({"optimizer": "sdg"}, "Unknown optimizer"),
        ({"momentum": 0.9}, "no option 'momentum'"),
        ({"epochs": 0}, "`epochs` must be"),
    ],
)
def test_bad_input_is_refused_before_any_change(arguments, message):
    model = sequential()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        tnframe.fit(model, **{"x": X, "y": Y} | arguments)
    np.testing.assert_equal(model.get_weights(), before)
