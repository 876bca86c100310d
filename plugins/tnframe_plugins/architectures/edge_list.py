"""Wires an architecture from a list of which cores are joined."""

import bisect
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs

import tnframe
from tnframe_plugins.architectures.options import BondDim

_USUAL_BONDS = (16, 12, 10, 8, 6, 5, 4, 3)
_USUAL_PARAMETERS = 1.5e6


@attrs.frozen
class EdgeList:
    """A graph without sizes.

    Attributes:
        features: For every core's name, the features that enter at it.
        bonds: Pairs of names. A core's axes are its features, then its bonds in this order.
        output: The name of the core that has the output.
        roles: Cores with one role and one shape are tied.
        groups: As for `tnframe.Wiring`, by name. So is `grid`.
        fixed: The sizes that some bonds have whatever `bond_dim` is, by their place in `bonds`.
        usual_flops: The most work for a row that bonds of the default size may take.
    """

    features: Mapping[str, Sequence[int]]
    bonds: Sequence[tuple[str, str]]
    output: str
    roles: Mapping[str, Hashable] = attrs.field(factory=dict)
    groups: Sequence[Any] = ()
    grid: Sequence[Sequence[str]] = ()
    fixed: Mapping[int, int] = attrs.field(factory=dict)
    usual_flops: float = 3e6

    def wire(
        self, sites: tnframe.Sites, bond_dim: BondDim | None, max_bond: int | None = None
    ) -> tnframe.Wiring:
        """Connects the cores. Without `bond_dim`, bonds are as large as trains quickly."""
        legs = self._legs(sites, bond_dim or self._usual_bond(sites))
        nodes = {name: tnframe.placeholder(*own.values(), name=name) for name, own in legs.items()}
        edges: dict[object, Any] = {}
        ties: dict[Hashable, list[Any]] = {}
        for name, node in nodes.items():
            for leg, edge in zip(legs[name], list(node.edges), strict=True):
                edges[leg] = edges[leg] ^ edge if leg in edges else edge
            if name in self.roles and name != self.output:
                ties.setdefault(
                    (self.roles[name], len(self.features[name]), node.shape), []
                ).append(node)

        def named(names: Any) -> Any:
            return nodes[names] if isinstance(names, str) else list(map(named, names))

        return tnframe.Wiring(
            nodes=list(nodes.values()),
            features=[edges["feature", site] for site in range(len(sites))],
            output=edges["output"],
            ties=[group for group in ties.values() if len(group) > 1],
            groups=named(self.groups),
            grid=named(self.grid),
            max_bond=max_bond,
        )

    def _legs(self, sites: tnframe.Sites, bond_dim: BondDim) -> dict[str, dict[object, int]]:
        """The size of each core's legs."""
        given = [bond_dim] * len(self.bonds) if isinstance(bond_dim, int) else bond_dim
        if len(given) != len(self.bonds):
            raise ValueError(
                f"`bond_dim` must be one size, or one for each of the network's {len(self.bonds)} "
                f"bonds. Received {len(given)} sizes."
            )
        numbers: dict[str, list[int]] = {name: [] for name in self.features}
        for number, pair in enumerate(self.bonds):
            for name in pair:
                numbers[name].append(number)
        # Sizes come in the order of `layer.bond_dims`, which goes through the cores' axes.
        listed = dict.fromkeys(number for own in numbers.values() for number in own)
        sizes = dict(zip(listed, given, strict=True)) | dict(self.fixed)
        legs: dict[str, dict[object, int]] = {}
        for name, own in self.features.items():
            legs[name] = {("feature", site): sites.dims[site] for site in own}
            legs[name].update({number: sizes[number] for number in numbers[name]})
        legs[self.output]["output"] = sites.units
        return legs

    def _usual_bond(self, sites: tnframe.Sites) -> int:
        def suits(bond: int) -> bool:
            cores = (math.prod(own.values()) for own in self._legs(sites, bond).values())
            if sum(cores) > _USUAL_PARAMETERS:
                return False
            network = tnframe.attach_data(tnframe.read_wiring(self.wire(sites, bond)))
            return (
                tnframe.plan_contraction(network).flops <= self.usual_flops * network.sizes["batch"]
            )

        # Costs grow with the bonds, so a search by halves does.
        return (*_USUAL_BONDS, 2)[bisect.bisect_left(_USUAL_BONDS, True, key=suits)]


def centre(names: Sequence[str], bonds: Sequence[tuple[str, str]]) -> str:
    """The middle of a long shortest path. On a tree, the core with the shallowest branches."""
    # Chains and balanced trees need not wait for this import.
    import networkx as nx

    graph = nx.Graph(bonds)
    graph.add_nodes_from(names)
    path = [names[0]]
    for _ in range(2):
        path = max(nx.single_source_shortest_path(graph, path[-1]).values(), key=len)
    return path[len(path) // 2]
