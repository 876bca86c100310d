"""The matrix product state."""

import itertools

import attrs

import tnframe
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.options import OrderedArchitecture
from tnframe_plugins.architectures.orders import visiting_order


@attrs.frozen
class Chain(OrderedArchitecture):
    """An open chain with one core for each feature. The middle core also has the output."""

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores = {f"site {site}": [site] for site in visiting_order(self.order, sites)}
        names = list(cores)
        roles = dict.fromkeys(names[1:-1] if self.tied else (), "site")
        output = names[self.output_place(len(sites))]
        return EdgeList(cores, list(itertools.pairwise(names)), output, roles).wire(
            sites, self.bond_dim
        )
