"""`tnframe report`."""

from pathlib import Path

import keras

import tnframe
from tnframe import data
from tnframe.cli import scoring
from tnframe.cli.output import say
from tnframe.core.files import check_writable


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report's file name must end in .html. Received: {path}")
    check_writable(path)


def report(path: Path, source: str, output: Path) -> None:
    check_page(output)
    dataset, model = data.read(source), tnframe.load_model(path)
    write(model, scoring.unseen_rows(model, dataset), output, f"{path.name} on {Path(source).name}")


def write(model: keras.Model, examples: data.Examples, output: Path, title: str) -> None:
    x, targets = scoring.checked_features(model, examples), scoring.targets_of(model)
    y = None if examples.y is None else targets.encode(examples.y)
    history = scoring.notes_of(model).get("history")
    tnframe.report(model, x, y, output, class_names=targets.classes, history=history, title=title)
    say(f"Wrote the report to {output}")
