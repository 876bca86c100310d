"""Chapter 5 of I. Convy's thesis: the bonds of a chain of 784 features. It needs no data."""

import math
from typing import Any

import numpy as np
import pandas as pd

import tnframe
from tnframe.cli.experiments.bench import Bench

_FEATURES = 784
_DRAWN_DEGREES = (1, 2, 3, 5, 10, 50, 100, 300)
_COUNTED_DEGREES = (*range(1, 60), *range(60, _FEATURES, 12), _FEATURES)
_COLUMNS = ["Quantity", "Ours", "Published"]


def _bounds(degree: int, embedded: bool = False) -> Any:
    return tnframe.analyze("rank_bounds", features=_FEATURES, max_degree=degree, embedded=embedded)


def _draw_profiles(bench: Bench, name: str, with_embedded: bool) -> None:
    figure = tnframe.Picture((13, 6), layout="constrained")
    for axes, degree in zip(figure.subplots(2, 4).flat, _DRAWN_DEGREES, strict=True):
        _bounds(degree).plot(axes, label="Zeroed")
        if with_embedded:
            _bounds(degree, True).plot(axes, label="Embedded", linestyle="--")
            axes.legend(frameon=False)
    bench.keep(figure, name)


def profiles(bench: Bench) -> pd.DataFrame:
    _draw_profiles(bench, "figure-5.1", False)
    rows = [
        ("Cut of the largest bond, degree 2", 1 + _bounds(2).values.argmax(), 392),
        ("Cut from which degree 3 is level", 1 + _bounds(3).values.argmax(), 40),
        ("Cut of the largest bond, degree 5", 1 + _bounds(5).values.argmax(), 112),
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def parameters(bench: Bench) -> pd.DataFrame:
    found = [_bounds(degree) for degree in tnframe.track(_COUNTED_DEGREES, "Counting")]
    figure = tnframe.Picture((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Degree", ylabel="log₁₀ of the count")
    for name, label in (("parameters", "Parameters of the chain"), ("terms", "Coefficients")):
        axes.plot(_COUNTED_DEGREES, [math.log10(getattr(one, name)) for one in found], label=label)
    axes.legend(frameon=False)
    bench.keep(figure, "figure-5.2")
    rows = [
        ("Parameters, degree 2", f"{found[1].parameters:,}", "over 10,000,000"),
        ("Coefficients, degree 2", f"{found[1].terms:,}", "about 300,000"),
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def ratios(bench: Bench) -> pd.DataFrame:
    found = [
        _bounds(degree, True).parameters / _bounds(degree).parameters
        for degree in tnframe.track(_COUNTED_DEGREES, "Counting")
    ]
    figure = tnframe.Picture((6, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Degree", ylabel="Parameters, embedded over zeroed")
    axes.plot(_COUNTED_DEGREES, found)
    bench.keep(figure, "figure-5.3")
    rows = [("Least ratio", min(found), "of order 1"), ("Largest ratio", max(found), "below 1")]
    return pd.DataFrame(rows, columns=_COLUMNS)


def embedding(bench: Bench) -> pd.DataFrame:
    _draw_profiles(bench, "figure-5.4", True)
    shares = [(j, _bounds(j, True).values / _bounds(j).values) for j in _DRAWN_DEGREES]
    rows = [
        (f"Embedded over zeroed, degree {j}", f"{np.min(own):.2f} to {np.max(own):.2f}", "below 1")
        for j, own in shares
    ]
    return pd.DataFrame(rows, columns=_COLUMNS)
