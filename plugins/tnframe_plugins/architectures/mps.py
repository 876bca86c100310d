"""The matrix product state."""

import itertools

import attrs

import tnframe
from tnframe_plugins.architectures.edge_list import OrderedArchitecture, wire_edges
from tnframe_plugins.architectures.orders import visiting_order


@attrs.frozen
class Chain(OrderedArchitecture):
    """An open chain with one core for each feature. The middle core also has the output."""

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores = {f"site {site}": [site] for site in visiting_order(self.order, sites)}
        output = list(cores)[self.output_place(len(sites))]
        return wire_edges(sites, cores, list(itertools.pairwise(cores)), output, self.bond_dim)
