"""Rows of data, and their division into training and test rows."""

import math
from typing import Self

import attrs
import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.data import images

TEST_SHARE = 0.2


def _as_targets(y: Array | None) -> Array | None:
    """Makes a column or one-hot rows a vector of labels, and bytes text."""
    if y is None:
        return None
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)
    return np.strings.decode(y, "utf-8") if y.dtype.kind == "S" else y


@attrs.frozen(eq=False)
class Examples:
    """Rows of features, with their targets if they are known.

    Attributes:
        x: Numbers, or the paths of image files.
    """

    x: Array
    y: Array | None = attrs.field(default=None, converter=_as_targets)

    def __attrs_post_init__(self) -> None:
        if not self.x.ndim or not self.x.size:
            raise ValueError(f"The data needs at least one row. Its shape is {self.x.shape}.")
        if self.y is not None and (self.y.shape[:1] != self.x.shape[:1] or self.y.ndim > 2):
            raise ValueError(
                "The data needs one label, or one row of targets, for each row of features. The "
                f"features have the shape {self.x.shape} and the labels {self.y.shape}."
            )

    def __len__(self) -> int:
        return len(self.x)

    @property
    def are_files(self) -> bool:
        return self.x.dtype == object

    @property
    def has_classes(self) -> bool:
        """Whether the targets look like classes: text, or whole numbers that recur."""
        if self.y is None or self.y.ndim > 1:
            return False
        if self.y.dtype.kind in "Ub":
            return True
        whole = np.array_equal(self.y, np.floor(self.y))
        return whole and len(np.unique(self.y)) <= max(20, len(self) / 10)

    def features(self, shape: tuple[int, ...] | None = None) -> Array:
        """The rows as numbers, each of `shape` if that is given."""
        if self.are_files:
            return images.load(self.x, shape or images.common_shape(self.x))
        x = self.x[:, None] if self.x.ndim == 1 else self.x
        # Flattening, or an axis of size 1, leaves no doubt about which number is which.
        mine, wanted = ([n for n in s if n > 1] for s in (x.shape[1:], shape or x.shape[1:]))
        flat = min(len(mine), len(wanted)) == 1 and math.prod(mine) == math.prod(wanted)
        if mine != wanted and not flat:
            raise ValueError(
                f"The model takes rows of shape {shape}, and the data's have the shape "
                f"{x.shape[1:]}. Give it data like that of its training."
            )
        return x.reshape(len(x), *(shape or x.shape[1:]))

    def split(self, count: int, seed: int) -> tuple[Self, Self]:
        """The rows that remain, and about `count` that are set aside, evenly from each class.

        Every class keeps a row among those that remain.
        """
        order = np.random.default_rng(seed).permutation(len(self))
        aside = np.diff(np.arange(len(self) + 1) * count // len(self)) > 0
        if self.y is not None and self.has_classes:
            order = order[np.argsort(self.y[order], kind="stable")]
            _, first, sizes = np.unique(self.y[order], return_index=True, return_counts=True)
            aside[first[np.add.reduceat(aside, first, dtype=int) == sizes]] = False
        if not 0 < aside.sum() < len(self):
            raise ValueError(
                f"{len(self)} rows are too few to set some aside for validation and testing. "
                "Give several rows of each class, and at least 5 in all."
            )
        return self._take(np.sort(order[~aside])), self._take(np.sort(order[aside]))

    def _take(self, rows: Array) -> Self:
        return type(self)(self.x[rows], None if self.y is None else self.y[rows])


@attrs.frozen
class Dataset:
    """What a source holds.

    Attributes:
        rows: All rows but those that the source itself marks for testing.
        test: Those, if there are any.
    """

    rows: Examples | None
    test: Examples | None = None

    @property
    def to_predict(self) -> Examples:
        examples = self.test or self.rows
        assert examples is not None
        return examples

    def split(self, seed: int) -> tuple[Examples, Examples]:
        """Training and test rows: the source's own, or else a stratified 80% and 20%."""
        if self.rows is None or self.rows.y is None:
            raise ValueError(
                "Training needs rows with labels: `x_train` and `y_train` in an .npz file, IDX "
                "files of training images and labels, or a folder of images for each class."
            )
        if self.test is not None:
            return self.rows, self.test
        return self.rows.split(math.ceil(TEST_SHARE * len(self.rows)), seed)
