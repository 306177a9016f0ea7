"""Finding a column by name."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from plumbfit.errors import InputError
from plumbfit.words import listed, quoted


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text).strip()


def loose(name: str) -> str:
    """What is left of a name without letter case, character width and repeated spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_columns(names: Sequence[str], wanted: Iterable[str], table: str) -> dict[str, int]:
    """The position of each wanted name: spelled exactly if it can be, and otherwise loosely."""
    exact = defaultdict(list)
    for position, name in enumerate(names):
        exact[name].append(position)
    found = {}
    loose_names = None
    for name in wanted:
        matches = exact.get(name)
        if not matches:
            loose_names = loose_names or [loose(other) for other in names]
            key = loose(name)
            matches = [position for position, other in enumerate(loose_names) if other == key]
        if not matches:
            raise InputError(_unknown(name, names, table))
        if len(matches) > 1:
            raise InputError(
                f"The column name {quoted(name)} is repeated in {table}, as columns "
                f"{matches[0] + 1} and {matches[1] + 1}. Give each its own name."
            )
        found[name] = matches[0]
    return found


def _unknown(name: str, names: Sequence[str], table: str) -> str:
    from difflib import get_close_matches

    message = f"There is no column {quoted(name)} in {table}."
    by_loose = {loose(other): other for other in names}
    if nearest := get_close_matches(loose(name)[:200], by_loose, n=1):
        message += f" Did you mean {quoted(by_loose[nearest[0]])}?"
    elif any(key.startswith(loose(name)) for key in by_loose):
        message += " In a formula, put names with spaces or symbols between `backticks`."
    message += f" Its columns are {listed(names, 15)}."
    if any(other.lstrip("+-.")[:1].isdigit() for other in names):
        message += (
            " If those are values, the file has no header: name them with the columns option."
        )
    return message
