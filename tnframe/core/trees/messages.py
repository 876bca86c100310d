"""What a tree's cores pass along their bonds for each row of data.

Arrays have the rows first. The features are messages too, on their own indices.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tnframe.core.engine.arrays import Array
from tnframe.core.trees.tensor import TreeTensor


class Message(NamedTuple):
    """`value * exp(log_scale)`, with a scale for each row.

    Towards the root, a value is `(rows, bond)`. Away from it, it is `(rows, outputs, bond)`.
    """

    value: Array
    log_scale: Array

    @classmethod
    def of(cls, value: Array, *sources: "Message") -> "Message":
        """Rescales, in place, a value that was made from the values of `sources`."""
        flat = value.reshape(len(value), -1)
        norms = np.sqrt(np.einsum("bi,bi->b", flat, flat))
        norms[norms == 0] = 1
        value /= norms.reshape(-1, *[1] * (value.ndim - 1))
        return cls(value, sum((m.log_scale for m in sources), np.log(norms, dtype="float64")))


def outer(vectors: Sequence[Array], like: Array) -> Array:
    """For each row of `like`, the flattened outer product of that row of each array."""
    if not vectors:
        return np.ones((len(like), 1), like.dtype)
    return functools.reduce(
        lambda right, left: np.einsum("bi,bj->bij", left, right).reshape(len(left), -1),
        reversed(vectors),
    )


def pass_up(core: Array, lower: Sequence[Message], like: Array) -> Message:
    """A core's message to its parent, from those on its lower legs."""
    matrix = core.reshape(len(core), -1).T.astype(like.dtype)
    return Message.of(outer([message.value for message in lower], like) @ matrix, *lower)


def pass_down(core: Array, axis: int, upper: Message, lower: Sequence[Message]) -> Message:
    """A core's message to the child on `axis`, from the one above and those on the lower legs."""
    others = [*lower[: axis - 1], *lower[axis:]]
    product = outer([message.value for message in others], upper.value)
    rows, outputs, _ = upper.value.shape
    core = np.moveaxis(core, (0, axis), (-2, -1)).astype(product.dtype, order="C")
    size = core.shape[-1]
    if outputs == 1 and product.shape[1] <= size:
        value = outer([product, upper.value[:, 0]], product) @ core.reshape(-1, size)
    else:
        value = upper.value @ (product @ core.reshape(product.shape[1], -1)).reshape(rows, -1, size)
    return Message.of(value.reshape(rows, outputs, size), upper, *others)


def feature_messages(tree: TreeTensor, vectors: Sequence[Array]) -> dict[str, Message]:
    """Whitens raw vectors `(rows, d)`, one array for each feature."""
    zero = np.zeros(len(vectors[0]))
    return {
        index: Message(np.asarray(own[:, : len(matrix)] @ matrix.T, own.dtype), zero)
        for (index, matrix), own in zip(tree.whiteners.items(), vectors, strict=True)
    }


def upward_pass(tree: TreeTensor, features: Mapping[str, Message]) -> dict[str, Message]:
    """The message towards the root on every index. That on the output is the function's value."""
    messages, like = dict(features), next(iter(features.values())).value
    for node in reversed(tree.order):
        upward, *lower = tree.legs[node]
        messages[upward] = pass_up(tree.cores[node], [messages[index] for index in lower], like)
    return messages


def outputs_of(tree: TreeTensor, top: Message) -> Array:
    """The outputs `(rows, units)`, from the message on the root's first leg."""
    return top.value * np.exp(top.log_scale + tree.log_scale)[:, None]


def core_gradients(
    tree: TreeTensor, messages: Mapping[str, Message], cotangent: Array
) -> dict[int, Array]:
    """The gradient of `sum(cotangent * outputs)` to each core, from an `upward_pass`."""
    like = messages[tree.legs[tree.root][0]].value
    scale = np.full(len(like), tree.log_scale)
    above = {tree.root: Message(cotangent[:, None].astype(like.dtype), scale)}
    gradients = {}
    for node in tree.order:
        core, upper = tree.cores[node], above.pop(node)
        lower = [messages[index] for index in tree.legs[node][1:]]
        factors = np.exp(sum((m.log_scale for m in lower), upper.log_scale)).astype(like.dtype)
        product = outer([message.value for message in lower], like)
        gradient = (upper.value[:, 0] * factors[:, None]).T @ product
        gradients[node] = gradient.reshape(core.shape).astype("float64")
        for child, axis in tree.children[node].items():
            above[child] = pass_down(core, axis, upper, lower)
    return gradients
