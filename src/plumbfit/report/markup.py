"""A table's cells as Markdown, LaTeX or HTML. Whatever they hold stays text."""

import re
import unicodedata
from html import escape
from typing import NamedTuple

_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.|:(?=//|\w+:)")
# pdfLaTeX stops at these unless they are spelled out.
_MATHEMATICS = {
    letter: case(unicodedata.name(letter).split()[-1]).replace("amda", "ambda")
    for letters, case in (("αβγδεζηθικλμνξπρστυφχψω", str.lower), ("ΓΔΘΛΞΠΣΦΨΩ", str.title))
    for letter in letters
}
_MATHEMATICS |= {"≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "√": "surd"}
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: "{" + character + "}" for character in "[]*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "²": r"\textsuperscript{2}",
        **{character: f"$\\{name}$" for character, name in _MATHEMATICS.items()},
        "−": "$-$",
    }
)
_FIGURE = re.compile(r"(\(?)(<?-?[\d.]+)(?:e([+-]\d+))?(\)?)(\**)")
# The first two classes keep a notebook from typesetting dollar signs as mathematics.
HTML_OPENING = '<div class="tex2jax_ignore mathjax_ignore plumbfit">'


class Cells(NamedTuple):
    headings: list[str]
    rows: list[list[str]]
    on_left: list[int]  # the columns of text
    rule: int = 0  # the row that a second rule goes above, if any
    notes: tuple[str, ...] = ()


def markdown(cells: Cells) -> str:
    def text(cell: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", cell)

    sides = [":--" if at in cells.on_left else "--:" for at in range(len(cells.headings))]
    rows = [list(map(text, cells.headings)), sides, *(list(map(text, row)) for row in cells.rows)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return table + "".join(f"\nNote: {text(note)}\n" for note in cells.notes)


def _latex_text(cell: str) -> str:
    return re.sub(r"-(?=-)", "-{}", cell.translate(_LATEX))


def _latex_figure(cell: str) -> str:
    if not (match := _FIGURE.fullmatch(cell)):
        return _latex_text(cell)
    opening, digits, exponent, closing, stars = match.groups()
    power = rf"\times 10^{{{int(exponent)}}}" if exponent else ""
    raised = f"{{}}^{{{stars}}}" if stars else ""
    return f"${opening}{digits}{power}{closing}{raised}$"


def latex(cells: Cells) -> str:
    """A `tabular` that needs no package."""
    count = len(cells.headings)
    styles = [_latex_text if at in cells.on_left else _latex_figure for at in range(count)]
    widths = [max(map(len, column)) for column in zip(cells.headings, *cells.rows, strict=True)]
    sides = "".join(
        "r" if at not in cells.on_left else "l" if width < 60 else r"p{0.4\linewidth}"
        for at, width in enumerate(widths)
    )
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline"]
    lines += [" & ".join(map(_latex_text, cells.headings)) + r" \\", r"\hline"]
    for at, row in enumerate(cells.rows):
        lines += [r"\hline"] * (0 < at == cells.rule)
        lines.append(" & ".join(style(c) for style, c in zip(styles, row, strict=True)) + r" \\")
    lines.append(r"\hline")
    for note in cells.notes:
        side = "l" if len(note) < 60 else r"p{0.7\linewidth}"
        lines.append(rf"\multicolumn{{{count}}}{{{side}}}{{\footnotesize {_latex_text(note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def html_table(cells: Cells) -> str:
    def row(tag: str, own: list[str], style: str = "") -> str:
        sides = ("left" if at in cells.on_left else "right" for at in range(len(own)))
        inner = (
            f'<{tag} style="text-align:{side}{style}">{escape(cell)}</{tag}>'
            for cell, side in zip(own, sides, strict=True)
        )
        return f"<tr>{''.join(inner)}</tr>"

    head = f'<div style="overflow-x:auto"><table><thead>{row("th", cells.headings)}</thead><tbody>'
    ruled = ";border-top:1px solid"
    body = (row("td", own, ruled * (0 < at == cells.rule)) for at, own in enumerate(cells.rows))
    notes = (f"<p>{escape(note)}</p>" for note in cells.notes)
    return "\n".join([head, *body, "</tbody></table></div>", *notes])


def html_page(title: str, style: str, body: str) -> str:
    """It needs no other file, no script and no network."""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape(title)}</title>
<style>{_STYLE}{style}</style>
</head>
<body>
{body}
</body>
</html>
"""


_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 64rem;
  margin: 0 auto; padding: 1.5rem 1rem; overflow-wrap: break-word; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; white-space: nowrap; border-bottom: 1px solid #e2e5e9; }
th { border-bottom: 2px solid #222; }
th[style*=left], td[style*=left] { white-space: normal; min-width: 10rem; }
th:first-child, td:first-child { overflow-wrap: anywhere; padding-left: 0; }
@media (max-width: 40rem) { table { font-size: .85rem; } th, td { padding: .25rem .45rem; } }
"""
