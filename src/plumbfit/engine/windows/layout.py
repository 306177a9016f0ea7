"""Where the rows of a table of windows lie in time, and in which groups, for its pictures."""

from typing import NamedTuple

from plumbfit.engine.window import Window
from plumbfit.moments.keys import Keys
from plumbfit.moments.periods import Times
from plumbfit.native.compiled import Array


class Placed(NamedTuple):
    """As in a chunk's `Line`."""

    first: int  # the table's row, from which the positions count
    positions: Array
    groups: Keys | None
    times: Times | None


class Layout(NamedTuple):
    window: Window
    time: str | None
    key_titles: tuple[str, ...]
    is_equivariant: bool
    placed: list[Placed]
    df: Array  # of each row's tests
