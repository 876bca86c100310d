"""The Cayley tree, or finite Bethe lattice."""

import attrs

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.orders import Order, visiting_order


@attrs.frozen
class CayleyTree(tnframe.Architecture):
    """A tree in which every core takes a feature, and every inner one has `neighbours` bonds.

    Each core takes the middle feature of its stretch of `order`. The centre has the output.
    """

    bond_dim: options.BondDim | None = options.bond_sizes()
    order: Order = options.feature_order("z-order")
    neighbours: int = options.size(3, least=3)
    tied: bool = options.flag()

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores: dict[str, list[int]] = {}
        bonds, levels = [], {}

        def grow(stretch: list[int], level: int) -> str:
            site = stretch.pop(len(stretch) // 2)
            name = f"site {site}"
            parts = options.even_parts(0, len(stretch), self.neighbours - (level > 0))
            bonds.extend([(grow(stretch[low:high], level + 1), name) for low, high in parts])
            cores[name], levels[name] = [site], level
            return name

        output = grow(visiting_order(self.order, sites), 0)
        return EdgeList(cores, bonds, output, levels if self.tied else {}).wire(
            sites, self.bond_dim
        )
