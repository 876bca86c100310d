"""Exact Shapley values, from the multilinear extension along the path from a baseline."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import scipy.special

import tnframe
from tnframe import Array
from tnframe_plugins.analyses.shapley.attribution import Attribution

_ENTRIES_AT_ONCE = 2**22
_REPORT_IMAGES, _REPORT_WORK = 6, 2e5


@attrs.frozen
class Shapley(tnframe.Analysis):
    """Shares each output's difference from its base among the features, with no sampling.

    Attributes:
        independent: Whether to use the background's mean features, as if they were independent.
            Otherwise the result is the mean over its rows as baselines.
        pairs: Whether to add the pairwise interaction values, at one more run for each feature.
    """

    independent: bool = attrs.field(default=False, validator=attrs.validators.in_((False, True)))
    pairs: bool = attrs.field(default=False, validator=attrs.validators.in_((False, True)))

    def run(
        self,
        model: Any,
        x: Any,
        baseline: Any = None,
        background: Any = None,
        feature_names: Sequence[Any] | None = None,
        output_names: Sequence[Any] | None = None,
    ) -> Attribution:
        """Explains the rows `x` against one row `baseline`, or against the rows `background`.

        With neither, the baseline is the featurization's reference point, x = 0 for `affine`.
        """
        if baseline is not None and background is not None:
            raise ValueError("Give `baseline` or `background`, and not both.")
        explained = tnframe.Explained(model, x, feature_names, output_names)
        if background is None:
            origins = explained.reference(baseline)[None]
            against = "the featurization's reference point" if baseline is None else "the baseline"
        else:
            origins = explained.featurize(background, "background")
            against = f"a background of {len(origins):,} rows"
            if self.independent:
                origins = origins.mean(axis=0, keepdims=True)
                against += ", with its features taken as independent"
        rows, sites, _ = explained.vectors.shape
        units = len(explained.output_names)
        entries = rows * sites * units * (1 + sites * self.pairs)
        tnframe.check_memory(16 * entries, "The result", "Give fewer rows")

        values = _integrate(explained, origins, False)[:, 0]
        pairs = None
        if self.pairs:
            pairs = _integrate(explained, origins, True) / 2
            diagonal = (slice(None), range(sites), range(sites))
            pairs[diagonal] = 0
            pairs[diagonal] = values - pairs.sum(axis=2)
        is_plain = explained.keeps_features and explained.x[0].size == sites
        return Attribution(
            values=values,
            base_values=explained.outputs(origins).mean(axis=0),
            interaction_values=pairs,
            data=explained.x.reshape(rows, sites) if is_plain else None,
            images=explained.x if len(explained.shape) == 2 and explained.x.ndim > 2 else None,
            shape=explained.shape,
            feature_names=explained.feature_names,
            output_names=explained.output_names,
            units=explained.units,
            description=f"Each feature's exact share of the outputs, against {against}. "
            f"{explained.description}",
        )

    def for_report(self, **known: Any) -> Attribution:
        model, x = known["model"], known["x"]
        shape = tnframe.Explained(model, x[:1]).shape
        rows = (
            _REPORT_IMAGES if len(shape) == 2 else max(5, int(_REPORT_WORK / math.prod(shape) ** 2))
        )
        method = attrs.evolve(self, independent=True)
        return method.run(model, x[:rows], background=x, output_names=known["output_names"])


def _integrate(explained: tnframe.Explained, origins: Array, in_pairs: bool) -> Array:
    """The mean over origins of ∫ Δ·∂f/∂h dt on the line to each row: `(rows, 1, sites, units)`.

    With `in_pairs`, the second axis is a site whose vector is held at its Δ.
    """
    rows, sites, width = explained.vectors.shape
    # The integrand is a polynomial in t, so Gauss-Legendre quadrature is exact.
    top = min(sites, max(explained.layer.degrees or [sites]))
    points, weights = scipy.special.roots_sh_legendre(max(1, math.ceil(top / 2)))
    cases = (rows, sites if in_pairs else 1, len(origins), len(points))
    units, total = len(explained.output_names), math.prod(cases)
    sums = np.zeros((*cases[:2], sites, units))
    size = 512 * max(1, _ENTRIES_AT_ONCE // (512 * sites * width * units))
    for start in tnframe.track(range(0, total, size), "Shapley values"):
        row, held, origin, point = np.unravel_index(range(start, min(start + size, total)), cases)
        steps = explained.vectors[row] - origins[origin]
        vectors = origins[origin] + points[point, None, None] * steps
        if in_pairs:
            vectors[range(len(row)), held] = steps[range(len(row)), held]
        slopes = explained.sensitivities(vectors, total)
        terms = np.einsum("busd,bsd->bsu", slopes, steps * weights[point, None, None])
        _, firsts = np.unique(row * sites + held, return_index=True)
        sums[row[firsts], held[firsts]] += np.add.reduceat(terms, firsts)
    return sums / len(origins)
