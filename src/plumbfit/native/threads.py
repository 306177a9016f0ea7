"""One shared thread pool, whose results come back in order so that its size changes no bit."""

from __future__ import annotations

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from plumbfit.native.quota import cpu_quota

Item = TypeVar("Item")
Result = TypeVar("Result")
ALGEBRA_THREAD = "plumbfit algebra"
_LARGE_MATRIX = 1000


class _ThisThread(threading.local):
    serial = False


_this_thread = _ThisThread()


def thread_count() -> int:
    """The processors that this process may use, capped by its CPU quota and OMP_NUM_THREADS."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = len(affinity(0)) if affinity else os.cpu_count() or 1
    available = math.ceil(min(available, cpu_quota()))
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(available, int(wanted) or available) if wanted.isdecimal() else available


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep work on the calling thread, as inside a task that another scheduler runs."""
    before = _this_thread.serial
    _this_thread.serial = True
    try:
        yield
    finally:
        _this_thread.serial = before


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    # A worker that waited for the pool could wait for itself, so nested work stays serial.
    return ThreadPoolExecutor(threads, "plumbfit", lambda: setattr(_this_thread, "serial", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def share_out(work: Callable[[int], object], count: int) -> None:
    """Call `work` on each number below `count`. The caller starts, and the pool joins in."""
    numbers = iter(range(count))

    def drain() -> None:
        for number in numbers:
            work(number)

    threads = 1 if count < 2 or _this_thread.serial else thread_count()
    helpers = [_pool(threads).submit(drain) for _ in range(min(threads, count) - 1)]
    try:
        drain()
    finally:
        deque(numbers, 0)  # after an error, leave the helpers nothing
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def interruptibly(size: int, work: Callable[..., Result], *arguments: Any) -> Result:
    """For dense algebra on matrices of that size, during which Python could not answer Ctrl-C.

    If it is large, another thread does it. After Ctrl-C, that finishes it for nothing, and Python
    waits for it on the way out, since unloading OpenBLAS in mid-call hangs.
    """
    if size < _LARGE_MATRIX:
        return work(*arguments)
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work(*arguments))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=ALGEBRA_THREAD).start()
    return outcome.result()


def do_all(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    """The result of each task. They start in their order."""
    results: list[Any] = [None] * len(tasks)
    share_out(lambda number: results.__setitem__(number, tasks[number]()), len(tasks))
    return results


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`, on the pool. It runs only a little ahead of the consumer, to bound memory."""
    remaining = iter(items)
    first = list(islice(remaining, 2))
    threads = 1 if len(first) < 2 or _this_thread.serial else thread_count()
    remaining = chain(first, remaining)
    del first
    if threads == 1:
        yield from map(work, remaining)
        return
    running: deque[Future[Result]] = deque()
    try:
        for item in remaining:
            running.append(_pool(threads).submit(work, item))
            if len(running) > threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()
