"""A network that brings together the features which depend on one another."""

from typing import Any, Self

import attrs
import numpy as np
from attrs import converters

import tnframe
from tnframe_plugins.analyses.mutual_information.pairwise import pairwise_information
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList
from tnframe_plugins.architectures.learned import sizing, structures
from tnframe_plugins.architectures.orders import as_order
from tnframe_plugins.architectures.ttn import Tree

_MOST_ROWS = 20_000
_USUAL_BOND, _LARGEST_SHARED_BOND = 16, 32
_KINDS = ("auto", "balanced", "chow-liu", "chain")


def _as_edges(edges: Any) -> tuple[tuple[int, int], ...]:
    return tuple((int(first), int(second)) for first, second in edges)


def _as_loads(loads: Any) -> tuple[float, ...]:
    return tuple(round(float(load), 4) for load in loads)


def _learned(converter: Any) -> Any:
    return attrs.field(default=None, converter=converters.optional(converter), repr=False)


@attrs.frozen
class Learned(tnframe.Architecture):
    """A tree or a chain that is made from the mutual information of each pair of features.

    Attributes:
        kind: A "balanced" tree with the features as its leaves, a core for each feature on the
            tree of "chow-liu", or a "chain". "auto" is the second where the data follows that
            tree, and otherwise the first.
        bond_dim: The size of every bond, or with `parameters` the largest.
        parameters: A budget, of which more goes to the bonds that more information crosses.
        order: The leaves of a balanced tree. `adapt` finds this or `edges`, and `loads`.
        edges: The pairs of features that the other kinds join.
        loads: For each bond, the summed information of the pairs that it parts.
    """

    kind: str = attrs.field(default="auto", validator=attrs.validators.in_(_KINDS))
    bond_dim: int | None = options.size(None)
    parameters: int | None = options.size(None)
    order: tuple[int, ...] | None = _learned(as_order)
    edges: tuple[tuple[int, int], ...] | None = _learned(_as_edges)
    loads: tuple[float, ...] | None = _learned(_as_loads)

    @property
    def needs_data(self) -> bool:
        return self.order is None and self.edges is None

    def adapt(self, x: Any) -> Self:
        """Learns from an array or a data frame with one value for each site."""
        if not self.needs_data:
            return self
        if np.ndim(x) < 2 or not len(x):
            raise ValueError(f"`learned` needs rows of features. Received the shape {np.shape(x)}.")
        rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
        table = x.iloc[rows] if hasattr(x, "iloc") else np.asarray(x)[rows].reshape(len(rows), -1)
        information, kind = pairwise_information(table).clip(0), self.kind
        edges = (structures.chain if kind == "chain" else structures.spanning_tree)(information)
        if kind == "auto":
            is_own = structures.follows_tree(information, edges, len(rows))
            kind = "chow-liu" if is_own else "balanced"
        if kind == "balanced":
            found = attrs.evolve(
                self, kind=kind, order=tuple(structures.balanced_order(information, edges))
            )
        else:
            found = attrs.evolve(self, kind=kind, edges=edges)
        return attrs.evolve(
            found, loads=sizing.loads_of(found._graph(len(information)), information)
        )

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        graph = self._graph(len(sites))
        loads = list(self.loads or [1.0] * len(graph.bonds))
        if self.edges is not None:
            graph, loads = sizing.with_small_cores(graph, loads, sites.dims, self.bond_dim or 8)
        if not self.parameters:
            return graph.wire(sites, self.bond_dim or (_USUAL_BOND if self.edges is None else None))
        largest = self.bond_dim or _LARGEST_SHARED_BOND
        sizes = sizing.share_out(graph, loads, sites, self.parameters, largest)
        return attrs.evolve(graph, fixed=dict(enumerate(sizes))).wire(sites, 1)

    def _graph(self, count: int) -> EdgeList:
        """Until `adapt`, a balanced tree in row-major order."""
        if self.edges is None:
            known, size = set(self.order or range(count)), len(self.order or range(count))
        else:
            known, size = {site for edge in self.edges for site in edge} or {0}, len(self.edges) + 1
        if known != set(range(count)) or size != count:
            raise ValueError(
                f"This structure joins {len(known)} features, and must be a tree on the input's "
                f"{count} sites. Adapt it to rows with one value for each site, or leave that to "
                "`tnframe.fit`."
            )
        if self.edges is None:
            return Tree().graph(self.order or range(count))
        cores = {f"site {site}": [site] for site in range(count)}
        return EdgeList(cores, [(f"site {a}", f"site {b}") for a, b in self.edges], "site 0")
