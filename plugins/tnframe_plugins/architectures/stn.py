"""The spanning tree network of I. Convy's thesis, section 3.1.5."""

import attrs
import networkx as nx
import numpy as np

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList, centre


@attrs.frozen
class SpanningTree(tnframe.Architecture):
    """A core for each feature, joined along a random spanning tree of the input's grid.

    Attributes:
        seed: Chooses the tree, which is the lightest one under random weights.
    """

    bond_dim: options.BondDim | None = options.bond_sizes()
    seed: int = options.size(0, least=0)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        cores = {f"site {site}": [site] for site in range(len(sites))}
        names = np.array(list(cores), object).reshape(sites.shape)
        rng, grid = np.random.default_rng(self.seed), nx.Graph()
        for axis in range(names.ndim):
            lines = np.moveaxis(names, axis, 0)
            pairs = zip(lines[:-1].flat, lines[1:].flat, strict=True)
            grid.add_weighted_edges_from((*pair, rng.random()) for pair in pairs)
        tree = nx.minimum_spanning_tree(grid)
        bonds = [pair for pair in grid.edges if tree.has_edge(*pair)]
        return EdgeList(cores, bonds, centre(list(cores), bonds)).wire(sites, self.bond_dim)
