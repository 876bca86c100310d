"""Chapter 6 of I. Convy's thesis: how mutual information grows with a patch.

It prints curves and no tables, so beside ours stand its findings.
"""

import functools
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
import pandas as pd

import tnframe
from tnframe import data
from tnframe.cli.experiments.bench import Bench
from tnframe.core.engine.arrays import Array

_SAMPLES, _SIDE = 70_000, 28
_SIDES = (2, 5, 10, 14, 20, 26)
_FIELDS = {
    "figure-6.1": ("neighbour", "boundary law"),
    "figure-6.2": ("uniform", "volume law, bent by the grid's size"),
    "figure-6.3": ("permuted", "volume law"),
}
_LUMINANCE = (0.3, 0.59, 0.11)


def _estimated(bench: Bench, name: str, x: Array, form: str) -> Any:
    """Side by side, so that a run can resume from the last one."""
    options: dict[str, Any] = {}
    if bench.setup == "published":
        options = {"estimator": "logistic", "form": form, "patience": bench.epochs or 20}
    groups = [[side] for side in _SIDES] if options else [_SIDES]

    def estimate(sides: Any) -> Array:
        found = tnframe.analyze("mutual_information", x=x, sizes=sides, **options)
        return np.stack([found.values, found.errors])

    parts = [
        bench.remembered(f"{name} {sides[0]}", x, functools.partial(estimate, sides))
        for sides in groups
    ]
    blank = tnframe.analyze("mutual_information", covariance=np.eye(_SIDE**2), sizes=_SIDES)
    values, errors = np.hstack(parts)
    return attrs.evolve(blank, values=values, errors=errors)


def _field(name: str, bench: Bench) -> pd.DataFrame:
    kind, finding = _FIELDS[name]
    strengths, frames = [s for s in ("weak", "strong") if bench.wants(s)], []
    figure = tnframe.Picture((5 * max(1, len(strengths)), 3.8), layout="constrained")
    for place, strength in enumerate(strengths, start=1):
        field, title = tnframe.GaussianField.markov(kind, strength), f"{kind} {strength}"
        bench.keep(field.plot(), f"figure-6.7-{kind}-{strength}")
        exact = tnframe.analyze("mutual_information", covariance=field.covariance)
        ours = _estimated(bench, title, field.sample(_SAMPLES), "dv")
        axes = figure.add_subplot(1, len(strengths), place, title=title.capitalize())
        exact.plot(axes, label="Exact", marker="")
        ours.plot(axes, label=f"From {_SAMPLES:,} samples", linestyle="", marker="o")
        columns = {"Exact": exact.values[np.array(_SIDES) - 1], "Ours": ours.values}
        frames.append(_frame(title, columns, ours.law, finding))
    if frames:
        bench.keep(figure, name)
    return pd.concat(frames or [pd.DataFrame()])


neighbour, uniform, permuted = (functools.partial(_field, name) for name in _FIELDS)


def _frame(title: str, columns: dict[str, Array], law: str, finding: str) -> pd.DataFrame:
    first = [""] * (len(_SIDES) - 1)
    findings = {"Our law": [law, *first], "Published": [finding, *first]}
    return pd.DataFrame({"Data": title, "Side": _SIDES, **columns, **findings})


def _images(bench: Bench) -> Iterator[tuple[str, Array]]:
    """Any images, in grey from 0 to 1, with their central 28 by 28 pixels."""
    for path in bench.all_sets():
        if not bench.wants(path.name):
            continue
        dataset = data.read(str(path))
        parts = [part for part in (dataset.rows, dataset.test) if part]
        first = parts[0].features()
        x = np.concatenate([first, *(part.features(first.shape[1:]) for part in parts[1:])])
        if x.ndim < 3 or min(x.shape[1:3]) < _SIDE:
            raise ValueError(
                f"{path} must hold images of at least 28 by 28. Its shape is {x.shape}."
            )
        top, left = ((side - _SIDE) // 2 for side in x.shape[1:3])
        x = x[:, top : top + _SIDE, left : left + _SIDE].astype("float32")
        if x.ndim == 4:
            x = x[..., :3] @ np.array(_LUMINANCE, "float32") if x.shape[3] >= 3 else x[..., 0]
        yield path.stem, (x - x.min()) / (np.ptp(x) or 1)


def _image_curves(name: str, finding: str, bench: Bench) -> pd.DataFrame:
    axes, frames = tnframe.Picture((6, 4), layout="constrained").add_subplot(), []
    for title, x in _images(bench):
        if name == "figure-6.4":
            curve = _estimated(bench, title, x, "direct")
        else:
            field = tnframe.GaussianField.fit(x)
            bench.keep(field.plot(), f"figure-6.8-{title}")
            curve = tnframe.analyze("mutual_information", covariance=field.covariance)
        curve.plot(axes, label=title.replace("$", r"\$"))
        values = curve.values[np.isin(curve.sizes, _SIDES)]
        frames.append(
            _frame(title, {"Ours": values}, curve.law, finding * (title.lower() == "mnist"))
        )
    if frames:
        bench.keep(axes.figure, name)
    return pd.concat(frames or [pd.DataFrame()])


images = functools.partial(_image_curves, "figure-6.4", "crests and falls; a fifth of figure 6.5")
fitted = functools.partial(_image_curves, "figure-6.5", "linear to a side of 15, then falls")
