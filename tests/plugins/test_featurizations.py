import numpy as np
import pytest

import tnframe
from tnframe.layers import Featurize

create = tnframe.featurizations.create


@pytest.mark.parametrize("name", ["affine", "binned", "categorical", "complement", "polynomial"])
def test_the_constant_covector_gives_one(name):
    kind = create(name)
    np.testing.assert_allclose(kind.evaluate(kind.grid()[0]) @ kind.constant, 1)


@pytest.mark.parametrize(
    ("name", "gram"),
    [
        ("affine", [[1, 1 / 2], [1 / 2, 1 / 3]]),
        ("trig", [[1 / 2, 1 / np.pi], [1 / np.pi, 1 / 2]]),
        ("binned", np.eye(4) / 4),
        ("categorical", np.eye(2)),
    ],
)
def test_gram_matrices_equal_the_integrals(name, gram):
    np.testing.assert_allclose(create(name).gram, gram, atol=1e-12)


def test_bins_adapt_to_quantiles(rng):
    x = rng.exponential(50, (400, 1))
    layer = Featurize("binned")
    layer.adapt(x)
    np.testing.assert_array_equal(np.sum(layer(x), axis=(0, 1)), [100] * 4)


def test_categories_adapt_for_each_column():
    x = np.array([[0, 4, 0.5], [1, 2, 0.25]])
    layer = Featurize(["categorical", "categorical", "affine"])
    layer.adapt(x)
    np.testing.assert_array_equal(
        layer(x)[0], [[1, 0, 0, 0, 0], [0, 0, 0, 0, 1], [1, 0.5, 0, 0, 0]]
    )


@pytest.mark.parametrize("code", [-1, 0.5, 3])
def test_a_code_that_is_no_category_is_refused(code):
    with pytest.raises(ValueError, match="integers from 0 to 2"):
        Featurize("categorical", levels=3)(np.array([[code]]))


@pytest.mark.parametrize("axis", [1, -1])
def test_a_pixels_channels_are_one_site(axis, rng):
    x = rng.random((2, 4, 5, 3), dtype="float32")
    found = Featurize("affine", channel_axis=axis)(np.moveaxis(x, -1, axis))
    np.testing.assert_array_equal(found, np.concatenate([np.ones((2, 4, 5, 1)), x], axis=-1))
