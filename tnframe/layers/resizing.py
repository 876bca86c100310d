"""Keeps Keras models right when a layer gets new variables."""

import gc

import keras


def renew_models_of(layer: keras.layers.Layer) -> None:
    """Drops the compiled functions and the optimizer's state of each model that holds `layer`.

    They would silently go on using the old variables. A layer has no link to its models.
    """
    for model in [item for item in gc.get_objects() if issubclass(type(item), keras.Model)]:
        if not any(layer is held for held in model._flatten_layers()):
            continue
        model.train_function = model.test_function = model.predict_function = None
        if old := getattr(model, "optimizer", None):
            model.optimizer = type(old).from_config(old.get_config())
            model.optimizer.build(model.trainable_variables)
