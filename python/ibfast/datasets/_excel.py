"""Workbooks. A sheet is laid out as freely as a text table, and is read like one."""

import io
import re
import zipfile
from dataclasses import replace
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ibfast.datasets._limits import isolated
from ibfast.datasets._names import split_of, stem_of
from ibfast.datasets._request import LABEL_NAMES, NoSuchSplit, Request, option, plain
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table

_UNCALCULATED = "#FORMULA!"  # stands for a formula without a result, and is read as errors are
_SHEET_STEMS = ("", "data")  # beside its split, as in Training data
_NUMBER = re.compile(rf"[-+]?[\d.,]+(e.\d+)?|{_UNCALCULATED}")
# Cells with a formula and no result. In XLSX, one that results in empty text has the type "str".
_XLSX_FORMULA = (
    rb'(<(?:\w+:)?c\b(?![^<>]*"str")(?: r="\w+")?)[^<>]*+>\s*+<(?:\w+:)?f\b[^<>]*+>[^<]*+'
    rb"(?:</(?:\w+:)?f>\s*+)?(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v>%s</(?:\w+:)?v>)?\s*+(?=</(?:\w+:)?c>)"
)
_ODS_FORMULA = rb"(<table:table-cell)(?![^<>]*value=)(?=[^<>]* table:formula=)(?=[^<>]*/>)"
_ODS_ERROR = rb'"float" office:value="0"(?= calcext:value-type="error")'  # which would read as 0


def read_workbook(source: Source, entries: list[str], request: Request) -> Table:
    from ibfast.datasets._text import read_rows  # which the other process need not load

    data = io.BytesIO(source.read())
    try:
        # calamine allocates the whole rectangle around a sheet's cells, and aborts if it cannot.
        rows = isolated(source.size, _rows, data, entries, request)
    except ChildProcessError as error:
        sheets = (zipfile.ZipFile(data).read(name) for name in entries if "worksheets/" in name)
        cells = (found for xml in sheets for found in re.finditer(rb'r="([A-Z]+)(\d+)"', xml))
        if far := max(cells, key=lambda cell: int(cell[1], 36) * int(cell[2]), default=None):
            cell = (far[1] + far[2]).decode()
            raise ValueError(f"{error}. If the cell {cell} is a stray one, delete it") from None
        raise
    table = read_rows(lambda: iter(rows), source.size, len(rows), request, ".")
    for at in table.used(request) if any(_UNCALCULATED in cells for _, cells in rows) else ():
        texts = zip(table.rows, table.texts(at), strict=True)
        places = [f"row {row}, {table.title(at)}" for row, text in texts if text == _UNCALCULATED]
        if table.names and table.names[at] == _UNCALCULATED:
            places = [f"the name of column {at + 1}"]
        if places:
            raise ValueError(
                f"{places[0]} is a formula that was never calculated; open the file in a "
                "spreadsheet program, recalculate it, and save it as .xlsx"
            )
    # A number has one spelling here, so only text can spell it in two ways.
    return replace(table, worded=range(table.width))


def _marking_formulas(data: io.BytesIO) -> io.BytesIO:
    """calamine reads a formula without a result as an empty cell, so give each a result."""
    old, mark = zipfile.ZipFile(data), _UNCALCULATED.encode()
    # XlsxWriter stores 0 for each formula, and declares that all must be calculated on opening.
    stale = "xl/workbook.xml" in old.namelist() and b'CalcOnLoad="1"' in old.read("xl/workbook.xml")
    formula = _XLSX_FORMULA % (b"0?" if stale else b"")
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for name in old.namelist():
            xml = old.read(name)
            if name == "content.xml":
                xml = re.sub(_ODS_FORMULA, rb'\1 office:string-value="%s"' % mark, xml)
                xml = re.sub(_ODS_ERROR, b'"string"', xml)
            elif name.endswith(".xml") and re.search(rb"f(?<=[<:]f)\b", xml):
                xml = re.sub(formula, rb'\1 t="str"><v>%s</v>' % mark, xml)
            new.writestr(name, xml)
    return io.BytesIO(file.getvalue())


def _rows(data: io.BytesIO, entries: list[str], request: Request) -> list[tuple[int, list[str]]]:
    has_merges = "content.xml" not in entries
    try:
        book = CalamineWorkbook.from_filelike(_marking_formulas(data) if entries else data)
        sheet = book.get_sheet_by_name(_choose(book, request), load_merged_cells=has_merges)
        # In an .xls file that no spreadsheet program saved, a formula's result is empty text.
        unsaved = not (entries or book.workbook_properties.application)
        values: list[Any] = sheet.to_python(False, preserve_errors=True, empty_as_none=unsaved)
    except CalamineError as error:
        if "limit exceeded" in str(error):
            raise MemoryError(error) from error
        raise ValueError(f"it is damaged, locked, or no workbook ({error})") from error
    for row in values if unsaved else ():
        row[:] = ("" if one is None else _UNCALCULATED if one == "" else one for one in row)
    # A cell that is merged downwards belongs to each of its rows. One merged across is a title.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in values[top + 1 : bottom + 1] if left == right else ():
            if any(value != "" for value in row):
                row[left : left + 1] = values[top][left : left + 1]
    rows = ((at, row) for at, row in enumerate(values, 1) if row.count("") < len(row))
    commas = any(isinstance(one, str) and re.search(r"\d,\d", one) for row in values for one in row)
    return [(at, [_text(value, request.decimal, commas) for value in row]) for at, row in rows]


def _choose(book: CalamineWorkbook, request: Request) -> str:
    """The sheet that is asked for, or a visible one that is named for the split or has numbers."""

    def has_numbers(name: str) -> bool:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=200)
        return sum(any(_NUMBER.fullmatch(str(value)) for value in row) for row in rows) > 1

    def is_named(name: str, split: str) -> bool:
        return stem_of(plain(name), split) in _SHEET_STEMS

    shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    names = book.sheet_names if request.sheet or not shown else shown
    if request.sheet:
        found = [name for name in names if plain(name) == plain(request.sheet)]
    else:
        found = [name for name in names if is_named(name, request.split)]
    if request.split == "test":  # a workbook's only data are for training, whatever their name
        others = (request.alone or has_numbers(name) for name in names if name not in found)
        if not (found and any(others)) or (request.sheet and split_of(request.sheet) != "test"):
            raise NoSuchSplit
    if not found and request.sheet is not None:
        raise ValueError(f"sheet is {request.sheet!r}, but its sheets are {names}")
    found = found or (names if len(names) == 1 else list(filter(has_numbers, names)) or names)
    if request.sheet is None and not request.labelled:  # labels may have a sheet of their own
        found = [name for name in found if plain(name) not in LABEL_NAMES] or found
    elif request.sheet is None and request.alone:
        found = [name for name in names if plain(name) in LABEL_NAMES] or found
    if request.glance:  # for the test sheet's order of columns
        found = [name for name in found if split_of(name) != "test"] or found
    if len(found) != 1 and request.sheet not in found:
        choices = " or ".join(option("sheet", name) for name in found)
        raise ValueError(f"{len(found)} of its sheets may hold the data; choose with {choices}")
    return request.sheet if request.sheet in found else found[0]


def _text(value: Any, mark: str | None, commas: bool) -> str:
    """`commas` says that some text in the sheet may have a decimal comma."""
    if not isinstance(value, float):
        return str(getattr(value, "value", value))  # an error has its text there
    text = repr(value or 0.0).removesuffix(".0")
    # A fourth decimal then shows that a true number's point is no separator of thousands.
    return (re.sub(r"\.\d{3}$", r"\g<0>0", text) if commas else text).replace(".", mark or ".")
