"""A user's own graph."""

from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import networkx as nx
import numpy as np
import tensornetwork as tn

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList, centre


def _as_vertex(vertex: Any) -> Any:
    vertex = vertex.tolist() if hasattr(vertex, "tolist") else vertex
    if isinstance(vertex, list | tuple):
        return tuple(map(_as_vertex, vertex))
    if not isinstance(vertex, int | str | None):
        raise ValueError(
            f"A vertex must be an integer, a string or a tuple of those. Received: {vertex!r}."
        )
    return vertex


def _as_vertices(vertices: Any) -> tuple[Hashable, ...] | None:
    return None if vertices is None else _as_vertex(list(vertices))


def _as_edges(edges: Any) -> tuple[tuple[Any, ...], ...] | None:
    if isinstance(edges, nx.Graph):
        if len(edges) > 1 and (alone := list(nx.isolates(edges))):
            raise ValueError(f"Every vertex needs an edge, and {alone[0]!r} has none. Connect it.")
        edges = [edge[:2] if edge[2] is None else edge for edge in edges.edges(data="bond_dim")]
    if edges is None:
        return None
    edges = _as_vertex(edges if isinstance(edges, str) else list(edges))
    for edge in edges:
        if not isinstance(edge, tuple) or len(edge) not in (2, 3) or edge[0] == edge[1]:
            raise ValueError(
                f"An edge is two different vertices, and perhaps a size. Received: {edge!r}."
            )
        tnframe.positive_integer(None, attrs.fields(Graph).bond_dim, edge[2:])
    return edges


@attrs.frozen
class Graph(tnframe.Architecture):
    """Any connected graph, from `edges` or from `nodes`.

    Attributes:
        edges: Pairs of vertices, or triples that end in a bond's size, or a networkx graph whose
            edges may have the attribute "bond_dim".
        features: The vertex of each feature. By default the vertices 0, 1, ..., or those that are
            the features' coordinates. Other vertices are inner cores.
        output: The vertex of the output. By default one in the middle.
        nodes: A `tnframe.Wiring`, or connected tensornetwork nodes with dangling edges named
            "feature 0", ... and "output". The layer starts from their values.
    """

    edges: tuple[tuple[Any, ...], ...] | None = attrs.field(default=None, converter=_as_edges)
    bond_dim: options.BondDim | None = options.bond_sizes()
    features: tuple[Hashable, ...] | None = attrs.field(default=None, converter=_as_vertices)
    output: Hashable = attrs.field(default=None, converter=_as_vertex)
    nodes: Any = attrs.field(default=None, eq=False, repr=False)

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        if self.edges is None and self.nodes is not None:
            if (self.bond_dim, self.features, self.output) != (None, None, None):
                raise ValueError(
                    "`nodes` bring their own sizes and edges. Leave out the other options."
                )
            return _wiring_of(self.nodes)
        if self.edges is None or self.nodes is not None:
            raise ValueError("`graph` needs either `edges`, such as [(0, 1), (1, 2)], or `nodes`.")

        vertices = list(dict.fromkeys(vertex for edge in self.edges for vertex in edge[:2])) or [0]
        cores: dict[str, list[int]] = {repr(vertex): [] for vertex in vertices}
        places = self.features or _usual_places(vertices, sites)
        if len(places) != len(sites):
            raise ValueError(f"`features` must name {len(sites)} vertices. Received {len(places)}.")
        for vertex in (v for v in (*places, self.output) if v is not None and repr(v) not in cores):
            raise ValueError(f"The graph has no vertex {vertex!r}. Add an edge to it.")
        for site, vertex in enumerate(places):
            cores[repr(vertex)].append(site)
        bonds = [(repr(edge[0]), repr(edge[1])) for edge in self.edges]
        output = centre(list(cores), bonds) if self.output is None else repr(self.output)
        fixed = {number: edge[2] for number, edge in enumerate(self.edges) if len(edge) == 3}
        return EdgeList(cores, bonds, output, fixed=fixed).wire(sites, self.bond_dim)


def _usual_places(vertices: Sequence[Hashable], sites: tnframe.Sites) -> Sequence[Hashable]:
    for places in (range(len(sites)), list(np.ndindex(sites.shape))):
        if set(places) <= set(vertices):
            return places
    raise ValueError(
        f"The input has {len(sites)} features in the shape {sites.shape}, so the graph needs the "
        f"vertices 0 to {len(sites) - 1}, or one for each coordinate. It has {len(vertices)} "
        f"vertices, such as {vertices[0]!r}. Add the missing ones, or give `features`."
    )


def _wiring_of(nodes: Any) -> tnframe.Wiring:
    if isinstance(nodes, tnframe.Wiring):
        return attrs.evolve(nodes, has_values=True)
    nodes = list(nodes)
    dangling = {edge.name: edge for edge in tn.get_all_dangling(nodes)}
    names = [f"feature {site}" for site in range(len(tn.get_all_dangling(nodes)) - 1)]
    if missing := [name for name in (*names, "output") if name not in dangling]:
        raise ValueError(
            'The dangling edges of `nodes` must be named "feature 0", ... and "output", and none '
            f"is {missing[0]!r}. Use `set_name`, or give `tnframe.Wiring(nodes, features, output)`."
        )
    return tnframe.Wiring(
        nodes, [dangling[name] for name in names], dangling["output"], has_values=True
    )
