"""Rows whose columns are changed on their way to a method or a covariance."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows, State

NUMBERS_AT_ONCE = 2**22


def _on_changed(
    change: Callable[[Block], Block], step: int, work: Any, merge: Any, block: Block
) -> Any:
    if block.rows <= step:
        return work(change(block))
    starts = range(0, block.rows, step)
    return merge([work(change(block.take(slice(at, at + step)))) for at in starts])


class ChangedRows:
    """Rows with each block changed, which makes `width` dense columns of it."""

    def __init__(
        self, rows: Rows, change: Callable[[Block], Block], length: int, width: int
    ) -> None:
        self.length = length
        self._rows = rows
        self._change = change
        self._step = max(NUMBERS_AT_ONCE // width, 4 * width)

    def fold(self, work: Callable[[Block], State], merge: Callable[[list[State]], State]) -> State:
        return self._rows.fold(partial(_on_changed, self._change, self._step, work, merge), merge)

    def blocks(self) -> Iterator[Block]:
        return map(self._change, self._rows.blocks())
