"""Predicting for the rows of a source, batch by batch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.fit import warn_of_notes
from plumbfit.engine.intervals import Intervals
from plumbfit.engine.lagging import History, Lagged, with_lags
from plumbfit.engine.predictor import Predictor, RowReader
from plumbfit.engine.roles import Roles
from plumbfit.errors import InputError, warn
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch, Source
from plumbfit.sources.libraries import library_of
from plumbfit.sources.memory import MemoryTable
from plumbfit.words import counted

OTHER_REMEDIES = 'leave those rows out, or get NaN for them with unseen="nan" (--unseen nan)'


class Gaps(NamedTuple):
    """Complete rows that need a warning."""

    unseen: int = 0  # with NaN for the prediction
    unbounded: int = 0  # with NaN for its bounds
    beyond_knots: int = 0
    unfitted: int = 0  # whose model has no fit


def total_gaps(gaps: Iterable[Gaps]) -> Gaps:
    return Gaps(*map(sum, zip(Gaps(), *gaps, strict=True)))


def _warn_of(gaps: Iterable[Gaps]) -> None:
    unseen, unbounded, beyond_knots, unfitted = total_gaps(gaps)
    if unfitted:
        warn(f"The prediction is NaN for {counted(unfitted, 'row')} whose model has no fit.")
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


class Evaluation(ABC):
    """Some outputs for each row of a source. Results are (outputs, rows)."""

    def __init__(
        self, reader: RowReader, reading: dict[str, Any], unseen: str, names: list[str]
    ) -> None:
        self._reader = reader
        self._reading = reading
        self._refuses_unseen = refuses_unseen(unseen)
        self._history: History | None = None  # of all the partitions, for Dask
        self.names = names

    @abstractmethod
    def fill(self, design: Design, batch: Batch, out: Array) -> Gaps:
        """Evaluate a batch into `out`, with NaN for rows that have a missing value."""

    def _find_roles(self, names: Sequence[str]) -> Roles:
        """The columns that it needs beside the terms', among those of a table."""
        return {}

    def _fill_in_place(self, design: Design, source: Source, out: Array) -> bool:
        """Whether a shortcut has done for all the rows."""
        return False

    def of(self, rows: Any, arrays: dict[str, Any]) -> Any:
        """One array for each of `names`; lazy for Dask data. `arrays` go with the rows."""
        if library_of(rows) != "dask":
            return self._compute(rows, arrays)
        from plumbfit.sources.partitioned import map_rows

        self._find_roles(list(map(str, getattr(rows, "columns", ()))))
        if self._reader.design.lags:
            self._history = cast(Lagged, self._open(rows, {})[0]).history({})
        outputs = range(len(self.names))
        return [map_rows(rows, arrays, partial(self._one_output, at)) for at in outputs]

    def stream(self, rows: Any, also: list[str]) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. The columns named in `also` are read too."""
        return self._stream(*self._open(rows, {}), also)

    def _one_output(self, output: int, rows: Any, arrays: dict[str, Any]) -> Any:
        return self._compute(rows, arrays)[output]

    def _open(self, rows: Any, arrays: dict[str, Any]) -> tuple[Source, Encoder]:
        source, design = self._reader.open(rows, None, arrays, self._reading, with_target=False)
        encoder = Encoder(design, self._find_roles(source.names), with_target=False)
        return with_lags(source, design, self._reader.roles, self._history), encoder

    def _stream(
        self, source: Source, encoder: Encoder, also: list[str]
    ) -> Iterator[tuple[Batch, Array]]:
        def work(batch: Batch) -> tuple[Batch, Array, Gaps]:
            out = np.empty((len(self.names), batch.rows))
            return batch, out, self.fill(encoder.design, batch, out)

        all_gaps = []
        for batch, out, gaps in source.each(
            {**encoder.wanted(), **dict.fromkeys(also, True)}, work
        ):
            all_gaps.append(gaps)
            warn_of_notes(batch.notes)
            yield batch, out
        _warn_of(all_gaps)

    def _compute(self, rows: Any, arrays: dict[str, Any]) -> Array:
        source, encoder = self._open(rows, arrays)
        if not isinstance(source, MemoryTable):
            return np.hstack([out for _, out in self._stream(source, encoder, [])])
        out = np.empty((len(self.names), source.rows))

        def work(batch: Batch) -> Gaps:
            return self.fill(
                encoder.design, batch, out[:, batch.offset : batch.offset + batch.rows]
            )

        if not self._fill_in_place(encoder.design, source, out):
            _warn_of(source.each(encoder.wanted(), work))
        return out


class Prediction(Evaluation):
    """Of one fit: values, perhaps with bounds."""

    def __init__(
        self,
        predictor: Predictor,
        reading: dict[str, Any],
        unseen: str,
        intervals: Intervals | None = None,
    ) -> None:
        names = ["prediction", "lower", "upper"] if intervals else ["prediction"]
        super().__init__(predictor, reading, unseen, names)
        self._predictor = predictor
        self._intervals = intervals

    def _find_roles(self, names: Sequence[str]) -> Roles:
        if not self._intervals:
            return {}
        self._intervals.find_weights(names)
        return self._intervals.roles

    def _fill_in_place(self, design: Design, source: Source, out: Array) -> bool:
        if self._intervals or self._predictor.span:
            return False
        block = Encoder(design, {}, with_target=False).in_place(source)
        return bool(block and self._predictor.values(block, out[0]))

    def fill(self, design: Design, batch: Batch, out: Array) -> Gaps:
        unseen = None if self._refuses_unseen else self._predictor.has_unseen_level(batch)
        encoder = Encoder(design, {}, with_target=False)
        gaps = encoder.attempt(batch, partial(self._fill_encoded, batch, out), skipped=unseen)
        if unseen is None:
            return gaps
        return gaps._replace(unseen=gaps.unseen + int(np.count_nonzero(unseen)))

    def _fill_encoded(self, batch: Batch, out: Array, encoded: Encoded, checked: bool) -> Gaps:
        block, kept, _, values, _ = encoded
        part = out if kept is None else np.empty((len(out), block.rows))
        if not self._predictor.values(block, part[0]) and not checked:
            raise NotFiniteError
        unseen = unbounded = 0
        if self._refuses_unseen:
            self._predictor.check_predictable(batch, encoded, OTHER_REMEDIES)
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
        return Gaps(unseen, unbounded, design.beyond_knots(values) if design.learners else 0)
