"""The multiscale entanglement renormalisation ansatz."""

import attrs

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.orders import Order, visiting_order


@attrs.frozen
class Mera(tnframe.Architecture):
    """A tree over a line of features, with a disentangler between neighbouring branches.

    No core is constrained to be an isometry.

    Attributes:
        children: The lines that each level joins into one. With 2, contraction costs far more.
    """

    bond_dim: options.BondDim | None = options.bond_sizes()
    order: Order = options.feature_order("hilbert")
    children: int = options.size(3, least=2)
    tied: bool = options.flag()

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores: dict[str, list[int]] = {}
        bonds: list[tuple[str, str]] = []
        roles = {}

        def add(kind: str, level: int, place: int, inputs: list[int | str]) -> str:
            name = f"{kind} {level}.{place}"
            cores[name] = [line for line in inputs if isinstance(line, int)]
            bonds.extend((line, name) for line in inputs if isinstance(line, str))
            roles[name] = kind, level
            return name

        # A line is a feature, or a bond that leaves the core of that name.
        lines: list[int | str] = [*visiting_order(self.order, sites)]
        level = 0
        while len(lines) > 4:
            blocks = options.even_parts(0, len(lines), -(-len(lines) // self.children))
            blocks = options.even_parts(0, len(lines), min(len(blocks), len(lines) // 2))
            for place, (start, _) in enumerate(blocks[1:]):
                pair = slice(start - 1, start + 1)
                lines[pair] = [add("disentangler", level, place, lines[pair])] * 2
            lines = [add("isometry", level, k, lines[a:b]) for k, (a, b) in enumerate(blocks)]
            level += 1
        top = add("top", level, 0, lines)
        return EdgeList(cores, bonds, top, roles if self.tied else {}).wire(sites, self.bond_dim)
