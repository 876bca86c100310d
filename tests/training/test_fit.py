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


@pytest.mark.tensorflow
def test_a_dataset_with_gaps_is_refused():
    import tensorflow as tf

    x, y = toy_rows(20)
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(5)
    once = batches.as_numpy_iterator()
    spent = tf.data.Dataset.from_generator(lambda: once, output_signature=batches.element_spec)
    with pytest.raises(ValueError, match="again in each pass"):
        tnframe.fit(sequential(), spent)
    with pytest.raises(ValueError, match="has no rows"):
        tnframe.fit(sequential(), batches.concatenate(batches.map(lambda a, b: (a[:0], b[:0]))))


def test_features_in_other_units_train_alike():
    (x, y), model = toy_rows(400), sequential()
    tnframe.fit(model, 255 * x + 1000, y, **FAST)
    assert accuracy(model, 255 * x + 1000, y) > 0.8


@pytest.mark.slow
def test_divergence_is_explained_and_undone():
    model = sequential(shape=(30,), units=1)
    before, optimizer = model.get_weights(), keras.optimizers.SGD(1e9, momentum=0.9)
    with pytest.raises(FloatingPointError, match=r"non-finite.*Lower the learning rate"):
        tnframe.fit(model, *toy_rows(200, 30), optimizer=optimizer, verbose=0)
    assert not any(momentum.numpy().any() for momentum in optimizer.momentums)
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
        ({"loss": "mse", "dropout": 0.5}, "for loss=.crossentropy. alone"),
        ({"optimizer": keras.optimizers.SGD(), "learning_rate": 1.0}, "keeps its own rate"),
        ({"epochs": 0}, "`epochs` must be"),
    ],
)
def test_bad_input_is_refused_before_any_change(arguments, message):
    model = sequential()
    before = model.get_weights()
    with pytest.raises(ValueError, match=message):
        tnframe.fit(model, **{"x": X, "y": Y} | arguments)
    np.testing.assert_equal(model.get_weights(), before)


@pytest.mark.slow
def test_each_of_several_outputs_gets_a_loss_that_suits_it():
    inputs, (x, y) = keras.Input((6,)), toy_rows(400)
    model = keras.Model(
        inputs, {"kind": sequential()(inputs), "level": sequential(units=1)(inputs)}
    )
    loss = {"level": "mse", "kind": "sparse_categorical_crossentropy"}
    with pytest.raises(ValueError, match="out of range"):
        tnframe.fit(model, x, {"kind": y + 5, "level": x[:, 1]}, loss=loss)
    tnframe.fit(model, x, {"kind": y, "level": x[:, 1]}, loss=loss, **FAST)
    assert accuracy(lambda x: model(x)["kind"], x, y) > 0.75


def test_a_checkpoint_goes_on_training_with_the_same_labels(tmp_path):
    checkpoint = keras.callbacks.ModelCheckpoint(tmp_path / "m.keras")
    tnframe.fit(sequential(), X, Y, loss="mse", epochs=2, callbacks=[checkpoint], verbose=0)
    model = tnframe.load_model(tmp_path / "m.keras")
    before = np.mean((np.asarray(model(X)) - np.eye(3)[Y]) ** 2)
    losses = model.fit(X, Y[:, None], epochs=2, verbose=0).history["loss"]
    assert losses[1] < losses[0] == pytest.approx(before, rel=1e-5)


def test_accuracy_by_name_reads_one_output_as_log_odds():
    model, y = scramble(sequential(units=1)), Y > 0
    options = {"loss": "crossentropy", "metrics": ["accuracy"], "validation_data": (X, y)}
    history = tnframe.fit(model, X, y, epochs=1, verbose=0, **options).history
    assert history["val_accuracy"] == pytest.approx([np.mean((np.ravel(model(X)) > 0) == y)])


def test_a_layer_that_is_called_twice_calibrates_the_next():
    inputs, twin = keras.Input((6,)), sequential(units=2)
    joined = keras.layers.Concatenate()([twin(inputs), twin(inputs)])
    head = sequential(shape=(4,))
    tnframe.calibrate(keras.Model(inputs, head(joined)), X)
    moments = head.layers[-1].moments
    np.testing.assert_allclose(moments[:2], moments[2:], rtol=1e-3)


@pytest.mark.tensorflow
def test_a_step_with_layers_in_front_is_one_xla_program():
    """A nested compiled function would make XLA compile again at every step."""
    import tensorflow as tf

    model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(6), sequential()])
    graph = tf.function(model, jit_compile=True).get_concrete_function(X).graph
    assert "PartitionedCall" not in str({operation.type for operation in graph.get_operations()})


@pytest.mark.tensorflow
def test_two_halves_of_a_batch_train_as_the_whole(monkeypatch):
    (x, y), found = toy_rows(131, 70), []
    for rows_worth_halving in (64, 1000):
        monkeypatch.setattr("tnframe.training.dispatch._ROWS_WORTH_HALVING", rows_worth_halving)
        model = sequential(shape=(70,), bond_dim=64, dtype="float64")
        assert model.layers[-1].is_halved
        # Batches of 65, 65 and 1 rows.
        history = tnframe.fit(model, x, y, epochs=1, batch_size=65, dropout=0.2, verbose=0)
        np.testing.assert_allclose(model.predict_on_batch(x[:1]), model(x[:1]))
        found.append([*history.history["loss"], *np.ravel(model.predict_on_batch(x))])
    np.testing.assert_allclose(*found, atol=1e-6)
