"""Helpers for putting users' names and values into messages."""

import re
import unicodedata
from collections.abc import Iterable

_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character.encode("unicode_escape").decode()
        if unicodedata.category(character) in {"Cc", "Cs", "Zl", "Zp"}
        or character in _DIRECTION_MARKS
        else character
        for character in text
    )


def without_passwords(text: str) -> str:
    """Of an address, however ill-formed, or of a list of settings."""
    text = re.sub(r"(?s)(://[^:/]*:).*@", r"\1***@", text)
    return re.sub(r"(?is)(password\s*=).*", r"\1***", text)


def quoted(value: object) -> str:
    text = printable(without_passwords(str(value)))
    return f'"{text}"' if len(text) <= 80 else f'"{text[:77]}..."'


def listed(values: Iterable[object], most: int = 8) -> str:
    items = list(values)
    shown = ", ".join(quoted(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def in_a_sentence(title: str) -> str:
    """A method's, which stays as it is if it starts with a name."""
    return title if title.startswith("Huber") else title.lower()
