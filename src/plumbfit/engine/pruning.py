"""Skipping the files of a folder that `where` rules out by their keys alone."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from plumbfit.engine.roles import bind_roles, read_role, unmatched_labels, wanted_by
from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Conventions
from plumbfit.sources.memory import length_of
from plumbfit.sources.names import loose
from plumbfit.sources.reading import Reading


@dataclass
class Pruning:
    where: str
    reading: Reading
    unmatched: Collection[str] | None = None  # as in `RowCounts`, among all the files' keys

    def __call__(self, keys: dict[str, Any]) -> Array | None:
        """Whether each file may have a row that meets the condition. None if that is unknown."""
        files = length_of(next(iter(keys.values())))
        known = {loose(name): column for name, column in keys.items()}
        try:
            [where] = bind_roles({"where": self.where}, [*keys, "pi"]).values()
            used = wanted_by({"where": where})
            raw = {name: known.get(loose(name), np.full(files, np.nan)) for name in used}
            batch = Batch(raw, files, Conventions(self.reading))
            holds = read_role("where", where, batch, allows_missing=True)
            self.unmatched = unmatched_labels(where, batch)
        except InputError:  # which the rows will raise again, and say where
            return None
        is_decided = all(loose(name) in known for name in used)
        may_hold: Array = holds == 1 if is_decided else holds != 0
        return may_hold
