"""The tree tensor network."""

from collections.abc import Sequence

import attrs

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.orders import Order, visiting_order


@attrs.frozen
class Tree(options.OrderedArchitecture):
    """A balanced tree with the features as its leaves.

    The output is at the root, or with `output_site` on the core that takes that feature. `tied`
    joins the like cores of each level.
    """

    bond_dim: options.BondDim | None = options.bond_sizes()
    order: Order = options.feature_order("z-order")
    children: int = options.size(2, least=2)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        bond_dim = self.bond_dim or (16 if self.children == 2 else None)
        return self.graph(visiting_order(self.order, sites)).wire(sites, bond_dim)

    def graph(self, order: Sequence[int]) -> EdgeList:
        cores: dict[str, list[int]] = {}
        bonds, levels = [], {}

        def grow(start: int, stop: int, level: int) -> str:
            name, parts = f"sites {start}:{stop}", options.even_parts(start, stop, self.children)
            bonds.extend(
                [(grow(low, high, level + 1), name) for low, high in parts if high - low > 1]
            )
            cores[name] = [order[low] for low, high in parts if high - low == 1]
            levels[name] = level
            return name

        output = grow(0, len(order), 0)
        if self.output_site is not None:
            site = order[self.output_place(len(order))]
            output = next(name for name, own in cores.items() if site in own)
        return EdgeList(cores, bonds, output, levels if self.tied else {})
