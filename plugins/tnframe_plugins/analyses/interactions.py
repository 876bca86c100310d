"""The interaction decomposition of I. Convy's thesis, chapter 4."""

import math
from typing import Any

import attrs
import numpy as np
import pandas as pd
import scipy.special
from attrs import validators
from matplotlib.ticker import FuncFormatter, MaxNLocator
from sklearn.metrics import r2_score

import tnframe
from tnframe import Array

_REPORT_WORK = 4e6


@attrs.frozen(eq=False)
class Decomposition:
    """What each degree adds to each output, as `(samples, degrees, units)`.

    Attributes:
        log_magnitude: The natural logarithm of the absolute value, which holds what floats cannot.
        y: The rows' class numbers or targets, if they were given.
    """

    sign: Array
    log_magnitude: Array
    y: Array | None
    units: str
    description: str

    @property
    def values(self) -> Array:
        with np.errstate(over="ignore"):
            return self.sign * np.exp(self.log_magnitude)

    def to_frame(self) -> pd.DataFrame:
        """By degree: the mean L1 norm of the outputs, and with `y` the score alone and summed."""
        logs = scipy.special.logsumexp(self.log_magnitude, axis=(0, 2)) - math.log(len(self.sign))
        frame = pd.DataFrame({"log10_magnitude": logs / math.log(10)}).rename_axis("degree")
        if self.y is not None:
            values = self.values.clip(-1e100, 1e100).swapaxes(0, 1)
            for kind, outputs in (("individual", values), ("cumulative", values.cumsum(axis=0))):
                frame[f"{kind}_{self._measure}"] = list(map(self._score, outputs))
        return frame

    def plot(self) -> Any:
        frame = self.to_frame()
        figure = tnframe.Picture((5 + 5 * (self.y is not None), 3.6), layout="constrained")
        size, *score = figure.subplots(1, 1 + (self.y is not None), squeeze=False)[0]
        size.plot(frame["log10_magnitude"].replace(-np.inf, np.nan), ".-")
        size.yaxis.set_major_locator(MaxNLocator(6, integer=True))
        size.yaxis.set_major_formatter(FuncFormatter(lambda power, _: f"$10^{{{power:g}}}$"))
        size.set(ylabel=f"Mean L1 norm, {self.units}", title="Size of each degree")
        for axes in score:
            axes.plot(frame[f"cumulative_{self._measure}"], label="Degrees up to this one")
            axes.plot(frame[f"individual_{self._measure}"], ".", label="This degree alone")
            is_r2 = self._measure == "r2"
            axes.set(ylabel="R²" if is_r2 else "Accuracy", title="What the degrees predict")
            axes.set_ylim(-1.05 if is_r2 else 0, 1.03)
            axes.legend(frameon=False)
        for axes in (size, *score):
            axes.set_xlabel("Interaction degree")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.grid(alpha=0.3)
        return figure

    @property
    def _measure(self) -> str:
        return "accuracy" if np.asarray(self.y).ndim == 1 else "r2"

    def _score(self, outputs: Array) -> float:
        if self._measure == "r2":
            return float(r2_score(self.y, outputs))
        classes = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > 0
        return float(np.mean(classes == self.y))


@attrs.frozen
class Interactions(tnframe.Analysis):
    """Splits the outputs by how many features take part in each term.

    Attributes:
        max_degree: The last degree to compute. By default the number of features.
    """

    max_degree: int | None = attrs.field(
        default=None,
        validator=validators.optional(
            [validators.instance_of((int, np.integer)), validators.ge(0)]
        ),
    )

    def run(self, model: Any, x: Any, y: Any = None, baseline: Any = None) -> Decomposition:
        """Decomposes the outputs for the rows `x`.

        Args:
            y: Class numbers or targets, for the accuracy or R² by degree.
            baseline: The row about which terms are counted. By default x = 0 for `affine` features.
        """
        explained = tnframe.Explained(model, x)
        rows, sites, _ = explained.vectors.shape
        top = sites if self.max_degree is None else min(sites, self.max_degree)
        units = len(explained.output_names)
        fix = "Give fewer rows, or lower `max_degree`"
        tnframe.check_memory(40 * rows * (top + 1) * units, "The decomposition", fix)
        y = None if y is None else _targets(np.asarray(y), rows, explained)
        sign, logs = explained.by_degree(explained.reference(baseline), top)
        origin = "the featurization's reference point" if baseline is None else "the baseline"
        text = f"Each degree is the sum of all terms with so many features, counted from {origin}."
        return Decomposition(sign, logs, y, explained.units, f"{text} {explained.description}")

    def for_report(self, **known: Any) -> Decomposition:
        model, x, y = known["model"], known["x"], known["y"]
        explained = tnframe.Explained(model, x[:1])
        rows = slice(max(20, int(_REPORT_WORK / len(explained.feature_names) ** 2)))
        try:
            explained.reference()
            baseline = None
        except ValueError:
            baseline = np.quantile(x, 0.5, axis=0, method="lower")
        return self.run(model, x[rows], None if y is None else y[rows], baseline)


def _targets(y: Array, rows: int, explained: tnframe.Explained) -> Array:
    """Class numbers as a vector, or targets as a matrix."""
    units = len(explained.output_names)
    if (
        y.ndim == 0
        or len(y) != rows
        or y.size not in (rows, rows * units)
        or y.dtype.kind not in "biuf"
    ):
        raise ValueError(
            f"`y` needs a class number or {units} targets for each of {rows} rows. "
            f"Received an array of {y.dtype} of shape {y.shape}."
        )
    y = y.reshape(rows, -1)
    are_bits = explained.units == "raw scores" and np.isin(y, (0, 1)).all()
    if y.shape[1] < units:
        if not np.isin(y, range(units)).all():
            raise ValueError(
                f"With {units} outputs, `y` must be class numbers from 0 to {units - 1}."
            )
        return y[:, 0]
    if units == 1:
        is_classifier = "crossentropy" in str(explained.model.get_compile_config()).lower()
        return y[:, 0] if are_bits and is_classifier else y
    return y.argmax(axis=1) if are_bits and (y.sum(axis=1) == 1).all() else y
