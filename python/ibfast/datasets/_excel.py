"""Workbooks. A sheet is laid out as freely as a text table, and is read like one."""

import dataclasses
import re
from collections.abc import Iterator
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ibfast.datasets._layout import Row
from ibfast.datasets._numbers import is_number
from ibfast.datasets._request import NoSuchSplit, Request, option, plain
from ibfast.datasets._table import Table
from ibfast.datasets._text import read_grid, trimmed


def read_workbook(file: IO[bytes], request: Request) -> Table:
    try:
        book = CalamineWorkbook.from_filelike(file)
        sheet = book.get_sheet_by_name(_choose(book, request))
        values = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise ValueError(f"it is damaged, locked, or no workbook ({error})") from error

    def rows() -> Iterator[Row]:
        cells = ([_text(value, request.decimal) for value in row] for row in values)
        return trimmed(enumerate(cells, 1))

    # A number has one spelling here, so only text can spell it in two ways.
    table = read_grid(rows, request, ".")
    return dataclasses.replace(table, worded=range(table.width))


def _choose(book: CalamineWorkbook, request: Request) -> str:
    wanted = plain(request.sheet or request.split)
    named = [name for name in book.sheet_names if plain(name) == wanted]
    if request.split == "test" and not (named and wanted == "test"):
        raise NoSuchSplit
    if named:
        return request.sheet if request.sheet in named else named[0]
    if request.sheet is not None:
        raise ValueError(f"sheet is {request.sheet!r}, but its sheets are {book.sheet_names}")
    shown = [one.name for one in book.sheets_metadata if one.visible == SheetVisibleEnum.Visible]
    if len(shown) > 1:
        filled = {name: book.get_sheet_by_name(name).to_python(nrows=200) for name in shown}
        shown = [name for name in shown if filled[name]] or shown[:1]
        shown = [name for name in shown if sum(map(_has_number, filled[name])) > 1] or shown
    if len(shown) > 1:
        choices = " or ".join(option("sheet", name) for name in shown)
        raise ValueError(f"{len(shown)} of its sheets may hold the data; choose with {choices}")
    return (shown or book.sheet_names or [""])[0]


def _has_number(row: list[Any]) -> bool:
    return any(isinstance(value, int | float) or is_number(str(value)) for value in row)


def _text(value: Any, mark: str | None) -> str:
    if not isinstance(value, float):
        return str(value)
    # A fourth decimal shows that a true number's point is no separator of thousands.
    text = re.sub(r"\.\d{3}$", r"\g<0>0", repr(value or 0.0).removesuffix(".0"))
    return text.replace(".", mark or ".")
