"""The environments of a tree's cores on many rows, kept up to date as its centre moves."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.engine.threads import thread_map
from tnframe.core.trees.messages import Message, outputs_of, pass_down, pass_up
from tnframe.core.trees.shelf import Shelf
from tnframe.core.trees.tensor import TreeTensor

type Total = Callable[[Sequence[Any]], list[Any]]


class Environments(contextlib.AbstractContextManager["Environments"]):
    """Messages for blocks of rows. Those that exceed `memory_gb` wait in a temporary folder.

    Args:
        tree: A canonical tree, which the methods change in place.
        blocks: For each block of rows, the message of each feature.
        copies: How many rows in succession are terms of one sample's output.
        total: Sums arrays over the workers that hold the other rows.
    """

    def __init__(
        self,
        tree: TreeTensor,
        blocks: Iterable[Mapping[str, Message]],
        memory_gb: float = 2.0,
        copies: int = 1,
        total: Total = list,
    ) -> None:
        self.tree, self.copies, self._source = tree, copies, blocks
        self.total = total
        self.shelf = Shelf(memory_gb * 1e9)
        self.spans: list[slice] = []
        self._likes: list[Array] = []

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            stack.callback(self.shelf.close)
            for block, features in enumerate(self._source):
                for index, message in features.items():
                    self.shelf[index, block] = message
                start = self.spans[-1].stop if self.spans else 0
                self.spans.append(slice(start, start + len(message.value) // self.copies))
                self._likes.append(np.empty((len(message.value), 0), message.value.dtype))
            for node in reversed(self.tree.order[1:]):
                self._renew(node)
            stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.shelf.close()

    def map(self, function: Callable[[int], Any]) -> Iterator[Any]:
        """Runs a function of a block's number for each block, on all cores."""
        return thread_map(function, range(len(self.spans)))

    def lower(self, indices: Sequence[str], block: int) -> list[Message]:
        """The messages towards the root on these indices."""
        return [Message(*self.shelf[index, block]) for index in indices]

    def upper(self, node: int, block: int) -> Message:
        """The message from the root's side to the centre, or to a node above it."""
        if node != self.tree.root:
            return Message(*self.shelf[node, block])
        like, units = self._likes[block], len(self.tree.cores[node])
        identity = np.broadcast_to(np.eye(units, dtype=like.dtype), (len(like), units, units))
        return Message(identity, np.zeros(len(like)))

    def outputs(self) -> Array:
        """The outputs `(units, samples)`, while the centre is at the root."""
        parts = self.map(lambda block: outputs_of(self.tree, self._up(self.tree.root, block)))
        return self.by_sample(parts)

    def by_sample(self, parts: Iterable[Array]) -> Array:
        """Joins the blocks' `(rows, units)` to `(units, samples)`."""
        if self.copies > 1:
            parts = (p.reshape(-1, self.copies, p.shape[1]).sum(axis=1) for p in parts)
        return np.concatenate([part.T for part in parts], axis=1, dtype=self._likes[0].dtype)

    def by_row(self, array: Array, block: int) -> Array:
        """A block's part of `(units, samples)`, as `(rows, units)`."""
        return np.repeat(array[:, self.spans[block]].T, self.copies, axis=0)

    def centres(self) -> Iterator[int]:
        """Moves the centre to each node in turn, depth first, and at the end back to the root."""
        yield self.tree.root
        for node in self.walk():
            self.tree.move_down(node)
            self.enter(node)
            yield node

    def walk(self) -> Iterator[int]:
        """Yields each node but the root, depth first, with the centre at its parent.

        The caller moves the centre to the node, by the tree's `move_down` or `split`, and then
        calls `enter`. At the end, the centre is at the root again.
        """
        for node, downward in self.tree.tour():
            if downward:
                yield node
            else:
                self.tree.move_up(node)
                self._renew(node)
                self._forget(node)

    def enter(self, node: int) -> None:
        """Computes the message to a node that the centre has just moved down to."""
        tree, parent = self.tree, self.tree.parents[node]

        def compute(block: int) -> None:
            lower = self.lower(tree.legs[parent][1:], block)
            axis, upper = tree.children[parent][node], self.upper(parent, block)
            self.shelf[node, block] = pass_down(tree.cores[parent], axis, upper, lower)

        list(self.map(compute))
        self._forget(tree.legs[node][0])
        if node == list(tree.children[parent])[-1]:
            self._forget(parent)

    def _up(self, node: int, block: int) -> Message:
        lower = self.lower(self.tree.legs[node][1:], block)
        return pass_up(self.tree.cores[node], lower, self._likes[block])

    def _renew(self, node: int) -> None:
        bond = self.tree.legs[node][0]
        list(self.map(lambda block: self.shelf.__setitem__((bond, block), self._up(node, block))))

    def _forget(self, name: int | str) -> None:
        for block in range(len(self.spans)):
            self.shelf.discard((name, block))


def block_rows(shapes: Iterable[Sequence[int]], units: int) -> int:
    """How many rows make a block whose work on cores of these shapes stays in the cache."""
    widest = max(max(math.prod(s) // max(s), math.prod(s[1:]), units * s[0]) for s in shapes)
    return int(np.clip(2**20 // widest, 16, 8192))
