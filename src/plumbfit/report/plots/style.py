"""What all figures share: colours, labels that stay text, and saving."""

import io
import os
import warnings
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from matplotlib import font_manager, rc_context, rcParams

from plumbfit.errors import InputError, warn
from plumbfit.words import listed, printable, quoted

Draw = Callable[[Any], Any]  # on the axes that it is given
INK, GREY, BLUE, ORANGE = "#222222", "#8a8f98", "#2467a8", "#d9601a"
_MOST_PICTURES = 12
FORMATS = ("png", "svg", "pdf")


@lru_cache(maxsize=256)
def _fallback_font(character: str) -> str | None:
    """An installed font for a character that Matplotlib's own font lacks, such as Hangul."""
    fonts = sorted(
        font_manager.fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name)
    )
    usable = (
        f
        for f in fonts
        if f.style == "normal" and "Last Resort" not in f.name and os.path.exists(f.fname)
    )
    found = (
        font.name
        for font in usable
        if font_manager.get_font(font.fname).get_char_index(ord(character))
    )
    return next(found, None)


def literal(text: Any) -> None:
    """Make a text show its characters, dollar signs included, in a font that has them."""
    shown = "\n".join(map(printable, text.get_text().split("\n")))
    fonts = dict.fromkeys(filter(None, (_fallback_font(c) for c in shown if not c.isascii())))
    text.set(
        text=shown, parse_math=False, usetex=False, fontfamily=[*rcParams["font.family"], *fonts]
    )


def chosen_terms(names: Sequence[str], terms: str | Sequence[str] | None) -> list[str]:
    if terms is None:
        return list(names[:_MOST_PICTURES])
    chosen = [terms] if isinstance(terms, str) else list(terms)
    for name in (name for name in chosen if name not in names):
        raise InputError(f"{quoted(name)} is not a term. They are {listed(names)}.")
    return chosen


def shortened(name: str) -> str:
    return printable(name if len(name) <= 48 else f"{name[:28]}...{name[-17:]}")


def finish(ax: Any, title: str, across: str, up: str) -> Any:
    for text in (
        ax.set_title(title, loc="left", fontsize=11),
        ax.set_xlabel(shortened(across)),
        ax.set_ylabel(shortened(up)),
    ):
        literal(text)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[1]:
        for text in ax.legend(edgecolor="none", framealpha=0.9, fontsize=9).get_texts():
            literal(text)
    return ax


def picture_format(path: str) -> str:
    extension = os.path.splitext(path)[1].lower().lstrip(".")
    if extension not in FORMATS:
        raise InputError(
            f"Cannot tell the picture format of {quoted(path)}. End its name in .png, .svg or .pdf."
        )
    return extension


def rendered(figure: Any, extension: str) -> bytes:
    out = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught, rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("always")
        figure.savefig(out, format=extension, dpi=130)
    if extension != "svg" and any("missing from" in str(warning.message) for warning in caught):
        warn(
            "No installed font has all the characters in the labels. Install one, or write an SVG."
        )
    return out.getvalue()
