"""The coefficients of single terms of a model."""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

import tnframe
from tnframe import Array

_MOST_BARS = 20


@attrs.frozen(eq=False)
class Terms:
    """Some terms of a model.

    Attributes:
        features: The names of each term's features.
        coefficients: For each term, `(units,)`, with a further axis for each of its features that
            has more than one component beside the constant.
        values: `(terms, units)`: each term's root mean square over the rows, if its features were
            independent. Unlike a coefficient, that does not depend on their units.
    """

    features: Sequence[tuple[str, ...]]
    coefficients: Sequence[Array]
    values: Array
    output_names: Sequence[str]
    units: str
    description: str

    def to_frame(self) -> pd.DataFrame:
        """Each term's strength over all outputs, and its coefficients for the strongest one."""
        strongest = self.values.argmax(axis=1)
        columns = {
            "degree": list(map(len, self.features)),
            "strength": np.sqrt(np.mean(self.values**2, axis=1)),
            "output": [self.output_names[unit] for unit in strongest],
            "coefficient": [
                c[unit].tolist() for c, unit in zip(self.coefficients, strongest, strict=True)
            ],
        }
        names = [" & ".join(term) or "(constant)" for term in self.features]
        return pd.DataFrame(columns, pd.Index(names, name="features"))

    def plot(self) -> Any:
        frame = self.to_frame()[:_MOST_BARS][::-1]
        figure = tnframe.Picture((6.5, 1 + 0.22 * len(frame)), layout="constrained")
        axes = figure.add_subplot(xlabel=f"Root mean square of the term, {self.units}")
        axes.barh(
            range(len(frame)),
            frame["strength"],
            color=[f"C{k - 1}" if k else "C7" for k in frame["degree"]],
        )
        axes.set_yticks(range(len(frame)), [name[:60] for name in frame.index], parse_math=False)
        return figure


@attrs.frozen
class Coefficients(tnframe.Analysis):
    """The terms of named sets of features, or else the strongest single features and pairs.

    Attributes:
        top: How many single features and how many pairs to find.
    """

    top: int = attrs.field(default=10, validator=tnframe.positive_integer)

    def run(
        self,
        model: Any,
        x: Any,
        terms: Iterable[Iterable[Any]] | None = None,
        baseline: Any = None,
        feature_names: Sequence[Any] | None = None,
        output_names: Sequence[Any] | None = None,
    ) -> Terms:
        """Reads the terms off the model. The rows `x` give their strengths.

        Args:
            terms: Sets of features, each by its name or its row-major number.
            baseline: The row about which the model is expanded. By default x = 0 for `affine`.
        """
        explained = tnframe.Explained(model, x, feature_names, output_names)
        expansion = _Expansion(explained, explained.reference(baseline))
        names = explained.feature_names
        sets = expansion.strongest(self.top) if terms is None else [_sites(t, names) for t in terms]
        if not sets:
            raise ValueError("`terms` needs at least one set of features, such as [(0, 1)].")
        coefficients, strengths = zip(*map(expansion.term, sets), strict=True)
        text = "The strongest single features and pairs" if terms is None else "Terms"
        return Terms(
            [tuple(names[site] for site in sites) for sites in sets],
            coefficients,
            np.stack(strengths),
            explained.output_names,
            explained.units,
            f"{text} of the model as a polynomial in its feature vectors, after any rescaling. "
            f"{explained.description}",
        )

    def for_report(self, **known: Any) -> Terms:
        """About a typical row, as a table's model is anyway, so that constant features are weak."""
        x, names = known["x"], known["output_names"]
        if tnframe.schema_of(known["model"]):
            return self.run(known["model"], x, output_names=names)
        typical = np.quantile(x, 0.5, axis=0, method="lower")
        result = self.run(known["model"], x, baseline=typical, output_names=names)
        return attrs.evolve(
            result, description=f"{result.description} It is expanded about each feature's median."
        )


class _Expansion:
    """The model as a polynomial in each vector's difference from a reference."""

    def __init__(self, explained: tnframe.Explained, reference: Array) -> None:
        self._explained, self._reference = explained, reference
        steps = explained.vectors - reference
        moments = np.einsum("bsi,bsj->sij", steps, steps) / len(steps)
        values, vectors = np.linalg.eigh(moments)
        self._roots = vectors * np.sqrt(values.clip(0))[:, None]
        network = explained.layer.network
        self._constants = constants = explained.layer.constants
        # A component that is the constant itself never differs from the reference.
        self._components = [
            [k for k in range(network.sizes[index]) if np.flatnonzero(constant).tolist() != [k]]
            for index, constant in zip(network.features, constants, strict=True)
        ]

    def term(self, sites: Sequence[int]) -> tuple[Array, Array]:
        """A term's coefficients and its strength."""
        components = [self._components[site] for site in sites]
        shape = list(map(len, components))
        tnframe.check_memory(
            16 * math.prod(shape) * self._reference.size, "This term", "Name fewer features"
        )
        vectors = np.tile(self._reference, (math.prod(shape), 1, 1))
        places = np.indices(shape).reshape(len(sites), len(vectors))
        for site, own, place in zip(sites, components, places, strict=True):
            # A step in one component, less what it would add to the constant.
            steps = np.eye(vectors.shape[2]) - np.outer(
                self._constants[site], self._reference[site]
            )
            vectors[:, site] = steps[own][place]
        outputs = self._explained.outputs(vectors) - self._explained.offset * bool(sites)
        tensor = outputs.T.reshape(-1, *shape)
        roots = (self._roots[site][own] for site, own in zip(sites, components, strict=True))
        weighted = functools.reduce(lambda t, root: np.tensordot(t, root, (1, 0)), roots, tensor)
        strength = np.linalg.norm(weighted.reshape(len(tensor), -1), axis=1)
        return tensor.reshape(-1, *(size for size in shape if size > 1)), strength

    def strongest(self, count: int) -> list[tuple[int, ...]]:
        sites, width = self._reference.shape

        def squares(vectors: Array) -> Array:
            slopes = self._explained.sensitivities(vectors, sites * width)
            return np.sum(np.einsum("busd,sdk->busk", slopes, self._roots) ** 2, axis=(1, 3))

        singles, pairs = squares(self._reference[None])[0], []
        for group in tnframe.track(
            np.array_split(range(sites), math.ceil(sites * width / 512)), "Pairs"
        ):
            vectors = np.tile(self._reference, (len(group), width, 1, 1))
            vectors[range(len(group)), :, group] = self._roots[group].swapaxes(1, 2)
            pairs.append(
                squares(vectors.reshape(-1, sites, width)).reshape(-1, width, sites).sum(1)
            )
        above = np.triu_indices(sites, 1)
        best = np.argsort(-np.concatenate(pairs)[above], kind="stable")[:count]
        found = np.argsort(-singles, kind="stable")[:count, None].tolist()
        return list(map(tuple, found + np.transpose(above)[best].tolist()))


def _sites(term: Any, names: Sequence[str]) -> tuple[int, ...]:
    if isinstance(term, str) or not isinstance(term, Iterable):
        raise ValueError(
            f"Each term is a set of features, such as ({term!r},). Received: {term!r}."
        )
    sites = []
    for feature in term:
        site = names.index(feature) if isinstance(feature, str) and feature in names else feature
        if not isinstance(site, int | np.integer) or site not in range(len(names)) or site in sites:
            raise ValueError(
                f"A term names each feature once, by a number from 0 to {len(names) - 1} or a name "
                f"such as {names[0]!r}. Received: {feature!r}."
            )
        sites.append(int(site))
    return tuple(sites)
