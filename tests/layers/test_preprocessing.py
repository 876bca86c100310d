import numpy as np
import pytest
import skimage.transform

from tnframe.layers import Jitter, ResizeImages


@pytest.mark.parametrize(
    ("shape", "size", "crop", "window"),
    [
        ((28, 28), 8, 20, np.s_[4:24, 4:24]),
        ((9, 14, 3), (4, 5), None, np.s_[:]),
        ((5, 5), 12, None, np.s_[:]),
        ((7, 9), None, 3, np.s_[2:5, 3:6]),
    ],
)
def test_resizing_equals_scikit_image(shape, size, crop, window, rng):
    images = rng.random((2, *shape))
    found = ResizeImages(size, crop)(images)
    expected = [skimage.transform.resize(image[window], found.shape[1:3]) for image in images]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_crop_past_the_image_is_refused():
    with pytest.raises(ValueError, match="which are 8 by 8"):
        ResizeImages(crop=20)(np.ones((1, 8, 8)))


def test_jitter_moves_each_image_by_its_own_shift():
    images = np.zeros((2000, 5, 7), "float32")
    images[:, 2, 3] = 1
    layer = Jitter(0.5, seed=0)
    np.testing.assert_array_equal(layer(images), images)
    moved = np.asarray(layer(images, training=True))
    shifts = np.einsum("nij,aij->an", moved, np.indices((5, 7))) - [[2], [3]]
    np.testing.assert_allclose(
        np.quantile(shifts, [0, 0.25, 1], axis=1).T, [[-0.5, -0.25, 0.5]] * 2, atol=0.03
    )
    assert abs(np.corrcoef(shifts)[0, 1]) < 0.1
