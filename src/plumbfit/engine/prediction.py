"""Predicting for the rows of a source, batch by batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.fit import warn_of_notes
from plumbfit.engine.intervals import Intervals
from plumbfit.engine.lagging import History, Lagged, with_lags
from plumbfit.engine.predictor import Predictor
from plumbfit.errors import InputError, warn
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.native.compiled import Array
from plumbfit.native.threads import ordered_map
from plumbfit.sources.batch import Batch, Source, Wanted
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import MemoryTable
from plumbfit.words import counted

_OTHER_REMEDIES = 'leave those rows out, or get NaN for them with unseen="nan" (--unseen nan)'


class _Gaps(NamedTuple):
    """Complete rows that need a warning."""

    unseen: int  # with NaN for the prediction
    unbounded: int  # with NaN for its bounds
    beyond_knots: int


def _warn_of(gaps: Iterable[_Gaps]) -> None:
    unseen, unbounded, beyond_knots = map(sum, zip(_Gaps(0, 0, 0), *gaps, strict=True))
    if unseen:
        warn(
            f"The prediction is NaN for {counted(unseen, 'row')} with a category, or a "
            "combination of values, that the model never saw or did not keep."
        )
    if unbounded:
        warn(
            f"The interval is NaN for {counted(unbounded, 'row')}, whose prediction rests on rows "
            "or clusters that show nothing of their noise, or whose weight is missing."
        )
    if beyond_knots:
        warn(
            f"bs extrapolates its last polynomial to {counted(beyond_knots, 'row')} beyond its "
            "boundary knots, where it can be far off. ns would continue in a straight line."
        )


def refuses_unseen(unseen: Any) -> bool:
    if not isinstance(unseen, str) or unseen not in {"error", "nan"}:
        raise InputError(f'unseen must be "error" or "nan", not {unseen!r}.')
    return unseen == "error"


class Prediction:
    """What a caller asked for: values, perhaps with bounds. Results are (outputs, rows)."""

    def __init__(
        self,
        predictor: Predictor,
        reading: dict[str, Any],
        unseen: str,
        intervals: Intervals | None = None,
    ) -> None:
        self._predictor = predictor
        self._reading = reading
        self._refuses_unseen = refuses_unseen(unseen)
        self._intervals = intervals
        self._history: History | None = None  # of all the partitions, for Dask
        self.names = ["prediction", "lower", "upper"] if intervals else ["prediction"]

    def of(self, rows: Any, arrays: dict[str, Any]) -> Any:
        """One array for each of `names`; lazy for Dask data. `arrays` go with the rows."""
        if library_of(rows) != "dask":
            return self._compute(rows, arrays)
        from plumbfit.sources.partitioned import map_rows

        if self._intervals:
            self._intervals.find_weights(list(map(str, getattr(rows, "columns", ()))))
        if self._predictor.design.lags:
            self._history = cast(Lagged, self._open(rows, {})[0]).history({})
        outputs = range(len(self.names))
        return [map_rows(rows, arrays, partial(self._one_output, at)) for at in outputs]

    def stream(self, rows: Any, also: list[str]) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. The columns named in `also` are read too."""
        return self._stream(*self._open(rows, {}), also)

    def _one_output(self, output: int, rows: Any, arrays: dict[str, Any]) -> Any:
        return self._compute(rows, arrays)[output]

    def _open(self, rows: Any, arrays: dict[str, Any]) -> tuple[Source, Design]:
        source, design = self._predictor.open(rows, None, arrays, self._reading, with_target=False)
        if self._intervals:
            self._intervals.find_weights(source.names)
        return with_lags(source, design, self._predictor.roles, self._history), design

    def _wanted(self, design: Design) -> Wanted:
        roles = self._intervals.roles if self._intervals else {}
        return Encoder(design, roles, with_target=False).wanted()

    def _stream(
        self, source: Source, design: Design, also: list[str]
    ) -> Iterator[tuple[Batch, Array]]:
        def work(batch: Batch) -> tuple[Batch, Array, _Gaps]:
            out = np.empty((len(self.names), batch.rows))
            return batch, out, self._fill(design, batch, out)

        wanted = {**self._wanted(design), **dict.fromkeys(also, True)}
        all_gaps = []
        for batch, out, gaps in ordered_map(work, source.batches(wanted)):
            all_gaps.append(gaps)
            warn_of_notes(batch.notes)
            yield batch, out
        _warn_of(all_gaps)

    def _compute(self, rows: Any, arrays: dict[str, Any]) -> Array:
        source, design = self._open(rows, arrays)
        if not isinstance(source, MemoryTable):
            return np.hstack([out for _, out in self._stream(source, design, [])])
        out = np.empty((len(self.names), source.rows))
        if not self._intervals and not self._predictor.span:
            block = Encoder(design, {}, with_target=False).in_place(source)
            if block and self._predictor.values(block, out[0]):
                return out

        def work(batch: Batch) -> _Gaps:
            own = out[:, batch.offset : batch.offset + batch.rows]
            return self._fill(design, batch, own)

        _warn_of(ordered_map(work, source.batches(self._wanted(design))))
        return out

    def _fill(self, design: Design, batch: Batch, out: Array) -> _Gaps:
        """Evaluate a batch into `out`, with NaN for rows that have a missing value."""
        unseen = None if self._refuses_unseen else self._predictor.has_unseen_level(batch)
        encoder = Encoder(design, {}, with_target=False)
        gaps = encoder.attempt(batch, partial(self._fill_encoded, batch, out), skipped=unseen)
        if unseen is None:
            return gaps
        return gaps._replace(unseen=gaps.unseen + int(np.count_nonzero(unseen)))

    def _fill_encoded(self, batch: Batch, out: Array, encoded: Encoded, checked: bool) -> _Gaps:
        block, kept, _, values = encoded
        part = out if kept is None else np.empty((len(out), block.rows))
        if not self._predictor.values(block, part[0]) and not checked:
            raise NotFiniteError
        unseen = unbounded = 0
        if self._refuses_unseen:
            self._predictor.check_predictable(batch, encoded, _OTHER_REMEDIES)
        elif self._predictor.span:
            outside = self._predictor.span.outside(block)
            part[0, outside] = np.nan
            unseen = len(outside)
        if self._intervals:
            unbounded = self._intervals.fill(batch, block, kept, part)
        if kept is not None:
            out[:] = np.nan
            out[:, kept] = part
        design: Any = self._predictor.design
        return _Gaps(unseen, unbounded, design.beyond_knots(values) if design.learners else 0)
