"""`tnframe analyze`."""

import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tnframe
from tnframe import data
from tnframe.cli.output import say, write_csv
from tnframe.cli.request import parse_setting
from tnframe.core.files import check_writable, replacing
from tnframe.data.reading import Reading


def analyze(
    name: str,
    sources: Sequence[str],
    settings: Sequence[str],
    reading: Reading,
    rows: int | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    if plot:
        check_writable(plot)
        if plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
            raise ValueError(
                f"A plot's file name must end in .png, .svg, .pdf or .jpg. Received: {plot}"
            )
    known = tnframe.analyses.options(name)
    arguments = dict(map(parse_setting, settings))
    options = {key: arguments.pop(key) for key in known if key in arguments}
    analysis = tnframe.analyses.create(name, **options)
    inputs = inspect.signature(analysis.run).parameters
    for key in (key for key in arguments if key not in inputs):
        choices = [*known, *(other for other in inputs if other not in ("model", "x", "y"))]
        raise ValueError(f"{name} has no setting {key!r}. Choose from: {', '.join(choices)}.")
    found = _read(sources, reading, rows)
    words = {"model": "a MODEL", "x": "DATA"}
    if found and not {"model", "x"} & found.keys() & inputs.keys():
        given = " or ".join(words[key] for key in words if key in found)
        raise ValueError(f"{name} does not take {given}. Leave it out.")
    if "model" in found and "model" not in inputs:
        say(f"{name} looks at the data alone.")
    arguments = {key: value for key, value in found.items() if key in inputs} | arguments
    for key, parameter in inputs.items():
        is_named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if is_named and parameter.default is parameter.empty and key not in arguments:
            raise ValueError(f"{name} needs {words.get(key, f'--set {key}=VALUE')}.")
    result = tnframe.analyze(analysis, **arguments)
    frame, description = result.to_frame().reset_index(), getattr(result, "description", "")
    if as_json:
        table = frame.astype(object).replace([np.nan, np.inf, -np.inf], None).to_dict("records")
        print(json.dumps({"description": description, "table": table}))
    else:
        say(description)
        write_csv([frame.columns, *frame.itertuples(index=False)])
    if plot:
        with replacing(plot) as draft:
            result.plot().figure.savefig(draft, dpi=130)
        say(f"Drew {plot}")


def _read(sources: Sequence[str], reading: Reading, count: int | None) -> dict[str, Any]:
    """A model's analyses take the rows that `evaluate` takes, and the others the training rows."""
    models = [source for source in sources if source.lower().endswith(".keras")]
    sets = [source for source in sources if source not in models]
    if len(models) > 1 or len(sets) > 1:
        raise ValueError(f"Give at most one model and one set of data. Received: {list(sources)}.")
    found: dict[str, Any] = {"model": tnframe.load_model(models[0])} if models else {}
    if not sets:
        return found
    if models:
        from tnframe.cli import scoring

        model = found["model"]
        x, y = scoring.for_analyses(model, *scoring.unseen_rows(model, sets[0], reading))
    elif data.is_table(sets[0]):
        from tnframe.data.schema import Schema
        from tnframe.data.tables import read_table

        frame, spelling = read_table(Path(sets[0]), (), reading)
        x, y = Schema.infer(frame, {}, spelling).typed(frame, spelling), None
    else:
        dataset = data.read(sets[0])
        x, y = (dataset.rows or dataset.to_predict).features(), None
    rows = np.sort(np.random.default_rng(0).permutation(len(x))[:count])
    return found | {"x": x.take(rows, axis=0), "y": None if y is None else y[rows]}
