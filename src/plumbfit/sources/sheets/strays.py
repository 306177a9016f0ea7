"""Keeping one cell far from a sheet's table from costing gigabytes.

calamine fills the whole rectangle that a sheet's cells span. So such cells are taken out first.
"""

import io
import re
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array

_MOST_EMPTY_CELLS = 2 * 10**6
_MOST_STRAYS = 100
_ROW_GAP = 1000
_COLUMN_GAP = 50
# A cell with contents. Those with only a format close their own tag.
_FILLED_CELL = rb'<(?:\w+:)?c\b[^>]*? r="([A-Z]{1,3})(\d{1,8})"[^>]*(?<!/)>(?!</)'
_FAR_CELL = re.compile(rb' r="(?:[A-Z]+\d{5}|[A-Z]{3}\d|[A-Z]{2}\d{4})')


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**place for place, letter in enumerate(letters[::-1]))


def _before_gap(numbers: Array, gap: int) -> Array:
    """Which are with the bulk, rather than beyond a gap that follows it."""
    distinct = np.unique(numbers[numbers >= np.sort(numbers)[len(numbers) // 2]])
    ends = distinct[:-1][np.diff(distinct) > gap]
    near: Array = numbers <= (ends[0] if len(ends) else distinct[-1])
    return near


def _is_mostly_empty(rows: Array, columns: Array) -> bool:
    return bool(rows.max() * columns.max() > _MOST_EMPTY_CELLS + 20 * len(rows))


def _strays(sheet: bytes, where: str) -> list[str]:
    if not _FAR_CELL.search(sheet) or not (cells := re.findall(_FILLED_CELL, sheet)):
        return []
    numbers = {letters: _column_number(letters) for letters in {cell[0] for cell in cells}}
    columns = np.array([numbers[letters] for letters, _ in cells])
    rows = np.array([int(digits) for _, digits in cells])
    if not _is_mostly_empty(rows, columns):
        return []
    near = _before_gap(rows, _ROW_GAP) & _before_gap(columns, _COLUMN_GAP)
    if np.count_nonzero(~near) > _MOST_STRAYS or _is_mostly_empty(rows[near], columns[near]):
        farthest = b"".join(cells[np.argmax(rows * columns)]).decode()
        raise InputError(
            f"{where} is nearly all empty cells, out to {farthest}. Delete the cells that are far "
            "from its table, or save the table as CSV."
        )
    return [b"".join(cells[at]).decode() for at in np.flatnonzero(~near)]


def _sheet_parts(book: zipfile.ZipFile) -> dict[str, str]:
    """The title of each sheet, by the name of its part."""
    links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "").removeprefix("/xl/") for link in links}
    return {
        f"xl/{targets[value]}": sheet.get("name", "")
        for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def without_strays(
    stream: BinaryIO, table: str
) -> tuple[BinaryIO, dict[str, list[str] | InputError]]:
    """The workbook and, by sheet, the cells that were taken out or why it must not be loaded."""
    found: dict[str, list[str] | InputError] = {}
    mended = {}
    if (
        zipfile.is_zipfile(stream)
        and "xl/workbook.xml" in (book := zipfile.ZipFile(stream)).namelist()
    ):
        for part, title in _sheet_parts(book).items():
            sheet = book.read(part) if part in book.NameToInfo else b""
            try:
                found[title] = strays = _strays(sheet, f'The sheet "{title}" of {table}')
            except InputError as error:
                found[title] = error
                continue
            if strays:
                cell = rf'<((?:\w+:)?c)\b[^>]*? r="(?:{"|".join(strays)})".*?</\1>'
                mended[part] = re.sub(cell.encode(), b"", sheet, flags=re.S)
    if mended:
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as copy:
            for part in book.namelist():
                copy.writestr(part, mended.get(part) or book.read(part))
    stream.seek(0)
    return stream, found
