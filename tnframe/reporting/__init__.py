"""`tnframe.report`: one HTML file that says what a model has learned."""

import base64
import io
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import keras
import numpy as np
import pandas as pd

from tnframe import tabular
from tnframe.core.engine.arrays import Array
from tnframe.core.engine.costs import cost
from tnframe.core.files import check_writable, replacing
from tnframe.core.limits import as_numbers
from tnframe.core.network.drawing import draw
from tnframe.core.registry.registries import analyses
from tnframe.layers.classes import class_numbers, class_threshold, was_trained_on_classes
from tnframe.layers.inspection import network_layers, notes_of
from tnframe.progress import track
from tnframe.reporting import plots

_MOST_ROWS, _MOST_LINES = 2000, 20


class Section(NamedTuple):
    title: str
    text: str = ""
    picture: str | None = None
    table: Any = None


def report(
    model: keras.Model,
    x: Any,
    y: Array | None,
    path: str | os.PathLike[str],
    *,
    class_names: Sequence[Any] | None = None,
    history: Mapping[str, Sequence[float]] | None = None,
    title: str = "Model report",
) -> None:
    """Writes the network, the training curves, the errors and each analysis that applies.

    Args:
        y: Class numbers, targets, or None. For an estimator, its labels.
        class_names: Makes it a classifier's report. So do class numbers or a cross-entropy.
        history: By default that of the model's last `fit`.
    """
    check_writable(path)
    model = tabular.keras_model(model)
    notes = notes_of(model)
    if schema := tabular.schema_of(model):
        x, y = schema.typed(x), tabular.class_numbers_of(model, y)
        outputs = tabular.scores(model, schema.encode(x))
    else:
        outputs = model.predict(as_numbers("x", x), 256, verbose=0).reshape(len(x), -1)
    class_names = notes.get("classes") if class_names is None else class_names
    if y is not None:
        y = np.asarray(y)
        if len(y) != len(x) or y.size not in (len(x), outputs.size):
            raise ValueError(
                f"`y` needs a class number or {outputs.shape[1]} targets for each of {len(x)} "
                f"rows. Received the shape {y.shape}."
            )
        if class_names is None and (y.size < outputs.size or was_trained_on_classes(model)):
            class_names = range(max(2, outputs.shape[1]))
    names = None if class_names is None else list(map(str, class_names))
    if names and len(names) != max(2, outputs.shape[1]):
        raise ValueError(
            f"`class_names` needs {max(2, outputs.shape[1])} names. Received: {names}."
        )

    sections = [
        Section(
            "Network",
            f"The layer {layer.name!r} has {cost(layer.network)}.",
            _embed(draw(layer.network)),
        )
        for layer in network_layers(model)
    ]
    history = history or getattr(model, "history", None) or notes.get("history")
    history = getattr(history, "history", history)
    if history:
        sections.append(Section("Training", "", _embed(plots.curves(history))))
    if y is not None:
        text, figure = (
            plots.confusion(class_numbers(outputs, class_threshold(model)), y, names)
            if names
            else plots.residuals(outputs, y)
        )
        sections.append(Section("Errors", text, _embed(figure)))
    # Files are often sorted by label, and analyses take the first rows.
    rows = np.random.default_rng(0).permutation(len(x))[:_MOST_ROWS]
    sample = x.iloc[rows] if isinstance(x, pd.DataFrame) else np.asarray(x)[rows]
    known = {"model": model, "x": sample, "y": None if y is None else y[rows]}
    skipped: list[Section] = []
    sections += _analyses({**known, "output_names": names and names[-outputs.shape[1] :]}, skipped)

    pages = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
    pages.filters["cell"] = _cell
    page = pages.get_template("page.html").render(
        title=title, rows=len(x), sections=sections, skipped=skipped, most_lines=_MOST_LINES
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8")


def _analyses(known: Mapping[str, Any], skipped: list[Section]) -> Iterator[Section]:
    networks = {layer.name: layer.network for layer in network_layers(known["model"])}
    for name in track(analyses.names(), "Analysing"):
        # One plugin's fault must not cost the other sections.
        try:
            analysis = analyses.create(name)
            analysis.check(networks)
            if (result := analysis.for_report(**known)) is not None:
                text, table = getattr(result, "description", ""), result.to_frame()
                yield Section(
                    name.replace("_", " ").capitalize(), text, _embed(result.plot()), table
                )
        except Exception as error:
            skipped.append(Section(name, str(error)))
            if not isinstance(error, ValueError):
                warnings.warn(f"The analysis {name!r} failed: {error!r}", stacklevel=3)


def _embed(drawn: Any) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The page's tables have the names that the plots' font cannot show.
        warnings.filterwarnings("ignore", "Glyph")
        drawn.figure.savefig(buffer, format="png", dpi=150, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, np.ravel(value)[:6])) + ", …" * (np.size(value) > 6)
    return f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
