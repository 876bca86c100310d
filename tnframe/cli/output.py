"""Results on standard output, and messages on standard error."""

import csv
import re
import sys
from collections.abc import Iterable
from typing import Any


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def write_csv(rows: Iterable[Iterable[Any]]) -> None:
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: Any) -> Any:
    """Keeps a spreadsheet from taking a name for a formula."""
    is_formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"[-+][\d.]+(e[-+]?\d+)?", cell) else cell
