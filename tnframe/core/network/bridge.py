"""Conversion between `Network` and the nodes and edges of the tensornetwork library."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import tensornetwork as tn

from tnframe.core.limits import check_memory
from tnframe.core.network.graph import Network, Node, Truncation, map_groups


def placeholder(*shape: int, name: str | None = None) -> tn.Node:
    """A tensornetwork node that has a shape and takes no memory."""
    check_memory(
        4 * math.prod(shape),
        f"A core with {len(shape)} edges",
        "Use smaller bonds or another architecture",
    )
    return tn.Node(np.broadcast_to(np.float32(0), shape), name=name, backend="numpy")


@attrs.frozen
class Wiring:
    """Connected tensornetwork nodes, and the meaning of their dangling edges.

    Attributes:
        nodes: Every core. A `CopyNode` between cores is a hyper-index, and need not be listed.
        features: The dangling edge of each feature, in the input's row-major order.
        output: The dangling edge of the output.
        ties: Groups of cores that share their values.
        groups: Optional advice for a graph with many loops: nested lists of cores. The members of
            each list are contracted from left to right.
        grid: With `max_bond`, the cores as rows. Each has a feature, and bonds to neighbours only.
        max_bond: Makes the contraction approximate, by a boundary MPS with bonds up to this size.
        has_values: Whether the nodes hold the weights to start from, for raw feature vectors.
    """

    nodes: Sequence[tn.Node]
    features: Sequence[tn.Edge]
    output: tn.Edge
    ties: Sequence[Sequence[tn.Node]] = ()
    groups: Sequence[Any] = ()
    grid: Sequence[Sequence[tn.Node]] = ()
    max_bond: int | None = None
    has_values: bool = False

    @property
    def cores(self) -> list[tn.Node]:
        return [node for node in self.nodes if not isinstance(node, tn.CopyNode)]


def read_wiring(wiring: Wiring) -> Network:
    """Reads the graph of connected nodes. Their values are ignored."""
    names = _unique_names(wiring.cores)
    features = [f"feature {number}" for number in range(len(wiring.features))]
    roles = dict(zip([*wiring.features, wiring.output], [*features, "output"], strict=True))
    if len(roles) <= len(features) or not all(edge.is_dangling() for edge in roles):
        raise ValueError("Each feature and the output need a dangling edge of their own.")

    index_of: dict[tn.Edge, str] = {}
    uses: Counter[str] = Counter()
    for edge in (edge for core in names for edge in core.edges):
        if edge not in index_of:
            joined = _through_copy_nodes(edge)
            index = _index_name(joined, roles, names)
            uses[index] += 1
            index_of.update(
                dict.fromkeys(joined, index if uses[index] == 1 else f"{index} ({uses[index]})")
            )

    ties = {core: names[group[0]] for group in wiring.ties for core in group}
    place = {core: position for position, core in enumerate(names)}
    groups, grid = map_groups(place.__getitem__, (wiring.groups, wiring.grid))
    return Network(
        nodes=tuple(
            Node(name, [index_of[edge] for edge in core.edges], ties.get(core))
            for core, name in names.items()
        ),
        sizes={index: int(edge.dimension) for edge, index in index_of.items()},
        features=features,
        outputs=["output"],
        groups=groups,
        truncation=Truncation(grid, wiring.max_bond) if wiring.max_bond else None,
    )


def _unique_names(cores: Sequence[tn.Node]) -> dict[tn.Node, str]:
    counts = Counter(core.name for core in cores)
    return {
        core: core.name
        if counts[core.name] == 1 and not core.name.startswith("__")
        else f"core {position}"
        for position, core in enumerate(cores)
    }


def _through_copy_nodes(edge: tn.Edge) -> list[tn.Edge]:
    """All edges that are one index with `edge`."""
    joined, seen = [edge], set()
    for member in joined:
        for node in member.get_nodes():
            if isinstance(node, tn.CopyNode) and node not in seen:
                seen.add(node)
                joined += [other for other in node.edges if other is not member]
    return joined


def _index_name(
    joined: Sequence[tn.Edge], roles: Mapping[tn.Edge, str], names: Mapping[tn.Node, str]
) -> str:
    ends = [node for edge in joined for node in edge.get_nodes() if node is not None]
    cores = [node for node in ends if not isinstance(node, tn.CopyNode)]
    if missing := [core.name for core in cores if core not in names]:
        raise ValueError(f"The wiring must list every core, and it leaves out {missing[0]!r}.")
    dangling = [edge for edge in joined if edge.is_dangling()]
    if len(dangling) > 1 or any(edge not in roles for edge in dangling):
        raise ValueError(
            f"Each dangling edge must be one feature or the output, and {names[cores[0]]!r} has "
            "one that is not. Connect it, or list it in the wiring."
        )
    if dangling:
        return roles[dangling[0]]
    return f"{names[cores[0]]} - {names[cores[1]] if len(cores) == 2 else 'others'}"


def connect_nodes(network: Network, cores: Sequence[Any], backend: str, dtype: Any) -> Wiring:
    """Makes connected nodes that hold `cores`. Axes and edges carry their index's name."""
    nodes = [
        tn.Node(core, name=node.name, axis_names=list(node.indices), backend=backend)
        for node, core in zip(network.nodes, cores, strict=True)
    ]
    dangling = dict.fromkeys((*network.features, *network.outputs))
    for index, holders in network.holders.items():
        ends = [nodes[position][index] for position in holders]
        rank = len(ends) + (index in dangling)
        if rank > 2:
            copy = tn.CopyNode(rank, network.sizes[index], index, backend=backend, dtype=dtype)
            nodes.append(copy)
            for axis, end in enumerate(ends):
                tn.connect(end, copy[axis], name=index)
            ends = [copy[rank - 1]]
        elif index not in dangling:
            tn.connect(*ends, name=index)
        if index in dangling:
            ends[0].set_name(index)
            dangling[index] = ends[0]

    tied: dict[str, list[tn.Node]] = {}
    for node, made in zip(network.nodes, nodes, strict=False):
        if node.tie is not None:
            tied.setdefault(node.tie, []).append(made)
    features = [dangling[index] for index in network.features]
    groups = map_groups(nodes.__getitem__, network.groups)
    output = dangling[network.outputs[0]]
    return Wiring(nodes, features, output, list(tied.values()), groups, has_values=True)
