"""How people spell numbers."""

import re
import unicodedata
from typing import NamedTuple

PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.I | re.A)
WHOLE = re.compile(r"[+-]?\d{1,19}", re.A)
UNIT = re.compile(
    r"\(.*\)|\[.*\]|-+|.*[%°$€£/²³^].*|units?|count|years?|days?|hours?|min|sec|ppm|ppb|mph|lbs?|ft|in"
    r"|USD|EUR|GBP|deg\w*|[kmcµμnMGh]?(?:m[23]?|g|s|h|[lL]|W|Wh|V|A|N|J|K|C|Pa|Hz|mol|bar)"
)

_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽]|(?:USD|EUR|GBP|CHF|JPY) )"
_DRESSED = re.compile(
    rf"(?P<sign>[+-]?)(?P<prefix>{_CURRENCY})? ?(?P<late_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*)(?P<power>[eE][+-]?\d+)?"
    r" ?(?P<suffix>(?:[^\W\d_]|[%°$€£¥₹₩₽])(?:[^\W\d_]|[/°·])*(?:(?<=[mnts])[23])?)?"
)
_BODY = {
    mark: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{groups}]\d{{2,3}})*[{groups}]\d{{3}})(?:[{mark}]\d*)?"
    )
    for mark, groups in ((".", ", '’"), (",", ". '’"))
}
_ORDINALS = {"st", "nd", "rd", "th"}


class Numeral(NamedTuple):
    """A cell's number if the decimal mark is a point, and if it is a comma; None if impossible."""

    with_point: str | None
    with_comma: str | None
    unit: str

    @property
    def proves(self) -> str | None:
        """The only decimal mark under which the cell makes sense, if there is just one."""
        return "." if self.with_comma is None else "," if self.with_point is None else None

    @property
    def ambiguous(self) -> bool:
        return self.proves is None and self.with_point != self.with_comma


def parse_numeral(cell: str) -> Numeral | None:
    """Read a trimmed cell such as 12, 1.234,5, $40 or 3.5 kg. None if it is not a number."""
    if len(cell) > 400:
        return None
    if PLAIN.fullmatch(cell):
        if "." not in cell:
            return Numeral(cell, cell, "")
        if cell[-4:-3] != ".":  # only three decimals could be a group of thousands
            return Numeral(cell, None, "")
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if cell.startswith("(") and cell.endswith(")"):  # an accountant's minus
        cell = "-" + cell[1:-1]
    match = _DRESSED.fullmatch(cell)
    if not match or (match["sign"] and match["late_sign"]) or match["suffix"] in _ORDINALS:
        return None
    sign = match["sign"] + match["late_sign"]
    digits = match["digits"]
    power = match["power"] or ""
    with_point, with_comma = (
        sign + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + power
        if body.fullmatch(digits)
        else None
        for mark, body in _BODY.items()
    )
    if with_point and "," in digits and match["prefix"] in {"$", "£"}:
        with_comma = None  # those who write these signs group with commas
    if with_point is None and with_comma is None:
        return None
    return Numeral(
        with_point, with_comma, (match["prefix"] or "").strip() + (match["suffix"] or "")
    )


def number_label(value: float) -> str:
    """One spelling for a number that names a category, so that 2 and 2.0 are one level."""
    return str(int(value)) if abs(value) < 1e19 and value == int(value) else str(value)
