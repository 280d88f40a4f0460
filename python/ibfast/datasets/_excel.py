"""Workbooks. A sheet is laid out as freely as a text table, and is read like one."""

import dataclasses
import io
import re
import zipfile
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ibfast.datasets._limits import isolated
from ibfast.datasets._request import NoSuchSplit, Request, option, plain
from ibfast.datasets._source import Source
from ibfast.datasets._table import Table

_NUMBER = re.compile(r"[-+]?[\d.,]+(e.\d+)?")


def read_workbook(source: Source, archive: zipfile.ZipFile | None, request: Request) -> Table:
    from ibfast.datasets._text import read_rows  # which the other process need not load

    entries = archive.namelist() if archive else []
    try:
        # calamine allocates the whole rectangle around a sheet's cells, and aborts if it cannot.
        rows = isolated(source.size, _rows, source.read(), "content.xml" not in entries, request)
    except ChildProcessError as error:
        sheets = (archive.read(name) for name in entries if archive and "worksheets/" in name)
        cells = (found for xml in sheets for found in re.finditer(rb'r="([A-Z]+)(\d+)"', xml))
        if far := max(cells, key=lambda cell: int(cell[1], 36) * int(cell[2]), default=None):
            cell = (far[1] + far[2]).decode()
            raise ValueError(f"{error}. If the cell {cell} is a stray one, delete it") from None
        raise
    table = read_rows(lambda: iter(rows), source, len(rows), request, ".")
    # A number has one spelling here, so only text can spell it in two ways.
    return dataclasses.replace(table, worded=range(table.width))


def _rows(data: bytes, has_merges: bool, request: Request) -> list[tuple[int, list[str]]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = book.get_sheet_by_name(_choose(book, request), load_merged_cells=has_merges)
        values: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except CalamineError as error:
        raise ValueError(f"it is damaged, locked, or no workbook ({error})") from error
    # A cell that is merged downwards belongs to each of its rows. One merged across is a title.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in values[top + 1 : bottom + 1] if left == right else ():
            if any(value != "" for value in row):
                row[left : left + 1] = values[top][left : left + 1]
    rows = ((at, row) for at, row in enumerate(values, 1) if row.count("") < len(row))
    return [(at, [_text(value, request.decimal) for value in row]) for at, row in rows]


def _choose(book: CalamineWorkbook, request: Request) -> str:
    """The sheet that is asked for, or a visible one that is named for the split or has numbers."""

    def has_numbers(name: str) -> bool:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=200)
        return sum(any(_NUMBER.fullmatch(str(value)) for value in row) for row in rows) > 1

    shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    names = book.sheet_names if request.sheet or not shown else shown
    wanted = plain(request.sheet or request.split)
    found = [name for name in names if plain(name) == wanted]
    if request.split == "test" and not (found and wanted == "test"):
        raise NoSuchSplit
    if not found and request.sheet is not None:
        raise ValueError(f"sheet is {request.sheet!r}, but its sheets are {names}")
    found = found or (names if len(names) == 1 else list(filter(has_numbers, names)) or names)
    if len(found) != 1 and request.sheet not in found:
        choices = " or ".join(option("sheet", name) for name in found)
        raise ValueError(f"{len(found)} of its sheets may hold the data; choose with {choices}")
    return request.sheet if request.sheet in found else found[0]


def _text(value: Any, mark: str | None) -> str:
    if not isinstance(value, float):
        return str(getattr(value, "value", value))  # an error has its text there
    # A fourth decimal shows that a true number's point is no separator of thousands.
    text = re.sub(r"\.\d{3}$", r"\g<0>0", repr(value or 0.0).removesuffix(".0"))
    return text.replace(".", mark or ".")
