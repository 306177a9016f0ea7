"""Checking, timing and printing one comparison."""

import contextlib
import math
import re
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

PAUSE = 0.3  # seconds; a contender's threads keep spinning after it returns
ROUNDS = 2


class Result(NamedTuple):
    seconds: float
    digits: float
    mebibytes: float


def correct_digits(found, truth):
    if truth is None:
        return math.nan
    found, truth = np.ravel(found).astype(float), np.ravel(truth)
    error = np.max(np.abs(found - truth) / np.where(truth == 0, 1, np.abs(truth)))
    return max(0.0, -math.log10(max(error, 1e-15))) if np.isfinite(error) else 0.0


def _status(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_memory():
    return _status("VmHWM")


def _extra_memory(run):
    """The rise in peak resident memory, where Linux reports it."""
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        before = _status("VmRSS")
        run()
        return max(peak_memory() - before, 0)
    return math.nan


def _best_time(run):
    """Of as many runs as fit in a third of a second."""
    time.sleep(PAUSE)
    best, deadline = math.inf, time.perf_counter() + 0.3
    while (start := time.perf_counter()) < deadline:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def _duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def _cell(result):
    notes = [f"{result.digits:.1f} d"] * math.isfinite(result.digits)
    notes += [f"{result.mebibytes:,.0f} MiB"] * (result.mebibytes >= 0.5)
    return _duration(result.seconds) + (f" ({', '.join(notes)})" if notes else "")


def heading(title):
    print(
        f"\n### {title}\n\n| Job | plumbfit | Fastest peer | Its time | Ratio | Target "
        "|\n|---|---|---|---|---|---|"
    )


def show(job, ours, peers, target=None):
    """Print a row. The ratio is the fastest peer's time over ours."""
    if not peers:
        print(f"| {job} | {_cell(ours)} | | | | |", flush=True)
        return
    name = min(peers, key=lambda peer: peers[peer].seconds)
    ratio = peers[name].seconds / ours.seconds
    verdict = "" if target is None else f"{target:.3g}" + " **missed**" * (ratio < target)
    shown = f"{ratio:.2f}" if ratio < 10 else f"{ratio:.0f}"
    print(
        f"| {job} | {_cell(ours)} | {name} | {_cell(peers[name])} | {shown} | {verdict} |",
        flush=True,
    )


def measure(contenders, truth=None, least_digits=13):
    """Each contender gives its answer. Ours, the first, must be right before anything is timed."""
    digits = {name: correct_digits(run(), truth) for name, run in contenders.items()}
    first = next(iter(digits))
    assert not digits[first] < least_digits, f"{first} has only {digits[first]:.1f} correct digits"
    seconds = dict.fromkeys(contenders, math.inf)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            if seconds[name] == math.inf or seconds[name] < 2:
                seconds[name] = min(seconds[name], _best_time(run))
    return {
        name: Result(seconds[name], digits[name], _extra_memory(run))
        for name, run in contenders.items()
    }


def compare(job, ours, peers=None, truth=None, target=None, least_digits=13):
    results = measure({"plumbfit": ours, **(peers or {})}, truth, least_digits)
    show(job, results.pop("plumbfit"), results, target)
