"""Training data, as arrays or as a batched `tf.data.Dataset`, behind one interface."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import attrs
import keras
import numpy as np
from keras import tree

from tnframe.core.engine.arrays import Array
from tnframe.core.limits import check_finite, real_array
from tnframe.layers import backend


@attrs.frozen
class Rows:
    """Features, targets and perhaps sample weights.

    Attributes:
        data: `(x, y)` or `(x, y, sample_weight)` of NumPy arrays, or a dataset of such batches.
        steps: How many batches of a dataset make an epoch, if not all.
    """

    data: Any
    steps: int | None = None

    @classmethod
    def of(cls, x: Any, y: Any = None, sample_weight: Any = None, steps: int | None = None) -> Self:
        if backend.is_dataset(x):
            if y is not None or sample_weight is not None:
                raise ValueError(
                    "A dataset has its own targets and weights. Leave out `y` and `sample_weight`."
                )
            if steps is None and x.cardinality() == -1:
                raise ValueError(
                    "The dataset repeats without end. Give `steps_per_epoch` or `validation_steps`."
                )
            return cls(x, steps)
        if y is None:
            raise ValueError(
                "Give arrays `x` and `y`, or a tf.data.Dataset of (x, y) batches. "
                f"Received `x` of type {type(x).__name__} and no `y`."
            )
        if steps is not None:
            raise ValueError(
                "A number of steps is for datasets. With arrays, an epoch takes every row."
            )
        data = tuple(_arrays(part) for part in (x, y, sample_weight) if part is not None)
        lengths = [len(array) if array.ndim else 0 for array in tree.flatten(data)]
        if len(set(lengths)) > 1 or not lengths[0]:
            raise ValueError(
                f"Features, targets and weights need equally many rows, at least 1. "
                f"Received: {lengths}."
            )
        return cls(data)

    @classmethod
    def unlabelled(cls, x: Any, y: Any, sample_weight: Any, steps: int | None) -> Self:
        """With targets of 0 in place of missing ones, since Keras calls no loss without any."""
        if backend.is_dataset(x):
            return cls.of(backend.with_zero_targets(x), y, sample_weight, steps)
        zeros = np.zeros((*np.shape(keras.tree.flatten(_arrays(x))[0])[:1], 1), "float32")
        return cls.of(x, zeros if y is None else y, sample_weight, steps)

    @property
    def streams(self) -> bool:
        return backend.is_dataset(self.data)

    def blocks(self) -> Iterator[tuple[Any, Any, Any]]:
        """One epoch as `(x, y, sample_weight)` of NumPy arrays. The weights may be None."""
        source = self.data.as_numpy_iterator() if self.streams else [self.data]
        for block in itertools.islice(source, self.steps):
            if np.shape(tree.flatten(block)[0])[:1] == (0,):
                raise ValueError("A batch of the dataset has no rows. Add `.rebatch(size)` to it.")
            yield keras.utils.unpack_x_y_sample_weight(block)

    def chunks(
        self, size: int | None, rng: np.random.Generator | None = None
    ) -> Iterator[tuple[Any, Any, Any]]:
        """As `blocks`, with up to `size` rows each. With `rng`, arrays are shuffled."""
        if size is None:
            yield from self.blocks()
        elif self.streams:
            yield from type(self)(self.data.take(self.steps or -1).rebatch(size)).blocks()
        else:
            count = len(tree.flatten(self.data)[0])
            order = rng.permutation(count) if rng else np.arange(count)
            for chosen in np.split(order, range(size, count, size)):
                yield keras.utils.unpack_x_y_sample_weight(take(self.data, chosen))

    def feed(self, batch_size: int, rng: np.random.Generator | None = None) -> Any:
        """Batches for Keras's `fit` or `evaluate`. With `rng`, arrays are shuffled each epoch."""
        if self.streams:
            return self.data
        count = len(tree.flatten(self.data)[0])
        return backend.feed(
            self.data, lambda: rng.permutation(count) if rng else np.arange(count), batch_size
        )

    def digest(self) -> int:
        """Arrays count in their order. A dataset may shuffle, so its rows count in any."""
        return digest_blocks(self.blocks(), in_order=not self.streams)

    def split(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """Sets a random share of the rows aside."""
        if self.streams:
            raise ValueError(
                "`validation_split` needs arrays. With a dataset, give `validation_data`."
            )
        order = rng.permutation(len(tree.flatten(self.data)[0]))
        aside = round(share * len(order))
        if not 0 < aside < len(order):
            raise ValueError(
                f"`validation_split` must leave rows on both sides. "
                f"Received: {share} of {len(order)}."
            )
        return type(self)(take(self.data, order[aside:])), type(self)(
            take(self.data, order[:aside])
        )


@attrs.frozen
class Survey:
    """What one pass over the rows found.

    Attributes:
        count: The number of rows.
        blocks: The number of blocks, which for a dataset are its batches.
        sample: Features of random rows that have weight.
    """

    count: int
    blocks: int
    sample: Any


def survey(
    rows: Rows, check: Callable[[Any, Any, int], None], sample_size: int, rng: np.random.Generator
) -> Survey:
    """Checks every value, by `check(x, y, first row)`, and draws a sample in bounded memory."""
    count = blocks = 0
    sample, priorities = None, np.empty(0)
    for x, y, weights in rows.blocks():
        check(x, y, count)
        check_all_finite("sample weights", weights, count)
        drawn = rng.random(len(tree.flatten(x)[0]))
        count, blocks = count + len(drawn), blocks + 1
        if isinstance(weights, np.ndarray):
            if weights.min() < 0:
                raise ValueError(f"Sample weights cannot be negative. Received: {weights.min()}.")
            drawn[weights.reshape(len(drawn), -1).max(axis=1) == 0] = np.inf
        # The rows with the lowest random numbers so far are a uniform sample.
        bar = priorities[-1] if len(priorities) == sample_size else np.inf
        best = np.argsort(drawn)[: min(sample_size, np.sum(drawn < bar))]
        if len(best):
            pooled = (
                take(x, best)
                if sample is None
                else tree.map_structure(lambda *a: np.concatenate(a), sample, take(x, best))
            )
            priorities = np.concatenate([priorities, drawn[best]])
            keep = np.argsort(priorities)[:sample_size]
            sample, priorities = take(pooled, keep), priorities[keep]
    if rows.streams and next(rows.blocks(), None) is None:
        raise ValueError(
            "The dataset must give its batches again in each pass, and this one is empty. "
            "Give `from_generator` a function that makes a new generator."
        )
    if sample is None:
        raise ValueError("There is nothing to train on: the data is empty, or every weight is 0.")
    return Survey(count, blocks, sample)


def digest_blocks(blocks: Iterable[Any], in_order: bool) -> int:
    """A checksum. Out of order it is a sum over the rows, so that those of parts add up."""
    total = 0
    for block in blocks:
        arrays = [array for array in tree.flatten(block) if array is not None]
        for parts in [arrays] if in_order else zip(*arrays, strict=True):
            mark = total if in_order else 0
            for part in parts:
                mark = zlib.crc32(np.ascontiguousarray(part).data, mark)
            total = mark if in_order else total + mark
    return total


def check_all_finite(name: str, arrays: Any, first_row: int) -> None:
    for array in (array for array in tree.flatten(arrays) if array is not None):
        check_finite(name, array, first_row)


def weights_of(y: Array, weights: Any, by_class: Mapping[int, float] | None) -> Array:
    """One for each row, times that of its class."""
    targets = y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights.reshape(len(y))
    if not by_class:
        return weights
    labels = targets.argmax(axis=1) if targets.shape[1] > 1 else targets[:, 0].round()
    return weights * np.array([by_class.get(int(label), 1) for label in labels])


def take(arrays: Any, positions: Array) -> Any:
    return tree.map_structure(lambda array: array[positions], arrays)


def _arrays(part: Any) -> Any:
    """NumPy arrays from an array or nested lists, or from a dict or list of arrays."""
    if isinstance(part, dict):
        return {name: _arrays(item) for name, item in part.items()}
    if isinstance(part, list | tuple) and part and getattr(part[0], "shape", ()):
        return tuple(map(_arrays, part))
    return real_array("Features and targets", part)
