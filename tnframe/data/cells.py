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
# Takes the zeros off a whole number, as in the 3.0 that a column with holes gets from pandas.
WHOLE = r"^(-?\d+)(\.0+|,00?)$", r"\1"
_SIGNS, _GAP = " ?[$€£¥%] ?", "(\\d)[ '\u2019](\\d{3})"
_DISPUTED = "?"
_NUMBER = {
    point: rf"[-+]?((\d+|[1-9]\d{{0,2}}(\{mark}\d{{2,3}})*\{mark}\d{{3}})(\{point}\d*)?"
    rf"|\{point}\d+)(e[-+]?\d+)?|[-+]?inf(inity)?"
    for point, mark in (".,", ",.")
}
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAY_AND_MONTH = r"^(\d{1,2})([-/.]) ?(\d{1,2})[-/.] ?(?:\d{4}|\d{2})(?:[ t,].*)?$"
_NAMED_MONTH = rf"(?:[a-z]+,? )?(?:\d\w*\W+(?:{_MONTHS})[a-z]*|(?:{_MONTHS})[a-z]*\W+\d\w*)\W+\d.*"
_SAMPLE = 5000


def strings(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(items)


@attrs.frozen
class Spelling:
    """How a source writes numbers and dates. None is not known, and "?" is in dispute.

    Attributes:
        separator: Between the cells of a file, or None for a frame.
        date_order: "dmy" or "mdy".
        told: The fields that a user has set, which no cell overrules.
    """

    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    told: tuple[str, ...] = attrs.field(default=(), converter=strings)

    def seen_in(self, columns: Iterable[pd.Series]) -> Self:
        """Fills in what the cells leave in no doubt."""
        ways: dict[str, set[str]] = {"decimal": set(), "date_order": set()}
        for column in (column for column in columns if not is_typed(column)):
            cells = keys(column.iloc[:: 1 + len(column) // _SAMPLE]).dropna().drop_duplicates()
            if not self.decimal:
                readings = _readings(cells)
                if 2 * np.logical_or(*readings.values()).sum() > len(cells):
                    ways["decimal"] |= _sure_points(cells, readings).keys()
                    continue
            if not self.date_order and 2 * date_shaped(cells).sum() > len(cells):
                ways["date_order"] |= _sure_orders(cells, _date_parts(cells)).keys()
        found: dict[str, Any] = {
            field: own.pop() if len(own) == 1 else _DISPUTED for field, own in ways.items() if own
        }
        return attrs.evolve(self, **found)

    def or_else(self, earlier: Self) -> Self:
        """Fills in the rest from the training data. Its decimal mark holds for like files."""
        olds = {"date_order": earlier.date_order}
        olds |= {"decimal": earlier.decimal} if self.separator == earlier.separator else {}
        found: dict[str, Any] = {
            field: old if getattr(self, field) in (None, old) else _DISPUTED
            for field, old in olds.items()
            if old not in (None, _DISPUTED) and field not in self.told
        }
        return attrs.evolve(self, **found)

    def settle(self, field: str, sure: dict[str, pd.Series], doubtful: pd.Series) -> str | None:
        """The way of one column, from its cells that allow only one and those that allow both."""
        way = getattr(self, field)
        if field in self.told or not sure:
            return way
        if len(sure) > 1:
            first, second = (own.iloc[0] for own in sure.values())
            raise ValueError(
                f"The column {doubtful.name!r} has both {first!r} and {second!r}. Write all its "
                "cells in one way."
            )
        ((own, cells),) = sure.items()
        return own if way in (None, own) or len(cells) > len(doubtful) else _DISPUTED


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind in "biufmM" and not isinstance(column.dtype, pd.CategoricalDtype)


def as_text(value: Any) -> str:
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_whole else value)


def keys(column: pd.Series) -> pd.Series:
    """Cells as lower-case text with single spaces. Empty is NA."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(as_text, na_action="ignore")
    text = column.astype(TEXT)
    if text.str.contains("[^ -~]").any():
        text = text.str.normalize("NFKC")
    text = text.str.replace(BLANKS, " ", regex=True).str.strip().str.lower()
    return text.mask(text.isin(EMPTY))


def level_keys(column: pd.Series) -> pd.Series:
    """As `keys`, for categories and labels, in which 3 and 3.0 are alike."""
    return keys(column).str.replace(*WHOLE, regex=True)


def _matches(cells: pd.Series, pattern: str) -> Array:
    # pandas picks between two engines, and in one of them \d is a digit of any script.
    pattern = pattern.replace(r"\d", "[0-9]")
    return cells.str.fullmatch(f"(?:{pattern})").fillna(False).to_numpy(bool)


def _bare(cells: pd.Series) -> pd.Series:
    signed = cells.str.replace("\u2212", "-")
    # Accountants write a negative number in brackets, or with the sign behind.
    for negative in (r"^\((.*)\)$", r"^(.+)-$"):
        signed = signed.str.replace(negative, r"-\1", regex=True)
    bare = signed.str.replace(_SIGNS, "", regex=True)
    # Twice, since matches cannot overlap.
    return bare.str.replace(_GAP, r"\1\2", regex=True).str.replace(_GAP, r"\1\2", regex=True)


def _readings(cells: pd.Series) -> dict[str, Array]:
    """For each decimal mark, the cells that are numbers with it."""
    bare = _bare(cells)
    return {point: _matches(bare, pattern) for point, pattern in _NUMBER.items()}


def number_shaped(cells: pd.Series) -> Array:
    return np.logical_or(*_readings(cells).values())


def _sure_points(cells: pd.Series, readings: dict[str, Array]) -> dict[str, pd.Series]:
    found = {point: cells[readings[point] & ~readings[other]] for point, other in (".,", ",.")}
    return {point: own for point, own in found.items() if len(own)}


def numbers(cells: pd.Series, spelling: Spelling, percent: bool) -> Array:
    """From `keys`. What is no number, or is in percent against `percent`, gives NaN."""
    readings, bare = _readings(cells), _bare(cells)
    doubtful = cells[readings["."] & readings[","] & _matches(bare, ".*[.,].*")]
    sure = _sure_points(cells, readings)
    point = spelling.settle("decimal", sure, doubtful)
    if point is None and spelling.separator != ";" and "," not in "".join(doubtful):
        point = "."
    if point not in (".", ",") and len(doubtful):
        raise ValueError(
            f"In the column {cells.name!r}, {doubtful.iloc[0]!r} has a decimal mark or a mark of "
            "thousands, and the data does not say which. Name the decimal mark with --decimal."
        )
    point, mark = ",." if point == "," else ".,"
    is_valid = readings[point] & (_matches(cells, ".*%") == percent)
    plain = bare.where(is_valid).str.replace(mark, "").str.replace(",", ".")
    return plain.astype("float64[pyarrow]").to_numpy("float64", na_value=np.nan) / 100**percent


def _date_parts(cells: pd.Series) -> tuple[Array, Array, Array]:
    """The two numbers before a year, or 0, and whether dots stand between them."""
    parts = cells.str.extract(_DAY_AND_MONTH).fillna("0")
    return parts[0].to_numpy(int), parts[2].to_numpy(int), (parts[1] == ".").to_numpy(bool)


def _sure_orders(cells: pd.Series, parts: tuple[Array, ...]) -> dict[str, pd.Series]:
    found = {
        "dmy": cells[(parts[0] > 12) & (parts[1] <= 12)],
        "mdy": cells[(parts[1] > 12) & (parts[0] <= 12)],
    }
    return {order: own for order, own in found.items() if len(own)}


def seconds(dates: Any) -> Array:
    """Since 1970, in UTC where there is a time zone."""
    moments = pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy("datetime64[ms]")
    return (moments - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def date_shaped(cells: pd.Series) -> Array:
    year_first = r"\d{4}[-/.]\d\d?([-/.]\d\d?([ t].*)?)?"
    return _matches(cells, "|".join([year_first, _DAY_AND_MONTH, _NAMED_MONTH]))


def dates(cells: pd.Series, spelling: Spelling) -> Array:
    """Seconds from `keys`. What is no date gives NaN."""
    first, second, is_dotted = parts = _date_parts(cells)
    is_doubtful = (first != second) & (np.maximum(first, second) <= 12)
    order = spelling.settle("date_order", _sure_orders(cells, parts), cells[is_doubtful])
    if order is None and is_dotted[is_doubtful].all():
        order = "dmy"
    is_odd = (
        order == "mdy"
        and "date_order" not in spelling.told
        and is_dotted.any()
        and second.max() <= 12
    )
    if (order not in ("dmy", "mdy") or is_odd) and is_doubtful.any():
        raise ValueError(
            f"In the column {cells.name!r}, the date {cells[is_doubtful].iloc[0]!r} has the day or "
            "the month first, and the data does not say which. Give --date-order dmy or mdy."
        )
    is_year_last, month = first > 0, second if order == "dmy" else first
    is_date = (date_shaped(cells) | _matches(cells, r"\d{8}")) & (month <= 12)
    text = cells.str.upper().where(is_date)
    unix_times = cells.where(_matches(cells, r"\d{9,10}(\.\d+)?"))
    found = np.array(unix_times.astype("float64[pyarrow]").to_numpy("float64", na_value=np.nan))
    for chosen, style, is_day_first in (
        (~is_year_last, "ISO8601", False),
        (~is_year_last, "mixed", False),
        (is_year_last, "mixed", order == "dmy"),
    ):
        left = chosen & np.isnan(found)
        found[left] = seconds(
            pd.to_datetime(
                text[left], format=style, dayfirst=is_day_first, errors="coerce", utc=True
            )
        )
    return found
