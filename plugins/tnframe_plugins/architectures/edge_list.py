"""Wires an architecture from a list of which cores are joined."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import tnframe
from tnframe_plugins.architectures.orders import Order, as_order

BondDim = int | tuple[int, ...]


def as_sizes(bond_dim: int | Sequence[int] | Mapping[str, int]) -> BondDim:
    """An attrs converter for one size, or for one a bond as a list or as `layer.bond_dims`."""
    sizes = np.asarray(list(bond_dim.values()) if isinstance(bond_dim, Mapping) else bond_dim)
    return tuple(sizes.tolist()) if sizes.ndim else sizes.item()


@attrs.frozen
class OrderedArchitecture(tnframe.Architecture):
    """The options of an architecture that takes its features in a row.

    Attributes:
        bond_dim: One size for all bonds, or one for each in the order of `layer.bond_dims`.
        order: "row-major", "snake", "z-order", "hilbert", or the features' row-major positions.
        output_site: The place in that order where the output sits. Negative counts from the end.
    """

    bond_dim: BondDim = attrs.field(
        default=16, converter=as_sizes, validator=tnframe.positive_integer
    )
    order: Order = attrs.field(default="row-major", converter=as_order)
    output_site: int | None = None

    def output_place(self, count: int) -> int:
        """The output's place among `count` sites, by default the middle."""
        if self.output_site is None:
            return count // 2
        if self.output_site not in range(-count, count):
            raise ValueError(
                f"`output_site` must be a place from 0 to {count - 1}. "
                f"Received: {self.output_site!r}."
            )
        return self.output_site % count


def wire_edges(
    sites: tnframe.Sites,
    features: Mapping[str, Sequence[int]],
    bonds: Sequence[tuple[str, str]],
    output: str,
    bond_dim: BondDim,
) -> tnframe.Wiring:
    """Makes and connects cores.

    Args:
        features: For every core's name, the features that enter at it.
        bonds: Pairs of names.
        output: The name of the core that has the output.
    """
    sizes = [bond_dim] * len(bonds) if isinstance(bond_dim, int) else bond_dim
    if len(sizes) != len(bonds):
        raise ValueError(
            f"`bond_dim` must be one size, or one for each of the network's {len(bonds)} bonds. "
            f"Received {len(sizes)} sizes."
        )
    place = {name: position for position, name in enumerate(features)}
    # Sizes are given in the order in which `bond_dims` lists the bonds: by their earlier core.
    bonds = sorted(bonds, key=lambda pair: sorted(place[name] for name in pair))
    legs: dict[str, dict[object, int]] = {
        name: {("feature", site): sites.dims[site] for site in own}
        for name, own in features.items()
    }
    for number, (pair, size) in enumerate(zip(bonds, sizes, strict=True)):
        for name in pair:
            legs[name][number] = size
    legs[output]["output"] = sites.units

    nodes = [tnframe.placeholder(*own.values(), name=name) for name, own in legs.items()]
    edges: dict[object, Any] = {}
    for node, own in zip(nodes, legs.values(), strict=True):
        for leg, edge in zip(own, list(node.edges), strict=True):
            edges[leg] = edges[leg] ^ edge if leg in edges else edge
    return tnframe.Wiring(
        nodes, [edges["feature", site] for site in range(len(sites))], edges["output"]
    )
