"""Projected entangled pair states."""

import itertools
import math

import attrs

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
        sweeps = [[name for name in sweep if name != output] for sweep in _from_the_corners(grid)]
        edges = EdgeList(
            cores, bonds, output, dict.fromkeys(inner if self.tied else (), "site"), sweeps, grid
        )
        return edges.wire(sites, self.bond_dim, self.max_bond)


def _from_the_corners(grid: list[list[str]]) -> list[list[str]]:
    """Line by line from each corner to the middle, or on a strip from its two ends."""
    if len(grid[0]) > len(grid):
        grid = [list(line) for line in zip(*grid, strict=True)]
    middle, half = len(grid) // 2, len(grid[0]) // 2
    halves = (grid[:middle], grid[middle:][::-1])
    if len(grid) > 1.4 * len(grid[0]):
        return [[name for line in lines for name in line] for lines in halves]
    return [
        [name for line in lines for name in (line[half:][::-1] if mirrored else line[:half])]
        for lines in halves
        for mirrored in (False, True)
    ]
