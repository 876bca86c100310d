"""The tree tensor network."""

import attrs

import tnframe
from tnframe_plugins.architectures.edge_list import OrderedArchitecture, wire_edges
from tnframe_plugins.architectures.orders import Order, as_order, visiting_order


@attrs.frozen
class Tree(OrderedArchitecture):
    """A balanced binary tree with the features as its leaves.

    The output is at the root, or with `output_site` on the core that takes that feature.
    """

    order: Order = attrs.field(default="z-order", converter=as_order)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        order = visiting_order(self.order, sites)
        cores: dict[str, list[int]] = {}
        bonds = []

        def grow(start: int, stop: int) -> str:
            name, middle = f"sites {start}:{stop}", (start + stop) // 2
            parts = [(start, middle), (middle, stop)]
            bonds.extend([(grow(low, high), name) for low, high in parts if high - low > 1])
            cores[name] = [order[low] for low, high in parts if high - low == 1]
            return name

        output = grow(0, len(sites))
        if self.output_site is not None:
            site = order[self.output_place(len(sites))]
            output = next(name for name, own in cores.items() if site in own)
        return wire_edges(sites, cores, bonds, output, self.bond_dim)
