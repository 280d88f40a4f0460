"""Workbooks. A sheet is laid out as freely as a text table, and is read like one."""

import re
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from ibfast.datasets._cells import is_number
from ibfast.datasets._request import NoSuchSplit, Request, option, plain
from ibfast.datasets._table import Table
from ibfast.datasets._text import read_rows


def read_workbook(file: IO[bytes], request: Request) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheet = book.get_sheet_by_name(_choose(book, request), load_merged_cells=False)
        values = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is damaged, locked, or no workbook ({error})") from error
    rows = [[_text(value, request.decimal) for value in row] for row in values]
    # A number has one spelling here, so only text can spell it in two ways.
    return read_rows(lambda: enumerate(rows, 1), request, ".", spelt=True)


def _choose(book: CalamineWorkbook, request: Request) -> str:
    """The sheet that is asked for, or is named after the split, or else alone has numbers."""

    def has_numbers(name: str) -> bool:
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=200)
        return sum(any(is_number(str(value)) for value in row) for row in rows) > 1

    names, wanted = book.sheet_names, plain(request.sheet or request.split)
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
        return str(value)
    # A fourth decimal shows that a true number's point is no separator of thousands.
    text = re.sub(r"\.\d{3}$", r"\g<0>0", repr(value or 0.0).removesuffix(".0"))
    return text.replace(".", mark or ".")
