"""Letting go of the streams that a call leaves open when it fails.

Its traceback would keep them open, and their connection busy.
"""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from weakref import WeakKeyDictionary

from plumbfit.keywords import Function


class _OpenStreams(threading.local):
    count = 0

    def __init__(self) -> None:
        self.numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()


_open = _OpenStreams()


def remember(stream: Any) -> None:
    """It has a `close`."""
    _open.numbers[stream] = _open.count
    _open.count += 1


def closing_streams(call: Function) -> Function:
    @wraps(call)
    def closing(*arguments: Any, **keywords: Any) -> Any:
        first = _open.count
        try:
            return cast(Callable[..., Any], call)(*arguments, **keywords)
        except BaseException:
            for stream in [own for own, number in _open.numbers.items() if number >= first]:
                stream.close()
            raise

    return cast(Function, closing)
