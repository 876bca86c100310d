"""What a user says of a table's file."""

from collections.abc import Sequence

import attrs


@attrs.frozen
class Reading:
    """None leaves it to the file.

    Attributes:
        empty: Further spellings of an empty cell.
        sheet: Of a workbook. By default the first.
    """

    decimal: str | None = None
    date_order: str | None = None
    empty: Sequence[str] = ()
    sheet: str | None = None
