"""What `mutual_information` returns."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import attrs
import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

import tnframe
from tnframe import Array

# A law is named if it misses the curve by at most this share, and the other by clearly more.
_LARGEST_MISFIT, _CLEARLY = 0.12, 1.5
_MOST_NAMES = 40


@attrs.frozen(eq=False)
class Information:
    """The information in nats between each group of features and the features set against it.

    Attributes:
        errors: Two standard errors of each value, from the finite sample. 0 for exact values.
        groups: The numbers of the inner and of the outer sites of each.
    """

    values: Array
    errors: Array
    groups: Sequence[tuple[Array, Array]] = attrs.field(repr=False)
    method: str

    @property
    def description(self) -> str:
        return f"The mutual information in nats between the two groups. {self.method}"

    def smallest_bond(self, network: tnframe.Network | None = None) -> int:
        """The least bond size with which a network's graph can hold the root of this density.

        The entanglement across n bonds of size r is at most n ln r, and at least the information.
        Without a network, one bond crosses each cut.
        """
        counts = np.ones(len(self.values))
        if network:
            # With even bonds and features too large to cut, the cheapest cut has the fewest bonds.
            sizes = dict.fromkeys(network.sizes, 2) | dict.fromkeys(network.features, 2**40)
            even, names = attrs.evolve(network, sizes=sizes), np.array(network.features, object)
            if (last := max(max(map(max, pair)) for pair in self.groups)) >= len(names):
                raise ValueError(f"The network needs {last + 1} features. It has {len(names)}.")
            cuts = (tnframe.cheapest_cut(even, names[a], names[b]) for a, b in self.groups)
            counts = np.array([math.log2(cut.size) for cut in cuts])
        return int(self._bonds(counts).max())

    def _bonds(self, counts: Array) -> Array:
        least = (self.values - self.errors).clip(0) / counts.clip(1e-300)
        return np.ceil(np.exp(least.clip(max=700)) - 1e-9)

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"nats": self.values, "error": self.errors}).rename_axis("groups")

    def plot(self) -> Any:
        figure = tnframe.Picture((6, 1.4), layout="constrained")
        axes = figure.add_subplot(xlabel="Mutual information, nats", yticks=[])
        axes.barh(range(len(self.values)), self.values, xerr=self.errors, capsize=4)
        return figure


@attrs.frozen(eq=False)
class Curve(Information):
    """The information between a centred patch and the rest, for each side of the patch.

    Attributes:
        boundaries: The number of pairs of neighbours that each patch's border parts.
    """

    sizes: Sequence[int]
    boundaries: Array

    @cached_property
    def fits(self) -> dict[str, Array]:
        """The nearest multiple of the border, and of the inner sites times the outer ones."""
        volumes = np.array([len(inner) * len(outer) for inner, outer in self.groups], float)
        shapes = {"boundary": self.boundaries.astype(float), "volume": volumes}
        return {
            law: shape * (shape @ self.values) / (shape @ shape) for law, shape in shapes.items()
        }

    @property
    def law(self) -> str:
        """One of "boundary", "volume" and "neither"."""
        misses = {law: np.linalg.norm(fit - self.values) for law, fit in self.fits.items()}
        best, other = sorted(misses, key=misses.__getitem__)
        size, noise = np.linalg.norm(self.values), np.linalg.norm(self.errors)
        fits = misses[best] <= _LARGEST_MISFIT * size + noise
        is_clear = misses[other] > _CLEARLY * max(misses[best], noise / 2, 1e-9 * (1 + size))
        return best if fits and is_clear else "neither"

    @property
    def description(self) -> str:
        law = "neither a boundary nor a volume" if self.law == "neither" else f"a {self.law}"
        return (
            f"The mutual information in nats between a centred patch and the rest. {self.method} "
            f"It follows {law} law. To hold the root of this density, a grid needs bonds of at "
            f"least {self._bonds(self.boundaries).max():.6g}, and a single bond across a "
            f"patch's border needs {self.smallest_bond():.6g}."
        )

    def to_frame(self) -> pd.DataFrame:
        frame = super().to_frame().set_axis(pd.Index(self.sizes, name="side"))
        return frame.assign(
            grid_bond=self._bonds(self.boundaries), single_bond=self._bonds(np.ones(len(frame)))
        )

    def plot(self, axes: Any = None, **style: Any) -> Any:
        """With both laws' fits, or alone on given axes."""
        order = np.argsort(self.sizes)
        sizes, values, errors = np.array(self.sizes)[order], self.values[order], self.errors[order]
        if axes is None:
            axes = tnframe.Picture((6, 3.8), layout="constrained").add_subplot()
            for (law, fit), dashes in zip(self.fits.items(), ("--", ":"), strict=True):
                axes.plot(sizes, fit[order], dashes, c="gray", label=f"Nearest {law} law")
            style = {"label": "Mutual information", **style}
        (line,) = axes.plot(sizes, values, **{"marker": ".", **style})
        axes.fill_between(sizes, values - errors, values + errors, fc=line.get_color(), alpha=0.2)
        axes.set(xlabel="Side of the patch", ylabel="Nats")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(frameon=False)
        return axes.figure


@attrs.frozen(eq=False)
class Pairs:
    """The information in nats between every two features. The diagonal has their entropies."""

    values: Array
    names: Sequence[str]
    description = (
        "The mutual information in nats between every two features, from counts. Numbers are put "
        "into bins, which can only lower it."
    )

    def to_frame(self) -> pd.DataFrame:
        """Each pair once, the most dependent first."""
        above, names = np.triu_indices(len(self.names), 1), np.array(self.names, object)
        columns = {"feature": names[above[0]], "other": names[above[1]], "nats": self.values[above]}
        return pd.DataFrame(columns).set_index("feature").sort_values("nats", ascending=False)

    def plot(self) -> Any:
        figure = tnframe.Picture((6.5, 5.2), layout="constrained")
        axes = figure.add_subplot()
        shown = np.where(np.eye(len(self.names), dtype=bool), np.nan, self.values)
        figure.colorbar(axes.imshow(shown, cmap="Blues", vmin=0), label="Mutual information, nats")
        if len(self.names) <= _MOST_NAMES:
            labels = [name[:24] for name in self.names]
            axes.set_xticks(range(len(labels)), labels, rotation=90, size=8, parse_math=False)
            axes.set_yticks(range(len(labels)), labels, size=8, parse_math=False)
        return figure
