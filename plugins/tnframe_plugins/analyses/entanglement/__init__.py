"""How much of its bonds a trained network uses."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
import scipy.special
from matplotlib.ticker import MaxNLocator

import tnframe
from tnframe import Array
from tnframe_plugins.analyses.entanglement.sweeping import cut_spectra

_MOST_WORK, _REPORT_WORK, _MOST_CURVES = 1e12, 1e10, 200


@attrs.frozen(eq=False)
class Spectra:
    """The singular values of a model's tensor across each bond or cut.

    Attributes:
        singular_values: Falling, with squares that sum to 1.
        bounds: The largest rank that the graph allows, which is the size of the cheapest cut.
        tolerance: The share of the largest singular value above which one counts in `ranks`.
    """

    names: Sequence[str]
    singular_values: Sequence[Array] = attrs.field(repr=False)
    bounds: Sequence[int]
    tolerance: float
    description: str

    @property
    def values(self) -> Array:
        """The entropies in nats."""
        return np.array([scipy.special.entr(own**2).sum() for own in self.singular_values])

    @property
    def ranks(self) -> Array:
        return np.array(
            [np.sum(own > self.tolerance * own[0]) for own in self.singular_values], int
        )

    def to_frame(self) -> pd.DataFrame:
        columns = {
            "entropy": self.values,
            "entropy_bound": list(map(math.log, self.bounds)),
            "rank": self.ranks,
            "rank_bound": self.bounds,
        }
        return pd.DataFrame(columns, pd.Index(self.names, name="cut"))

    def plot(self) -> Any:
        figure, frame = tnframe.Picture((10, 3.6), layout="constrained"), self.to_frame()
        entropy, spectra = figure.subplots(1, 2)
        entropy.plot(frame["entropy_bound"].to_numpy(), "_", c="gray", label="The graph's bound")
        entropy.plot(self.values, ".", label="Entropy")
        entropy.set(xlabel="Bond or cut", ylabel="Nats", title="Entanglement", ylim=(0, None))
        figure.legend(loc="outside lower left", ncols=2, frameon=False)
        shown = self.singular_values[:: 1 + len(self.names) // _MOST_CURVES]
        for own in shown:
            kept = own[own > self.tolerance * own[0]]
            spectra.plot(
                range(1, len(kept) + 1), kept, ".-", c="C0", ms=2, alpha=len(shown) ** -0.4
            )
        spectra.set(xlabel="Position", yscale="log", title="Singular values of each")
        for axes in (entropy, spectra):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)
        return figure


@attrs.frozen
class Entanglement(tnframe.Analysis):
    """Singular values, rank and entropy across each bond of a tree, or cuts of any network.

    Attributes:
        metric: "data", in which features are orthonormal on the training rows, or "euclidean".
        tolerance: For the numerical rank. By default 16 times the layer's rounding error.
    """

    metric: str = attrs.field(default="data", validator=attrs.validators.in_(("data", "euclidean")))
    tolerance: float | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(0.0))
    )

    def run(self, model: Any, cuts: Iterable[Iterable[int]] | None = None) -> Spectra:
        """Takes the model's one `TensorNetwork`.

        Args:
            cuts: Groups of features by name or number, each to be cut from the others. By
                default a tree's bonds, or else after each feature in the order of the cores.
        """
        return self._spectra(model, cuts, _MOST_WORK)

    def for_report(self, **known: Any) -> Spectra:
        return self._spectra(known["model"], None, _REPORT_WORK)

    def _spectra(self, model: Any, cuts: Iterable[Iterable[int]] | None, work: float) -> Spectra:
        layer = tnframe.sole_network(model)
        if cuts is None and layer.network.is_tree:
            found = _across_bonds(layer, self.metric)
            where = "each bond"
        else:
            found = _across_cuts(layer, tnframe.feature_names(model), self.metric, cuts, work)
            where = "cuts between features"
        rounding = 16 * float(np.finfo(layer.variable_dtype).eps)
        return Spectra(
            list(found),
            [values / (np.linalg.norm(values) or 1) for values, _ in found.values()],
            [bound for _, bound in found.values()],
            rounding if self.tolerance is None else self.tolerance,
            f"The entropy in nats across {where}, in the {self.metric} metric, beside the most "
            "that the graph allows. Far below that, smaller bonds would do.",
        )


def _across_bonds(layer: Any, metric: str) -> dict[str, tuple[Array, int]]:
    network, spectra, found = layer.network, layer.to_tree(metric).spectra(), {}
    for bond, sites in tnframe.branches(network).items():
        inside = {network.features[site] for site in sites}
        cut = tnframe.cheapest_cut(network, inside, {*network.features, *network.outputs} - inside)
        found[bond] = spectra[bond].values, cut.size
    return found


def _across_cuts(
    layer: Any, names: list[str], metric: str, cuts: Iterable[Iterable[int]] | None, work: float
) -> dict[str, tuple[Array, int]]:
    (network, cores), own = layer.to_network(), layer.network
    sizes = [network.sizes[index] for index in network.features]
    frames = [
        tnframe.trees.frame_of(moments[:size, :size]) if metric == "data" else np.eye(size)
        for size, moments in zip(sizes, layer.moments, strict=True)
    ]
    # The nodes that count degrees run in row-major order.
    order = list(range(len(sizes)))
    if own.degrees is None:
        order.sort(key=lambda site: own.holders[own.features[site]])
    if cuts is None:
        places = range(1, len(order))
        spectra = cut_spectra(network, cores, frames, order, places, work) if places else []
        return {f"after {names[order[k]]}": pair for k, pair in enumerate(spectra)}
    found: dict[str, tuple[Array, int]] = {}
    numbers = {name: site for site, name in enumerate(names)}
    for group in cuts:
        mask = tnframe.term_mask(
            [numbers.get(f, f) for f in np.ravel(np.array(group, object))], len(order)
        )
        if not 0 < mask.bit_count() < len(order):
            raise ValueError(f"A cut needs features on both of its sides. Received: {group!r}.")
        parted = sorted(order, key=lambda site: not mask >> site & 1)
        name = f"{len(found)}: {' & '.join(names[site] for site in parted[: mask.bit_count()])}"
        (found[name],) = cut_spectra(network, cores, frames, parted, [mask.bit_count()], work)
    return found
