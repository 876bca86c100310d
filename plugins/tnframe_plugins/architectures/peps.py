"""Projected entangled pair states."""

import itertools
import math
from typing import Any

import attrs
import numpy as np

import tnframe
from tnframe_plugins.architectures import options
from tnframe_plugins.architectures.edge_list import EdgeList


@attrs.frozen
class Grid(tnframe.Architecture):
    """A grid with a core for each feature, and the output on the middle one.

    A flat input is folded into the squarest grid that it fills. With more than two axes, all
    but the first are laid side by side.

    Attributes:
        max_bond: Contract approximately, with a boundary MPS whose bonds are at most this size.
        tied: Whether the cores away from the border share their weights.
    """

    way_out = (
        "Use smaller bonds or a smaller grid, or give `max_bond=` for an approximate contraction"
    )

    bond_dim: options.BondDim | None = options.bond_sizes()
    max_bond: int | None = options.size(None)
    tied: bool = options.flag()

    def wire(self, sites: tnframe.Sites) -> tnframe.Wiring:
        count = len(sites)
        sides = [side for side in sites.shape if side > 1]
        squarest = max(side for side in range(1, math.isqrt(count) + 1) if count % side == 0)
        height = sides[0] if len(sides) > 1 else squarest
        width = count // height
        cores = {f"site {site}": [site] for site in range(count)}
        grid = [[f"site {i * width + j}" for j in range(width)] for i in range(height)]
        bonds = [
            pair for line in (*grid, *zip(*grid, strict=True)) for pair in itertools.pairwise(line)
        ]
        output = grid[height // 2][width // 2]
        inner = [name for row in grid[1:-1] for name in row[1:-1]]
        groups = _from_the_corners(np.array(grid, object), output)
        edges = EdgeList(
            cores,
            bonds,
            output,
            dict.fromkeys(inner if self.tied else (), "site"),
            groups,
            grid,
            usual_flops=1e7,
        )
        return edges.wire(sites, self.bond_dim, self.max_bond)


def _from_the_corners(grid: tnframe.Array, output: str) -> list[Any]:
    """Mirror images, so that they run side by side: four quarters, or the two ends of a strip."""

    def inwards(block: tnframe.Array) -> list[Any]:
        """Four blocks in turn, where the last and smallest is the one open on all sides."""
        if block.size <= 2:
            return [name for name in block.flat if name != output]
        i, j = (-(-side // 2) for side in block.shape)
        return [
            inwards(part) for part in (block[:i, :j], block[:i, j:], block[i:, :j], block[i:, j:])
        ]

    grid = grid.T if grid.shape[1] > grid.shape[0] else grid
    middle, half = (side // 2 for side in grid.shape)
    halves = (grid[:middle], grid[middle:][::-1])
    if len(grid) > 1.4 * grid.shape[1]:
        return [[name for name in lines.flat if name != output] for lines in halves]
    return [
        inwards(part) for lines in halves for part in (lines[:, :half], lines[:, half:][:, ::-1])
    ]
