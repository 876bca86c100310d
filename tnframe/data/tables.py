"""CSV, TSV, Excel and Parquet files, as people save them."""

import csv
import io
import itertools
import re
import statistics
import warnings
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
import pyarrow.parquet
import python_calamine

from tnframe.core.limits import check_memory
from tnframe.data import cells
from tnframe.data.cells import Spelling
from tnframe.data.reading import Reading
from tnframe.data.schema import name_key

_SEPARATORS = "\t;|,"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_LINES_SEEN, _LINES_ABOVE = 200, 50
_FIX = "Use fewer rows"
_TOTAL = "(grand )?(total|sum)s?:?"


class Table(NamedTuple):
    frame: pd.DataFrame
    spelling: Spelling


def read_table(path: Path, wanted: Sequence[str], reading: Reading) -> Table:
    """Cells are text, but for Parquet's. The header is the line with the most `wanted` names."""
    suffix, separator = path.suffix.lower(), None
    check_memory(6 * path.stat().st_size, f"Reading {path}", _FIX)
    try:
        if suffix in (".parquet", ".pq"):
            frame = _read_parquet(path)
        elif suffix in (".csv", ".tsv", ".tab", ".txt"):
            frame, separator = _read_delimited(path, wanted)
        else:
            frame, separator = _read_sheet(path, wanted, reading.sheet), "sheet"
    except (
        pyarrow.ArrowException,
        python_calamine.CalamineError,
        zipfile.BadZipFile,
        csv.Error,
    ) as error:
        raise ValueError(f"Cannot read {path}: {error}. Mend it, or save it again.") from error
    if frame.empty:
        raise ValueError(
            f"{path} has no rows. It needs a line of names and then a line for each row."
        )
    empty = cells.keys(pd.Series(reading.empty, dtype=cells.TEXT))
    for place in range(frame.shape[1] if reading.empty else 0):
        column = frame.iloc[:, place]
        frame.isetitem(place, column.mask(cells.keys(column).isin(empty)))
    told = [field for field in ("decimal", "date_order") if getattr(reading, field)]
    return Table(frame, Spelling(separator, reading.decimal, reading.date_order, told))


def _read_parquet(path: Path) -> pd.DataFrame:
    facts = pyarrow.parquet.read_metadata(path)
    check_memory(16 * facts.num_rows * facts.num_columns, f"Reading {path}", _FIX)
    frame = pd.read_parquet(path)
    return frame.reset_index(drop=not all(frame.index.names))


def _read_sheet(path: Path, wanted: Sequence[str], sheet: str | None) -> pd.DataFrame:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_memory(4 * sum(i.file_size for i in archive.infolist()), f"Reading {path}", _FIX)
    options: dict[str, Any] = {"header": None, "dtype": object, "keep_default_na": False}
    grid = pd.read_excel(path, sheet or 0, engine="calamine", **options).map(_sheet_text)
    top = _header(grid[:_LINES_SEEN].to_numpy().tolist(), wanted)
    return _tidy(grid[top:].astype(cells.TEXT))


def _sheet_text(cell: Any) -> str:
    """A fourth decimal shows that a number's point is no mark of thousands."""
    text = cells.as_text(cell)
    return text + "0" * (isinstance(cell, float) and text[-4:-3] == ".")


def read_text(path: Path) -> str:
    check_memory(6 * path.stat().st_size, f"Reading {path}", _FIX)
    readings = charset_normalizer.from_path(
        path, threshold=9, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # Its own ranking can take rare signs in sound UTF-8 for a reason to prefer another.
    found = min(readings, key=lambda reading: reading.encoding == _ENCODINGS[-1], default=None)
    if found is None:
        raise ValueError(f"{path} is not text in a usual encoding. Save it as UTF-8.")
    return str(found)


def _read_delimited(path: Path, wanted: Sequence[str]) -> tuple[pd.DataFrame, str]:
    text = read_text(path)
    start = text[: 2**22]

    def records(separator: str) -> list[tuple[list[str], int]]:
        """The first ones, each with the number of lines up to its end."""
        reader = csv.reader(
            io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True
        )
        return [(row, reader.line_num) for row in itertools.islice(reader, _LINES_SEEN)]

    def regularity(separator: str) -> tuple[int, int]:
        rows = [row for row, _ in records(separator)]
        widths = [len(row) for row in rows if len(row) > 1]
        known = max((_known(row, wanted) for row in rows[:_LINES_ABOVE]), default=0)
        return known, widths.count(statistics.mode(widths or [0]))

    separator = max(_SEPARATORS, key=regularity)
    rows = records(separator)
    if not any("".join(row).strip() for row, _ in rows):
        return pd.DataFrame(), separator
    top = _header([row for row, _ in rows], wanted)
    width, above = len(rows[top][0]), rows[top - 1][1] if top else 0
    skipped = sum(map(len, itertools.islice(io.StringIO(start, newline=""), above)))
    # For pyarrow, a quote opens a cell only as its first character.
    mark = re.escape(separator)
    text = re.sub(rf'{mark} +"(?!["\r\n{mark}])', f'{separator}"', text[skipped:])
    source, is_closed = pyarrow.BufferReader(text.encode()), text[-999:].rstrip().endswith('"')
    del text

    def on_uneven(row: Any) -> str:
        if sum(bool(cell.strip()) for cell in row.text.split(separator)) > 1:
            return "error"
        if row.text.strip(f" \t{separator}"):
            warnings.warn(f"Skipped a line that is no row: {row.text[:80]!r}", stacklevel=2)
        return "skip"

    names = list(map(str, range(width)))
    grid = pyarrow.csv.read_csv(
        source,
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, invalid_row_handler=on_uneven
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.large_string())),
    )
    lines = str(grid[-1][-1]).strip().splitlines()
    if len(lines) > 1 and not is_closed:
        raise ValueError(
            f"In {path}, the quote before {lines[0][:60]!r} is never closed. Close it."
        )
    return _tidy(grid.to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))), separator


def _known(row: Sequence[str], wanted: Sequence[str]) -> int:
    return len({*map(name_key, row)} & {*map(name_key, wanted)})


def _header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int:
    """The first of the lines with the most known names, or else that is about as full as any."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = statistics.median([count for count in filled if count] or [0])

    def fitness(line: int) -> tuple[int, bool]:
        return _known(rows[line], wanted), filled[line] > 0.6 * usual

    return max(range(min(len(rows), _LINES_ABOVE)), key=fitness, default=0)


def _tidy(grid: pd.DataFrame) -> pd.DataFrame:
    """Takes the first line as names. Drops empty margins, and lines that are no rows."""
    if grid.empty:
        return grid
    columns = {}
    is_blank = is_header = pd.Series(True, grid.index[1:])
    for place, (_, column) in enumerate(grid.items()):
        column = column.str.strip()
        name, body = column.iloc[0], column.iloc[1:]
        if name or (body != "").any():
            columns[place] = body.rename(name or f"unnamed {place + 1}")
            is_blank, is_header = is_blank & (body == ""), is_header & (body == name)
    if not columns:
        return pd.DataFrame()
    frame = pd.concat(columns.values(), axis=1)
    if inner := np.sum(is_blank & (~is_blank)[::-1].astype(bool).cummax()[::-1]):
        warnings.warn(f"Skipped {inner:,} rows in which every cell is empty.", stacklevel=2)
    frame = frame[~(is_blank | is_header)]
    for name, is_one, place in (("units", _has_units, 0), ("totals", _has_totals, -1)):
        if len(frame) > 2 and frame.shape[1] > 1 and is_one(frame):
            line = ", ".join(filter(None, frame.iloc[place]))
            warnings.warn(f"Skipped a line of {name}: {line[:80]!r}", stacklevel=2)
            frame = frame.drop(frame.index[place])
    return frame.reset_index(drop=True)


def _has_units(frame: pd.DataFrame) -> bool:
    """Whether the first row is nothing but words above columns of numbers."""
    first = cells.keys(frame.iloc[0].reset_index(drop=True)).dropna()
    if first.empty or cells.number_shaped(first).any():
        return False
    below = (cells.keys(frame.iloc[1:_LINES_SEEN, place]).dropna() for place in first.index)
    return all(len(own) and cells.number_shaped(own).all() for own in below)


def _has_totals(frame: pd.DataFrame) -> bool:
    """Whether the last row is such a word, which is new in its column, and then numbers."""
    last = cells.keys(frame.iloc[-1].reset_index(drop=True)).dropna()
    if len(last) < 2 or not re.fullmatch(_TOTAL, last.iloc[0]):
        return False
    is_new = np.sum(cells.keys(frame.iloc[:, last.index[0]]) == last.iloc[0]) == 1
    return bool(is_new and cells.number_shaped(last.iloc[1:]).all())
