"""Files as people save them give the clean file's numbers, or a message."""

import contextlib

import numpy as np
import pandas as pd
import pytest

from tests.tables import mixed_table
from tnframe.data.cells import Spelling
from tnframe.data.reading import Reading
from tnframe.data.schema import Schema
from tnframe.data.tables import read_table

FRAME = mixed_table(60)[0]
CLEAN = FRAME.to_csv(index=False)
SCHEMA = Schema.infer(FRAME, {}, Spelling())


def written(**options):
    return FRAME.to_csv(index=False, **options)


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


VARIANTS = {
    "clean": CLEAN,
    "semicolons": written(sep=";", decimal=","),
    "quoted decimal commas": written(decimal=","),
    "tabs": written(sep="\t"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "UTF-16": written(sep="\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Sales, by town\n\nMade in 2024,,,,\n" + CLEAN,
    "separator named": "sep=;\n" + written(sep=";"),
    "empty rows": each_line(lambda line: line + "\n\n,,,,\n  "),
    "margins": each_line(lambda line: f",{line},"),
    "spaces": each_line(lambda line: " " + line.replace(",", " , ") + "\u00a0"),
    "spaces before quotes": written(quoting=1).replace('","', '", "'),
    "accents apart": CLEAN.replace("ö", "o\u0308"),
    "rare signs": "\u2212\u2212 \u2211\n" + CLEAN,
    "capitals": CLEAN.upper(),
    "NA": written(na_rep="NA"),
    "question marks": written(na_rep="?"),
    "yes and no": CLEAN.replace("True", "yes").replace("False", "no"),
    "thousands": written(float_format="${:,.2f}".format),
    "header twice": CLEAN.replace("\n", "\n" + CLEAN.split("\n")[0] + "\n", 3),
    **{
        style: written(date_format=style)
        for style in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%d %b %Y",
            "%B %d, %Y",
            "%d-%b-%y",
            "%Y-%m-%dT%H:%M:%SZ",
        )
    },
}


def read(tmp_path, content, schema=None, **reading):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    frame, spelling = read_table(path, schema.names if schema else (), Reading(**reading))
    schema = schema or Schema.infer(frame, {}, spelling)
    return schema, schema.encode(frame, spelling)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_frame(name, tmp_path):
    for schema in (SCHEMA, None):
        _, codes = read(tmp_path, VARIANTS[name], schema)
        np.testing.assert_array_equal(codes, SCHEMA.encode(FRAME))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_other_formats(suffix, tmp_path):
    path = tmp_path / f"table.{suffix}"
    if suffix == "xlsx":
        FRAME.to_excel(path, index=False, startrow=2, startcol=1)
    else:
        FRAME.to_parquet(path)
    frame, spelling = read_table(path, (), Reading())
    codes = Schema.infer(frame, {}, spelling).encode(frame, spelling)
    np.testing.assert_array_equal(codes, SCHEMA.encode(FRAME))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="Cannot read"):
        read_table(path, (), Reading())


@pytest.mark.parametrize(
    ("text", "message", "option", "value"),
    [
        ("a;b\n1.234;x\n", "--decimal", {"decimal": ","}, 1234),
        ('a,b\n"1,234",x\n', "--decimal", {"decimal": "."}, 1234),
        ("a,b\n02/01/1970,x\n", "--date-order", {"date_order": "dmy"}, 86400),
    ],
)
def test_a_doubt_is_named_and_an_option_settles_it(text, message, option, value, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)
    schema, codes = read(tmp_path, text, **option)
    assert codes[0, 0] == read(tmp_path, text, schema)[1][0, 0] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("a,b\n\n", "no rows"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2,3,4\n", "Expected 3 columns"),
        ("a,b,c\n1,2,3\n1,2,3\n1,2", "Expected 3 columns"),
        ('a,b\n1,"open\n2,b\n', "never closed"),
        ("a,a\n1,2\n", "Rename one"),
        ("a;b\n1.5;x\n2,5;x\n", "in one way"),
        ("a,b\n13/01/2020,x\n01/13/2020,x\n", "in one way"),
    ],
)
def test_a_broken_file_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_a_column_that_changes_far_down(tmp_path):
    frame = pd.DataFrame({"a": range(30_000), "b": np.arange(30_000) % 3, "c": 1}, dtype=object)
    frame.iloc[-1] = "unknown", "X", 0.5
    schema, codes = read(tmp_path, frame.to_csv(index=False))
    assert [column.kind for column in schema.columns] == ["number", "category", "number"]
    assert schema.columns[0].blanks == ("unknown",)
    np.testing.assert_array_equal(codes[-2:], [[29_998, 1, 1], [np.nan, 3, 0.5]])
    with pytest.raises(ValueError, match="row 1 has '5%'"):
        read(tmp_path, "a,b,c\n5%,1,1\n", schema)
    assert np.isnan(read(tmp_path, "a,b,c\n-999,1,1\n", schema, empty=["-999"])[1][0, 0])


def test_no_other_cell_changes_what_a_row_means(tmp_path):
    schema, _ = read(tmp_path, 'day,sum\n12/31/2023,"1,000.5"\n')
    row = 'day,sum,other,more\n01/02/1970,"52,000",13/01/2020,"3,4"\n'
    assert read(tmp_path, row, schema)[1].tolist() == [[86400, 52_000]]
    for line, option, told in [
        ("13/01/2023,1", "--date-order", {"date_order": "mdy"}),
        ('01/01/2023,"52,00"', "--decimal", {"decimal": "."}),
    ]:
        with pytest.raises(ValueError, match=option):
            read(tmp_path, f"{row}{line},,\n", schema)
        with pytest.raises(ValueError, match="its row 2 has"):
            read(tmp_path, f"{row}{line},,\n", schema, **told)


def test_a_workbooks_numbers_have_no_spelling(tmp_path):
    schema, _ = read(tmp_path, "a\tb\n1,5\t1\n")
    pd.DataFrame({"a": [1.234], "b": 1}).to_excel(tmp_path / "t.xlsx", index=False)
    assert schema.encode(*read_table(tmp_path / "t.xlsx", (), Reading())).tolist() == [[1.234, 1]]


def test_cells_keep_their_meaning(tmp_path):
    schema, codes = read(tmp_path, "height,share,sum,ok\n5'9,25%,1 234 567,yes\n5'11,5%,2'000,no\n")
    assert codes.tolist() == [[1, 0.25, 1_234_567, 1], [0, 0.05, 2000, 0]]
    frame = pd.DataFrame({"level": [1, 3], "time": 1.7e9})
    schema = Schema.infer(frame, {"level": "category", "time": "date"}, Spelling())
    assert read(tmp_path, "level,time\n3.0,1700000000\n", schema)[1].tolist() == [[1, 1.7e9]]
    with pytest.raises(ValueError, match="no cell of the kind date"):
        Schema.infer(frame, {"level": "date"}, Spelling())


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("town,mass\n,kg\nOslo,-2\nBonn,3\nOslo,4\n", "units: 'kg'"),
        ("town,mass\nOslo,-2\nBonn,3\nOslo,4\nTotal:,5\n", "totals"),
        ("town,mass\nOslo,2-\nBonn,3\nOslo,4\n", None),
    ],
)
def test_a_sheet_of_accounts(text, warning, tmp_path):
    with pytest.warns(UserWarning, match=warning) if warning else contextlib.nullcontext():
        np.testing.assert_array_equal(read(tmp_path, text)[1][:, 1], [-2, 3, 4])


def test_rows_that_only_look_like_units_or_totals_stay(tmp_path):
    assert len(read(tmp_path, "firm,mass\nEni,\nTotal,3\nEni,4\nTotal,5\n")[1]) == 4
