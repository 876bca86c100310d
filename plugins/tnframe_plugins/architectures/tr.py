"""The tensor ring."""

import itertools

import attrs

import tnframe
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.options import OrderedArchitecture
from tnframe_plugins.architectures.orders import visiting_order

_OUTPUT = "output core"


@attrs.frozen
class Ring(OrderedArchitecture):
    """A closed chain with a core for each feature, and the output's core before `output_site`."""

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores = {f"site {site}": [site] for site in visiting_order(self.order, sites)}
        names, place = list(cores), self.output_place(len(sites))
        bonds = list(itertools.pairwise([_OUTPUT, *names[place:], *names[:place], _OUTPUT]))
        roles = dict.fromkeys(names if self.tied else (), "site")
        return EdgeList(cores | {_OUTPUT: []}, bonds, _OUTPUT, roles).wire(sites, self.bond_dim)
