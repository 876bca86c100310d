"""`tnframe report`."""

from pathlib import Path
from typing import Any

import keras

import tnframe
from tnframe.cli import scoring
from tnframe.cli.output import say
from tnframe.core.files import check_writable
from tnframe.data.reading import Reading


def check_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"A report's file name must end in .html. Received: {path}")
    check_writable(path)


def report(path: Path, source: str, reading: Reading, output: Path) -> None:
    check_page(output)
    model, title = tnframe.load_model(path), f"{path.name} on {Path(source).name}"
    write(model, *scoring.unseen_rows(model, source, reading), output, title)


def write(model: keras.Model, x: Any, y: Any, output: Path, title: str) -> None:
    x, y = scoring.for_analyses(model, x, y)
    tnframe.report(model, x, y, output, class_names=scoring.targets_of(model).classes, title=title)
    say(f"Wrote the report to {output}")
