"""Tells which of two photographs an 8 by 8 colour patch was cut from. Each pixel is one site."""

import keras
import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

import tnframe


def patches(strips, count):
    cut = [extract_patches_2d(strip, (8, 8), max_patches=count, random_state=0) for strip in strips]
    return np.concatenate(cut) / 255, np.repeat([0, 1], count)


# The left halves train and the right halves test, so that no pixel is in both.
photographs = load_sample_images().images
x, y = patches([photo[:, :320] for photo in photographs], 2000)
x_test, y_test = patches([photo[:, 320:] for photo in photographs], 500)

model = keras.Sequential(
    [
        keras.Input((8, 8, 3)),
        tnframe.layers.Featurize("affine", channel_axis=-1),  # [1, red, green, blue] at each pixel
        tnframe.layers.TensorNetwork("ttn", units=2, bond_dim=8, seed=0),
    ]
)
tnframe.fit(model, x, y, loss="crossentropy", epochs=10, verbose=2)

score = np.mean(model.predict(x_test, verbose=0).argmax(axis=1) == y_test)
print(f"Test accuracy: {score:.1%}")
