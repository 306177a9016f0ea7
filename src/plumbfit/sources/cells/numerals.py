"""How people spell numbers."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

PLAIN = re.compile(r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)", re.I | re.A)
WHOLE = re.compile(r"[+-]?\d{1,19}", re.A)
UNIT = re.compile(
    r"\(.*\)|\[.*\]|-+|.*[%°$€£¥₹₩₽/²³^].*|units?|count|years?|days?|hours?|min|sec|ppm|ppb|mph"
    r"|lbs?|ft|in|USD|EUR|GBP|CHF|JPY|deg\w*"
    r"|[kmcµμnMGh]?(?:m[23]?|g|s|h|[lL]|W|Wh|V|A|N|J|K|C|Pa|Hz|mol|bar)"
)
MULTIPLIER = re.compile(
    r"[kmb]|[mb]n|tn|mio|mrd|(?:hundred|thousand|[mb]illion|lakh|crore)s?", re.I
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
# After a space, e, p and r stand for estimated, provisional and revised.
_FOOTNOTE = re.compile(
    r"(?:[*#†‡§¶ᵃᵇᶜᵈᵉᶠᵖʳ]+|[\[(](?P<inside>\w{1,2}|[Nn]ote \d+)[\])]|(?<=\s)[epr]{1,2})$"
)


class Numeral(NamedTuple):
    """A cell's number if the decimal mark is a point, and if it is a comma; None if impossible."""

    with_point: str | None
    with_comma: str | None
    unit: str
    footnote: str = ""

    @property
    def proves(self) -> str | None:
        """The only decimal mark under which the cell makes sense, if there is just one."""
        return "." if self.with_comma is None else "," if self.with_point is None else None

    @property
    def ambiguous(self) -> bool:
        return self.proves is None and self.with_point != self.with_comma

    def spelled(self, mark: str) -> str:
        """As Python would, under this decimal mark if it can be."""
        readings = self.with_point, self.with_comma
        return next(filter(None, readings[::-1] if mark == "," else readings))


def could_scale(letters: str) -> bool:
    """Whether these could change the size of the number before them."""
    return bool(UNIT.fullmatch(letters) or MULTIPLIER.fullmatch(letters))


def footnote_of(cell: str, footnotes: Collection[str] = ()) -> str:
    """The footnote mark that ends a cell, if any. `footnotes` are those that the user named."""
    if named := [mark for mark in footnotes if cell.endswith(mark)]:
        mark = max(named, key=len)
        if not cell.removesuffix(mark)[-1:].isalpha():
            return mark
    match = _FOOTNOTE.search(cell)
    return match[0] if match and not could_scale(match["inside"] or "") else ""


def parse_numeral(cell: str, footnotes: Collection[str] = ()) -> Numeral | None:
    """Read a trimmed cell such as 12, 1.234,5, $40, 3.5 kg or 13.1*. None if it is not a number."""
    if len(cell) > 400:
        return None
    if PLAIN.fullmatch(cell):
        if "." not in cell:
            return Numeral(cell, cell, "")
        if cell[-4:-3] != ".":  # only three decimals could be a group of thousands
            return Numeral(cell, None, "")
    footnote = footnote_of(cell, footnotes)
    if footnote and (numeral := _dressed(cell.removesuffix(footnote).rstrip())):
        return numeral._replace(footnote=footnote)
    return _dressed(cell)


def _dressed(cell: str) -> Numeral | None:
    written = sum(map(str.isdecimal, cell))
    cell = unicodedata.normalize("NFKC", cell).replace("−", "-")
    if cell.startswith("(") and cell.endswith(")"):  # an accountant's minus
        cell = "-" + cell[1:-1]
    match = _DRESSED.fullmatch(cell)
    if not match or (match["sign"] and match["late_sign"]) or match["suffix"] in _ORDINALS:
        return None
    sign = match["sign"] + match["late_sign"]
    digits = match["digits"]
    power = match["power"] or ""
    unit = (match["prefix"] or "").strip() + (match["suffix"] or "")
    is_raised = sum(map(str.isdecimal, digits + power)) > written  # 10² is not 102
    if is_raised or (power and unit == "%"):
        return None
    if digits.endswith(".") and match["suffix"]:  # a label, as in "2. No"
        return None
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
    return Numeral(with_point, with_comma, unit)


def is_number_label(label: str) -> bool:
    """Whether `number_label` spells some number so, and a float tells it from the next."""
    is_short = PLAIN.fullmatch(label) and abs(float(label)) < 2**53
    return bool(is_short and label == number_label(float(label)))


def number_label(value: float) -> str:
    """One spelling for a number that names a category, so that 2 and 2.0 are one level."""
    return str(int(value)) if abs(value) < 1e19 and value == int(value) else str(value)
