"""The tensor ring."""

import itertools

import attrs

import tnframe
from tnframe_plugins.architectures.edge_list import OrderedArchitecture, wire_edges
from tnframe_plugins.architectures.orders import visiting_order


@attrs.frozen
class Ring(OrderedArchitecture):
    """A closed chain with a core for each feature, and the output's core before `output_site`."""

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores = [(f"site {site}", [site]) for site in visiting_order(self.order, sites)]
        cores.insert(self.output_place(len(sites)), ("output core", []))
        names = [name for name, _ in cores]
        bonds = list(itertools.pairwise([*names, names[0]]))
        return wire_edges(sites, dict(cores), bonds, "output core", self.bond_dim)
