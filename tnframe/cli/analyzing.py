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


def analyze(
    name: str,
    sources: Sequence[str],
    settings: Sequence[str],
    rows: int | None,
    plot: Path | None,
    as_json: bool,
) -> None:
    if plot:
        check_writable(plot)
    known = tnframe.analyses.options(name)
    arguments = dict(map(parse_setting, settings))
    options = {key: arguments.pop(key) for key in known if key in arguments}
    analysis = tnframe.analyses.create(name, **options)
    inputs = inspect.signature(analysis.run).parameters
    for key in (key for key in arguments if key not in inputs):
        choices = [*known, *(other for other in inputs if other not in ("model", "x", "y"))]
        raise ValueError(f"{name} has no setting {key!r}. Choose from: {', '.join(choices)}.")
    found = _read(sources, rows)
    words = {"model": "a MODEL", "x": "DATA"}
    for key in (key for key in words if key in found and not {"model", key} & inputs.keys()):
        if key == "x" or "x" not in found:
            raise ValueError(f"{name} does not take {words[key]}. Leave it out.")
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


def _read(sources: Sequence[str], rows: int | None) -> dict[str, Any]:
    """A model's analyses take the rows that `evaluate` takes, and the others the training rows."""
    models = [source for source in sources if source.lower().endswith(".keras")]
    sets = [data.read(source) for source in sources if source not in models]
    if len(models) > 1 or len(sets) > 1:
        raise ValueError(f"Give at most one model and one set of data. Received: {list(sources)}.")
    found: dict[str, Any] = {}
    if models:
        found["model"] = tnframe.load_model(models[0])
    if sets and models:
        from tnframe.cli import scoring

        examples = scoring.unseen_rows(found["model"], sets[0]).sample(rows)
        targets = scoring.targets_of(found["model"])
        found["x"] = scoring.checked_features(found["model"], examples)
        found["y"] = None if examples.y is None else targets.encode(examples.y)
        found["output_names"] = (
            targets.classes and targets.classes[-found["model"].output_shape[-1] :]
        )
    elif sets:
        found["x"] = (sets[0].rows or sets[0].to_predict).sample(rows).features()
    return found
