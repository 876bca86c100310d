"""Pictures of networks."""

import io
import itertools
import math
import os
from collections import Counter
from typing import Any

import networkx as nx
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tnframe.core.network.graph import Network

_FEATURE, _INNER, _OUTPUT, _BOND = "#3b7dd8", "#9aa5b1", "#e8833a", "#52606d"
_MOST_LABELS, _MOST_SPRINGS = 130, 300


class Picture(Figure):
    """A Matplotlib figure that notebooks show without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def draw(network: Network, path: str | os.PathLike[str] | None = None) -> Figure:
    """Draws the cores with their features' numbers, and the bonds with their sizes.

    Where there are too many bonds to label, their width shows their size.
    """
    graph = _graph(network)
    places = _lay_out(network, graph)
    points = np.array([places[vertex] for vertex in graph])
    lengths = [math.dist(places[a], places[b]) for a, b in graph.edges] or [1]
    # An inch to a typical bond, within the bounds of a page.
    extent = np.ptp(points, axis=0) / np.median(lengths) + 1
    inches = min(0.7, 11 / extent.max())
    width, height = np.maximum(extent * inches + (0.3, 1), (5.4, 1.9))
    figure = Picture((width, height), dpi=90, layout="constrained")
    axes: Any = figure.add_subplot(aspect="equal", adjustable="datalim")
    axes.axis("off")

    are_labelled = graph.number_of_edges() <= _MOST_LABELS and inches > 0.3
    largest = max((network.sizes[bond] for bond in network.bonds), default=1)
    edges = list(graph.edges(data="sizes"))
    widths = [0.5 + 1.2 * max(sizes) / largest for *_, sizes in edges]
    segments = [(places[a], places[b]) for a, b, _ in edges]
    axes.add_collection(LineCollection(segments, linewidths=widths, colors=_BOND, zorder=1))
    centred: dict[str, Any] = {"ha": "center", "va": "center"}
    for a, b, sizes in edges if are_labelled else ():
        box = {"fc": "white", "ec": "none", "pad": 0.6}
        axes.text(
            *(places[a] + places[b]) / 2, "·".join(map(str, sizes)), size=7, bbox=box, **centred
        )

    numbers = {index: number for number, index in enumerate(network.features)}
    own = [[numbers[i] for i in node.indices if i in numbers] for node in network.nodes]
    outputs = {node for index in network.outputs for node in network.holders[index]}
    colours = [_OUTPUT if k in outputs else _FEATURE if f else _INNER for k, f in enumerate(own)]
    area = (32 * inches) ** 2
    axes.scatter(*points[: len(own)].T, s=area, c=colours, edgecolors="white", linewidths=0.5)
    axes.scatter(*points[len(own) :].T, s=area / 8, c="black")
    for position, features in enumerate(own if are_labelled else ()):
        text = ",".join(map(str, features))
        size = min(8, 46 * inches / max(3, len(text)))
        axes.text(*places[position], text, size=size, color="white", **centred)
    axes.margins(*(0.7 / extent + 0.02))

    kinds = {_FEATURE: "core with features", _INNER: "inner core", _OUTPUT: "core with the output"}
    shown = {colour: label for colour, label in kinds.items() if colour in colours}
    shown |= {"black": "hyper-index"} if len(points) > len(own) else {}
    keys = [Line2D([], [], color=colour, marker="o", ls="") for colour in shown]
    figure.legend(
        keys, shown.values(), loc="outside lower center", ncols=4, frameon=False, fontsize=8
    )
    axes.set_title(_title(network), size=9)
    if path is not None:
        figure.savefig(path)
    return figure


def as_png(network: Network) -> bytes:
    picture = draw(network)
    assert isinstance(picture, Picture)
    return picture._repr_png_()


def _title(network: Network) -> str:
    sizes = Counter(network.sizes[bond] for bond in network.bonds)
    parts = [f"{len(network.nodes):,} cores", f"{network.parameter_count:,} parameters"]
    if sizes:
        parts.append("bonds of " + " to ".join(map(str, dict.fromkeys([min(sizes), max(sizes)]))))
    if len(set(network.owners)) < len(network.nodes):
        parts.append(f"tied to {len(set(network.owners))} different cores")
    return ", ".join(parts)


def _graph(network: Network) -> Any:
    """A vertex for each core, and then one for each hyper-index."""
    graph = nx.empty_graph(len(network.nodes))
    for bond in network.bonds:
        ends = network.holders[bond]
        for pair in [ends] if len(ends) == 2 else [(end, len(graph)) for end in ends]:
            graph.add_edge(*pair)
            graph.edges[pair].setdefault("sizes", []).append(network.sizes[bond])
    return graph


def _lay_out(network: Network, graph: Any) -> dict[int, Any]:
    holders = [network.holders[index][0] for index in network.features]
    if len(set(holders)) == len(graph) == len(holders) > 1:
        # Where every bond joins neighbours on a grid of features, that grid is the picture.
        site = {node: number for number, node in enumerate(holders)}
        for width in (w for w in range(len(holders), 1, -1) if len(holders) % w == 0):
            grid = {node: np.array([k % width, -(k // width)], float) for node, k in site.items()}
            if all(math.dist(grid[a], grid[b]) == 1 for a, b in graph.edges):
                return grid
    if len(graph) > 1 and nx.is_tree(graph):
        return _radial(graph)
    if len(graph) <= _MOST_SPRINGS:
        return nx.kamada_kawai_layout(graph)
    return nx.spectral_layout(graph)


def _radial(tree: Any) -> dict[int, Any]:
    """Leaves at even angles, and each other vertex amid its children."""
    root = nx.center(tree)[0]
    depth, below = nx.shortest_path_length(tree, root), nx.dfs_successors(tree, root)
    turns = itertools.count()
    angles: dict[int, Any] = {}
    for vertex in nx.dfs_postorder_nodes(tree, root):
        children = [angles[child] for child in below.get(vertex, ())]
        angles[vertex] = np.mean(children) if children else next(turns)
    leaves = next(turns)
    spots = {
        vertex: depth[vertex] * np.exp(2j * np.pi * angles[vertex] / leaves) for vertex in tree
    }
    return {vertex: np.array([spot.real, spot.imag]) for vertex, spot in spots.items()}
