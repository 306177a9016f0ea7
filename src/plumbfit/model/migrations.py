"""Bringing a model file's record up to the current format."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from plumbfit.moments.precision import DOUBLE

Record = dict[str, Any]


def _from_version_1(record: Record) -> None:
    """State the rules that version 1 models were fitted by, so that their updates keep them."""
    if "width" not in record["design"]:
        record["design"]["every_level"] = False
    if record["options"]["penalty"] is not None:
        record["options"]["penalty"]["standardize"] = False
    record["options"]["search_version"] = 1
    record["solution"]["blind"] = None
    record["census"]["target_buckets"] = []
    for moments in record["moments"]:  # DOUBLE leaves each column the precision of its type
        moments["frame"].append([DOUBLE] * len(moments["frame"][0]))


# Each changes a record of that version, in place, into one of the next.
MIGRATIONS: dict[int, Callable[[Record], None]] = {1: _from_version_1}
