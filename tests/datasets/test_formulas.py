"""A formula counts as its stored result. One that was never calculated is refused."""

import re
import struct
import zipfile

import openpyxl
import pytest
from numpy.testing import assert_equal
from writers import put

from ibfast.datasets import load

ROWS = [["a", "b", "label"], [1.5, 2, 0], [2.5, -4, 1], [3.5, 1, 1]]
DATA = [[1.5, 2], [2.5, -4], [3.5, 1]], [0, 1, 1]
FORMULAS = ["=A2+1", "=B2+1", "=C2"]


def xlsx(rows, edits=None, others=()):
    """As openpyxl writes it, and then with edits that make its XML another program's."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for other in others:
        sheet = book.create_sheet()
        for row in other:
            sheet.append(row)
    book.save("plain.xlsx")
    with zipfile.ZipFile("plain.xlsx") as old, zipfile.ZipFile("a.xlsx", "w") as new:
        for name in old.namelist():
            text = old.read(name).decode()
            for pattern, replacement in (edits or {}).items():
                text = re.sub(pattern, replacement, text)
            new.writestr(name, text)
    return "a.xlsx"


def ods(rows, result="/>"):
    def cell(value):
        if str(value).startswith("="):
            return f'<table:table-cell table:formula="of:{value}"{result}'
        kind = '"string" office:string-' if isinstance(value, str) else '"float" office:'
        return f'<table:table-cell office:value-type={kind}value="{value}"/>'

    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile("a.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr("content.xml", f'<table:table table:name="s">{body}</table:table>')
    return "a.ods"


def xls(rows):
    """BIFF8 records in a compound file. As xlwt does, it gives a formula an empty result."""

    def record(kind, form="", *values):
        return struct.pack(f"<HH{form}", kind, struct.calcsize(f"<{form}"), *values)

    def cell(row, column, value):
        if str(value).startswith("="):
            return record(6, "3HQ6xHBH", row, column, 0, 0xFFFF << 48 | 3, 3, 0x1E, 1)
        if isinstance(value, str):
            return record(0x204, f"4Hx{len(value)}s", row, column, 0, len(value), value.encode())
        return record(0x203, "3Hd", row, column, 0, value)

    def entry(name, kind, child, start, size):
        fields = name.encode("utf-16-le"), 2 * len(name) + 2, kind, -1, -1, child, start, size
        return struct.pack("<64sHBx3i36xiQ", *fields)

    stream = record(0x809, "HH12x", 0x600, 5) + record(0x85, "I2xBxc", 37, 1, b"s") + record(10)
    stream += record(0x809, "HH12x", 0x600, 16)
    stream += b"".join(cell(i, j, v) for i, row in enumerate(rows) for j, v in enumerate(row))
    fields = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", 62, 3, 0xFFFE, 9, 6, 1, 1, 4096, -2, 0, -2, 0, 0
    head = struct.pack("<8s16x5H10x2i4x6i", *fields).ljust(512, b"\xff")
    sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2).ljust(512, b"\xff")
    names = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096) + bytes(256)
    return put("a.xls", head + sectors + names + (stream + record(10)).ljust(4096, b"\0"))


@pytest.mark.parametrize("write", [xlsx, ods, xls])
def test_a_row_of_formulas_does_not_vanish(write):
    assert_equal(load(write(ROWS)), DATA)
    with pytest.raises(ValueError, match=r"row 3, column 'a'.*formula.*save it"):
        load(write([*ROWS[:2], FORMULAS, *ROWS[2:]]))


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ([*ROWS, FORMULAS], "row 5"),
        ([FORMULAS, *ROWS[1:]], "row 1"),
        ([ROWS[0], FORMULAS, FORMULAS], "row 2"),
        ([["a", "b", '="label"'], *ROWS[1:]], "column 3"),
        ([[*row, "=A2"] for row in ROWS[1:]], "row 1, column 4"),
        ([ROWS[0], *([*row[:2], "=1"] for row in ROWS[1:])], "row 2, column 'label'"),
    ],
)
def test_formulas_anywhere_are_no_missing_values(rows, place):
    with pytest.raises(ValueError, match=f"{place}.*formula.*save it"):
        load(xlsx(rows), missing="drop")


@pytest.mark.parametrize(
    "edits",
    [
        {"<v ?/>|<v></v>": "<v>0</v>"},  # XlsxWriter, which pandas prefers
        {"<v ?/>|<v></v>": "", r"<(/?)([cfv])\b": r"<\1x:\2"},  # the Open XML SDK
        {"<f>[^<]*</f>": '<f t="shared" si="0"/>'},
    ],
)
def test_other_writers_leave_formulas_uncalculated_too(edits):
    with pytest.raises(ValueError, match=r"row 5.*formula"):
        load(xlsx([*ROWS, FORMULAS], edits))


def test_calculated_formulas_are_read():
    rows, saved = [*ROWS, FORMULAS], {'fullCalcOnLoad="1"': ""}
    found = load(xlsx(rows, saved | {"<v ?/>|<v></v>": "<v>0</v>"}))
    assert_equal(found, ([*DATA[0], [0, 0]], [*DATA[1], 0]))
    # A formula may also result in empty text, which looks like an empty cell.
    assert_equal(load(xlsx(rows, saved | {"><f>": ' t="str"><f>'})), DATA)
    assert_equal(load(ods(rows, "><text:p/></table:table-cell>")), DATA)


def test_formulas_outside_the_data_do_no_harm():
    rows = [["=TODAY()"], [*ROWS[0], "sum"], *([*row, "=A3+B3"] for row in ROWS[1:])]
    assert_equal(load(xlsx(rows, others=[[FORMULAS]]), ignore=["sum"]), DATA)


def test_a_sheet_of_formulas_may_be_the_data():
    with pytest.raises(ValueError, match="2 of its sheets may hold the data"):
        load(xlsx(ROWS, others=[[ROWS[0], FORMULAS, FORMULAS]]))


@pytest.mark.parametrize("stored", ['"string" office:string-value=""', '"float" office:value="0"'])
def test_an_error_in_ods_is_not_its_stored_value(stored):
    result = f' office:value-type={stored} calcext:value-type="error"><text:p>#DIV/0!</text:p>'
    with pytest.raises(ValueError, match=r"row 5.*#DIV/0!"):
        load(ods([*ROWS, FORMULAS], result + "</table:table-cell>"))
