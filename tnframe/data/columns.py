"""What a column holds, and how its cells become numbers."""

import contextlib
import re
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

from tnframe.core.engine.arrays import Array
from tnframe.data import cells
from tnframe.data.cells import Spelling

KINDS = ("number", "date", "boolean", "category")
UNSEEN = -1.0
# With more of other text than this share, or with so few different cells, a column is categories.
_MOST_STRAY, _FEW_LEVELS = 0.2, 12
_SAMPLE = 5000


@attrs.frozen
class Column:
    """How a column is read, as fixed at training.

    Attributes:
        levels: A category's keys. Its cells become their positions, or `UNSEEN`.
        spellings: Its cells beyond ASCII as written, for a reader that knows less Unicode.
        blanks: Other text that counts as empty.
        percent: Whether its numbers are written with %. They then are hundredths.
        span: The least and the largest value in training.
    """

    name: str
    kind: str
    levels: tuple[str, ...] = attrs.field(default=(), converter=cells.strings, repr=False)
    spellings: tuple[str, ...] = attrs.field(default=(), converter=cells.strings, repr=False)
    blanks: tuple[str, ...] = attrs.field(default=(), converter=cells.strings, repr=False)
    percent: bool = False
    span: tuple[float, ...] = attrs.field(default=(), converter=tuple)

    @classmethod
    def infer(cls, column: pd.Series, spelling: Spelling, kind: str | None = None) -> Self:
        if kind not in (None, *KINDS):
            raise ValueError(f"A column's kind is one of {list(KINDS)}. Received: {kind!r}.")
        kind = kind or _kind_of(column, spelling)
        if kind == "category":
            distinct = column.drop_duplicates()
            foreign = sorted(
                cell for cell in distinct if isinstance(cell, str) and not cell.isascii()
            )
            return cls(
                str(column.name),
                kind,
                sorted(cells.level_keys(distinct).dropna().unique()),
                foreign,
            )
        sample = cells.keys(column[: 0 if cells.is_typed(column) else _SAMPLE]).dropna()
        found = cls(
            str(column.name), kind, percent=bool(2 * sample.str.endswith("%").sum() > len(sample))
        )
        values, stray = found._read(column, spelling)
        values = values[np.isfinite(values)]
        if stray and not values.size:
            raise ValueError(
                f"The column {found.name!r} has no cell of the kind {kind}, and holds text such as "
                f"{stray[0]!r}. Give it another kind."
            )
        span: Any = (float(values.min()), float(values.max())) if values.size else ()
        return attrs.evolve(found, blanks=stray, span=span)

    def tolerating(self, column: pd.Series, spelling: Spelling) -> Self:
        """A copy that takes the text of this column which it cannot read as empty."""
        with contextlib.suppress(ValueError):
            stray = self._read(column, spelling)[1]
            return attrs.evolve(self, blanks=sorted({*self.blanks, *stray}))
        return self

    def encode(self, column: pd.Series, spelling: Spelling) -> Array:
        """Numbers in float64, with NaN for an empty cell. Dates are seconds since 1970."""
        values, stray = self._read(column, spelling)
        if stray:
            row = np.argmax(cells.keys(column).isin(stray) | cells.level_keys(column).isin(stray))
            what = {"boolean": "true or false", "date": "dates"}.get(
                self.kind, "numbers with %" if self.percent else "plain numbers"
            )
            raise ValueError(
                f"The column {self.name!r} holds {what}, and its row {row + 1} has "
                f"{str(column.iloc[row])[:60]!r}. Correct that cell, or empty it (--empty does "
                "that for a given text)."
            )
        return values

    def typed(self, column: pd.Series, spelling: Spelling) -> Any:
        """The cells in one form, which `encode` reads as it would these."""
        if self.kind == "category":
            return cells.level_keys(column).array
        values = self.encode(column, spelling)
        return pd.to_datetime(values * 1000, unit="ms") if self.kind == "date" else values

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels, cells.TEXT)

    def _read(self, column: pd.Series, spelling: Spelling) -> tuple[Array, list[str]]:
        """The values, and the text that gave none."""
        if column.dtype.kind == "M" and self.kind == "date":
            return cells.seconds(column), []
        may_be_plain = self.kind == "number" and (cells.is_typed(column) or not self.percent)
        if may_be_plain and (values := _plain(column, spelling)) is not None:
            return values, []
        codes, distinct = _factorised(column)
        stray: list[str] = []
        if self.kind in ("category", "boolean"):
            distinct = cells.level_keys(distinct)
        if self.kind == "category":
            values = np.where(distinct.isna(), np.nan, self._index.get_indexer(distinct))
        else:
            values = self._parse(distinct, spelling)
            lost = distinct[np.isnan(values)].dropna()
            stray = sorted(set(lost) - {*self.blanks, *cells.NO_VALUE})
        return np.append(values, np.nan)[codes], stray

    def _parse(self, distinct: pd.Series, spelling: Spelling) -> Array:
        if self.kind == "boolean":
            return distinct.map(cells.TRUTHS).to_numpy("float64", na_value=np.nan)
        if self.kind == "date":
            return cells.dates(distinct, spelling)
        return cells.numbers(distinct, spelling, self.percent)


def _factorised(column: pd.Series) -> tuple[Array, pd.Series]:
    """Each different cell is parsed once. Python takes True for 1, so objects become text first."""
    codes, distinct = pd.factorize(cells.keys(column) if column.dtype == object else column)
    return codes, cells.keys(pd.Series(distinct, name=column.name))


def _plain(column: pd.Series, spelling: Spelling) -> Array | None:
    """The quick way, for cells that are numbers already or are written as programs write them."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy("float64")
    if column.dtype.kind in "biuf" and cells.is_typed(column):
        return column.to_numpy("float64", na_value=np.nan)
    has_points = spelling.decimal == "." or (spelling.decimal is None and spelling.separator != ";")
    if has_points and isinstance(column.dtype, pd.StringDtype):
        with contextlib.suppress(ValueError):
            numbers = column.astype(cells.TEXT).mask(column == "").astype("float64[pyarrow]")
            return numbers.to_numpy("float64", na_value=np.nan)
    return None


def _kind_of(column: pd.Series, spelling: Spelling) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if cells.is_typed(column):
        return {"b": "boolean", "M": "date"}.get(column.dtype.kind, "number")
    if spelling.separator and _plain(column, spelling) is not None:
        return "category" if _are_padded_codes(column) else "number"
    codes, distinct = _factorised(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    is_filled = (distinct.notna() & ~distinct.isin(cells.NO_VALUE)).to_numpy(bool)
    distinct, counts = distinct[is_filled], counts[is_filled]
    if distinct.isin(cells.TRUTHS).all() and not distinct.isin(["0", "1"]).all():
        return "boolean"
    # In a frame, digits that were left as text are codes.
    is_text = spelling.separator is None and pd.api.types.infer_dtype(column) == "string"
    if (is_text and distinct.str.fullmatch(r"\d+").all()) or _are_padded_codes(distinct):
        return "category"
    for kind, is_read in (("number", cells.number_shaped), ("date", cells.date_shaped)):
        stray = counts[~is_read(distinct)].sum()
        is_mostly = stray <= _MOST_STRAY * counts.sum() and distinct.nunique() > _FEW_LEVELS
        if not stray or is_mostly:
            return kind
    return "category"


def _are_padded_codes(text: pd.Series) -> bool:
    """Whether some are digits with a leading zero, and none is a fraction."""
    return text.str.fullmatch(r"0\d+").any() and not text.str.fullmatch(r"-?\d*[.,]\d+").any()


def looks_like_identifier(column: Column, values: Array) -> bool:
    """Whether nearly every row has a value of its own that is a name or a running number."""
    values = values[~np.isnan(values)]
    if len(values) < 10 or len(np.unique(values)) < 0.95 * len(values):
        return False
    if column.kind != "number":
        return column.kind == "category"
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name).lower()
    is_named = re.search(r"(^|[\W_])(id|index|row|unnamed|key)([\W_]|$)", words)
    is_running = (
        0 <= values.min() <= len(values) / 10
        and values.max() < 2 * len(values)
        and len(values) >= 100
    )
    return np.array_equal(values, np.floor(values)) and bool(is_named or is_running)
