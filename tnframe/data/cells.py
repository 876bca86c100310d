"""Numbers, dates and truth values from cells of text, as people spell them."""

from collections.abc import Iterable
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

from tnframe.core.engine.arrays import Array

TEXT = "string[pyarrow]"
EMPTY = ("", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null")
# In a column of text, these are categories.
NO_VALUE = ("none", "missing", "-", "--", ".", "\u2013", "\u2014")
TRUTHS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
BLANKS = "[ \t\r\n\u00a0\u202f]+"
_DECORATION = "[ '\u2019$€£¥%]"
_NUMBER = {
    point: rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}})(\{point}\d*)?"
    rf"|\{point}\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
    for point, mark in (".,", ",.")
}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAY_AND_MONTH = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(?:\d{4}|\d{2})(?:[ t,].*)?$"
_NAMED_MONTH = rf"(?:[a-z]+,? )?(?:\d\w*\W+(?:{_MONTHS})[a-z]*|(?:{_MONTHS})[a-z]*\W+\d\w*)\W+\d.*"
_SAMPLE = 5000


@attrs.frozen
class Spelling:
    """How a source writes numbers and dates. None is not known.

    Attributes:
        separator: Between the cells of a text file.
        date_order: "dmy" or "mdy".
    """

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None

    def seen_in(self, columns: Iterable[pd.Series]) -> Self:
        """Fills in what the cells leave in no doubt."""
        points, orders = set(), set()
        for column in (column for column in columns if not is_typed(column)):
            cells = keys(column.iloc[:: 1 + len(column) // _SAMPLE]).dropna().drop_duplicates()
            if 2 * number_shaped(cells).sum() > len(cells):
                points |= _sure_points(_readings(cells))
            else:
                orders |= _sure_orders(cells.str.extract(_DAY_AND_MONTH))
        point, order = (found.pop() if len(found) == 1 else None for found in (points, orders))
        return attrs.evolve(
            self, decimal=self.decimal or point, date_order=self.date_order or order
        )

    def or_else(self, earlier: Self) -> Self:
        """Fills in the rest from the training data, if this source is written alike."""
        is_alike = (self.separator == ";") == (earlier.separator == ";")
        return attrs.evolve(
            self,
            decimal=self.decimal or (earlier.decimal if is_alike else None),
            date_order=self.date_order or earlier.date_order,
        )


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind in "biufmM" and not isinstance(column.dtype, pd.CategoricalDtype)


def as_text(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def keys(column: pd.Series) -> pd.Series:
    """Cells as lower-case text with single spaces, in which 3 and 3.0 are alike. Empty is NA."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(as_text, na_action="ignore")
    text = column.astype(TEXT)
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFKC")
    text = text.str.replace(BLANKS, " ", regex=True).str.strip().str.lower()
    return text.mask(text.isin(EMPTY))


def _matches(cells: pd.Series, pattern: str) -> Array:
    return cells.str.fullmatch(f"(?:{pattern})").fillna(False).to_numpy(bool)


def _bare(cells: pd.Series) -> pd.Series:
    signed = cells.str.replace("\u2212", "-").str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    return signed.str.replace(_DECORATION, "", regex=True)


def _readings(cells: pd.Series) -> dict[str, Array]:
    """For each decimal mark, the cells that are numbers with it."""
    bare = _bare(cells)
    return {point: _matches(bare, pattern) for point, pattern in _NUMBER.items()}


def number_shaped(cells: pd.Series) -> Array:
    return np.logical_or(*_readings(cells).values())


def _sure_points(readings: dict[str, Array]) -> set[str]:
    return {point for point, other in (".,", ",.") if np.any(readings[point] & ~readings[other])}


def numbers(cells: pd.Series, spelling: Spelling, percent: bool) -> Array:
    """From `keys`. What is no number, or is in percent against `percent`, gives NaN."""
    readings, bare = _readings(cells), _bare(cells)
    sure = _sure_points(readings)
    point = sure.copy().pop() if len(sure) == 1 else spelling.decimal
    doubtful = cells[readings["."] & readings[","] & _matches(bare, ".*[.,].*")]
    if point is None and len(sure) == 2:
        first, second = (cells[readings[a] & ~readings[b]].iloc[0] for a, b in (".,", ",."))
        raise ValueError(
            f"The column {cells.name!r} has both {first!r} and {second!r}. Use one decimal mark."
        )
    if point is None and len(doubtful) and (spelling.separator == ";" or "," in "".join(doubtful)):
        raise ValueError(
            f"In the column {cells.name!r}, {doubtful.iloc[0]!r} has a decimal mark or a mark of "
            "thousands, and no cell says which. Name the decimal mark with --decimal."
        )
    point = point or "."
    is_valid = readings[point] & (_matches(cells, ".*%") == percent)
    plain = bare.where(is_valid).str.replace({".": ",", ",": "."}[point], "").str.replace(",", ".")
    return plain.astype("float64[pyarrow]").to_numpy("float64", na_value=np.nan)


def _sure_orders(parts: pd.DataFrame) -> set[str]:
    first, second = (parts[k].dropna().astype(int) for k in (0, 2))
    is_day_first = (first > 12).any() or (parts[1] == ".").any()
    return {
        order for order, holds in (("dmy", is_day_first), ("mdy", (second > 12).any())) if holds
    }


def seconds(dates: Any) -> Array:
    """Since 1970, in UTC where there is a time zone."""
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy("datetime64[ms]")
    return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def date_shaped(cells: pd.Series) -> Array:
    year_first = r"\d{4}[-/.]\d\d?([-/.]\d\d?([ t].*)?)?"
    return _matches(cells, "|".join([year_first, _DAY_AND_MONTH, _NAMED_MONTH]))


def dates(cells: pd.Series, spelling: Spelling) -> Array:
    """Seconds from `keys`. What is no date gives NaN."""
    parts = cells.str.extract(_DAY_AND_MONTH)
    sure = _sure_orders(parts)
    doubtful = cells[parts[0].astype("Int64").ne(parts[2].astype("Int64")).fillna(False)]
    if len(sure) == 2:
        raise ValueError(
            f"The column {cells.name!r} has dates with the day first and with the month first, "
            f"such as {doubtful.iloc[0]!r}. Write them all in one way."
        )
    order = sure.pop() if sure else spelling.date_order
    if order is None and len(doubtful):
        raise ValueError(
            f"In the column {cells.name!r}, the date {doubtful.iloc[0]!r} has the day or the month "
            "first, and no cell says which. Give --date-order dmy or mdy."
        )
    text = cells.str.upper().where(date_shaped(cells) | _matches(cells, r"\d{8}"))
    is_year_last = parts[0].notna()
    found = np.full(len(cells), np.nan)
    for chosen, style, is_day_first in (
        (~is_year_last, "ISO8601", False),
        (~is_year_last, "mixed", False),
        (is_year_last, "mixed", order == "dmy"),
    ):
        left = chosen.to_numpy() & np.isnan(found)
        found[left] = seconds(
            pd.to_datetime(
                text[left], format=style, dayfirst=is_day_first, errors="coerce", utc=True
            )
        )
    return found
