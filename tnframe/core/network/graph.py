"""The description of a tensor network."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import attrs

type Indices = tuple[str, ...]


def _indices(names: Iterable[str]) -> Indices:
    return tuple(names)


@attrs.frozen
class Node:
    """One tensor, with an index for each axis. Nodes with the same `tie` share their values."""

    name: str
    indices: Indices = attrs.field(converter=_indices)
    tie: str | None = None


def map_groups(function: Callable[[Any], Any], groups: Any) -> Any:
    """Applies a function to the members of nested lists or tuples, and gives nested tuples."""
    if isinstance(groups, list | tuple):
        return tuple(map_groups(function, group) for group in groups)
    return function(groups)


def _groups(groups: Iterable[Any]) -> tuple[Any, ...]:
    return map_groups(int, tuple(groups))


@attrs.frozen
class Truncation:
    """Approximate contraction of a grid of nodes by a boundary MPS with bonds up to `max_bond`."""

    rows: tuple[tuple[int, ...], ...] = attrs.field(converter=_groups)
    max_bond: int


@attrs.frozen
class Network:
    """A hypergraph of tensors, without their values.

    Attributes:
        nodes: The tensors. An index on more than two of them is a hyper-index.
        sizes: The size of each index.
        features: The indices that take feature vectors, in the input's row-major order.
        outputs: The indices of the result. All others that take no feature are summed.
        batch: The index over samples, once data is attached.
        groups: Advice to the planner: nested tuples of nodes, each contracted from left to right.
        truncation: How the contraction is approximated, if it is not exact.
        degrees: If given, only terms in which so many features take part are kept.
    """

    nodes: tuple[Node, ...]
    sizes: Mapping[str, int] = attrs.field(hash=False)
    features: Indices = attrs.field(default=(), converter=_indices)
    outputs: Indices = attrs.field(default=(), converter=_indices)
    batch: str | None = None
    groups: tuple[Any, ...] = attrs.field(default=(), converter=_groups)
    truncation: Truncation | None = None
    degrees: tuple[int, ...] | None = attrs.field(
        default=None, converter=attrs.converters.optional(_groups)
    )

    def __attrs_post_init__(self) -> None:
        for index in (*self.holders, *self.features, *self.outputs):
            if index not in self.holders or self.sizes.get(index, 0) < 1:
                raise ValueError(
                    f"Every index needs a node and a size of at least 1, and {index!r} lacks one."
                )
        for position, node in enumerate(self.nodes):
            if len(set(node.indices)) < len(node.indices):
                raise ValueError(
                    f"A node cannot be joined to itself, as {node.name!r} is. Remove that bond."
                )
            if self.shape(position) != self.shape(self.owners[position]):
                raise ValueError(
                    f"Tied nodes need one shape, but {node.name!r} has {self.shape(position)} and "
                    f"the others tied as {node.tie!r} have {self.shape(self.owners[position])}."
                )

    @cached_property
    def holders(self) -> dict[str, list[int]]:
        """For each index, the positions of the nodes that carry it."""
        holders: dict[str, list[int]] = {}
        for position, node in enumerate(self.nodes):
            for index in node.indices:
                holders.setdefault(index, []).append(position)
        return holders

    @cached_property
    def owners(self) -> tuple[int, ...]:
        """For each node, the position of the first node that shares its values."""
        first: dict[str, int] = {}
        return tuple(
            position if node.tie is None else first.setdefault(node.tie, position)
            for position, node in enumerate(self.nodes)
        )

    @cached_property
    def bonds(self) -> Indices:
        """The summed indices, in the order of the nodes."""
        dangling = {*self.features, *self.outputs}
        return tuple(index for index in self.holders if index not in dangling)

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(self.shape(position)) for position in set(self.owners))

    @property
    def is_tree(self) -> bool:
        """Whether this is a plain tree: connected, with no loop, tie, hyper-index or degrees."""
        return self.degrees is None and (
            len(set(self.owners)) == len(self.nodes) == len(self.bonds) + 1
            and all(len(self.holders[bond]) == 2 for bond in self.bonds)
            and len(self.bonds_to_output()) == len(self.nodes)
        )

    def shape(self, position: int) -> tuple[int, ...]:
        return tuple(self.sizes[index] for index in self.nodes[position].indices)

    def volume(self, indices: Iterable[str]) -> int:
        """The number of entries in a tensor with these indices."""
        return math.prod(self.sizes[index] for index in indices)

    def bonds_to_output(self) -> dict[int, str | None]:
        """Each node's first bond on a shortest way to the output's node, nearest nodes first."""
        root = self.holders[self.outputs[0]][0] if self.outputs else 0
        towards: dict[int, str | None] = {root: None}
        queue, crossed = [root], set()
        for position in queue:
            for index in self.nodes[position].indices:
                if index not in crossed:
                    crossed.add(index)
                    reached = [other for other in self.holders[index] if other not in towards]
                    towards.update(dict.fromkeys(reached, index))
                    queue += reached
        return towards

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """The reverse of `attrs.asdict`."""
        nodes = tuple(Node(**node) for node in config["nodes"])
        truncation = config.get("truncation")
        return cls(
            **{**config, "nodes": nodes, "truncation": truncation and Truncation(**truncation)}
        )

    def _repr_png_(self) -> bytes:
        """The picture that notebooks show."""
        from tnframe.core.network.drawing import as_png

        return as_png(self)
