"""The bond sizes that a family of polynomials needs."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

import tnframe
from tnframe import Array


def exact_array(integers: Sequence[int]) -> Array:
    """int64 where that holds them all, and otherwise Python's integers."""
    return np.array(integers, "int64" if max(integers, default=0) < 2**63 else object)


@attrs.frozen(eq=False, kw_only=True)
class Profile:
    """One rank for each cut of a chain, or for each bond of a tree.

    Attributes:
        sides: The number of features to the left of each cut, or in each bond's branch.
        parameters: The entries of the cores of a network with these bonds.
        terms: The number of coefficients of each output.
        inter_partition: For a set of terms, 2 more than the number that cross each cut. The rank
            cannot exceed that, whatever terms are added within either side.
    """

    values: Array
    sides: Sequence[int] = attrs.field(repr=False)
    bonds: Sequence[str] | None = attrs.field(repr=False)
    max_degree: int
    parameters: int
    terms: int
    inter_partition: Array | None = None
    description: str

    def to_frame(self) -> Any:
        import pandas as pd

        index = pd.Index(self.bonds or self.sides, name="bond" if self.bonds else "cut")
        columns = {
            "features": self.sides if self.bonds else None,
            "rank": pd.Series(self.values, index, self.values.dtype),
            "inter_partition": self.inter_partition,
        }
        return pd.DataFrame({name: c for name, c in columns.items() if c is not None}, index)

    def plot(self, axes: Any = None, **style: Any) -> Any:
        """Each rank against the number of features on one side, on new axes or on these."""
        axes = axes or tnframe.Picture((6, 3.6), layout="constrained").add_subplot()
        ranks = self.values.tolist()
        is_huge = max(ranks, default=1) > 1e300
        heights = list(map(math.log10 if is_huge else float, ranks))
        axes.plot(self.sides, heights, "." if self.bonds else "", **style)
        axes.set(
            xlabel="Features in the bond's branch" if self.bonds else "Features left of the cut",
            ylabel="log₁₀ of the bond size" if is_huge else "Bond size",
            title=f"Degree {self.max_degree}",
            ylim=(0, max(axes.get_ylim()[1], 1.05 * max(heights, default=1))),
        )
        return axes.figure
