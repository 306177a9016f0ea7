"""Applying a fit to rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.errors import InputError
from plumbfit.model.inference import Inference
from plumbfit.moments.block import Block
from plumbfit.moments.compiled import Array
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.moments.rowwise import combine
from plumbfit.moments.threads import ordered_map
from plumbfit.pipeline.encoding import Encoded, Encoder
from plumbfit.pipeline.fitted import Fitted
from plumbfit.pipeline.inputs import Inputs, matching_inputs
from plumbfit.solvers.whitening import Whitening, mixture_variances
from plumbfit.sources.batch import Batch, Reading
from plumbfit.sources.cells import read_labels
from plumbfit.sources.spellings import TRUTH
from plumbfit.words import listed

# Fills the rows of its second argument, one column for each row of the block.
Evaluate = Callable[[Block, Array, bool], None]


class Predictor:
    """All that prediction needs, and small enough to send to each Dask task."""

    def __init__(self, fitted: Fitted) -> None:
        parameters, terms = fitted.solution.parameters, len(fitted.terms.names)
        self.design, self._options = fitted.design, fitted.options
        self._known = {
            name: frozenset(levels.rows) for name, levels in fitted.tally.census.levels.items()
        }
        self.index = {label: position for position, label in enumerate(fitted.terms.labels[:-1])}
        for label, position in list(self.index.items()):
            if isinstance(label, tuple):  # true, True and TRUE depend on who wrote the file
                for case in str.lower, str.upper, str.title:
                    spelled = (
                        case(level) if level.lower() in TRUTH else level for level in label[1:]
                    )
                    self.index.setdefault((label[0], *spelled), position)
        self._coef = np.append(parameters.high[1:], 0.0)
        # Timestamps and the like are shifted first, or the intercept would cancel them.
        self._origin = fitted.scatter.origin[:-1] if fitted.has_moments else np.zeros(terms)
        level = (
            parameters[0] + parameters[1:] @ self._origin if self._origin.any() else parameters[0]
        )
        self._level = float(level.high)
        self._last: tuple[Any, ...] = (None,)

    def values(self, block: Block, out: Array, checked: bool) -> None:
        last = self._last
        if last[0] != block.labels:
            positions = block.positions(self.index)
            shifts, left = block.spread(self._origin, positions)
            last = self._last = (
                block.labels,
                shifts,
                self._coef[positions],
                self._level - left @ self._coef[:-1],
            )
        if not combine(block, last[1], last[2], last[3], out[0]) and not checked:
            raise NotFiniteError

    def open(self, rows: Any, reading: Reading, y: Any = None, with_target: bool = False) -> Inputs:
        reading = self._options.reading(reading)._replace(for_prediction=not with_target)
        return matching_inputs(self.design, rows, y, {}, reading, with_target)

    def check_levels(self, batch: Batch, encoded: Encoded) -> None:
        for name, levels in encoded.census.levels.items():
            known = self._known[name]
            truths = (
                {label.lower() for label in known} & TRUTH.keys()
                if levels.rows.keys() - known
                else ()
            )
            if unseen := [
                label for label in levels.rows if label not in known and label.lower() not in truths
            ]:
                column = read_labels(batch, name)
                row = int(np.argmax(column.codes == column.labels.index(unseen[0])))
                raise batch.error(
                    name, row, unseen[0],
                    "a category that this model never saw. Known categories: "
                    f"{listed(sorted(known))}. Refit with that category, or leave those rows out.",
                )  # fmt: skip

    def fill(self, design: Design, evaluate: Evaluate, batch: Batch, out: Array) -> None:
        """Evaluate a batch into `out`, with NaN for rows that have a missing value."""

        def use(encoded: Encoded, checked: bool) -> None:
            block, kept, _ = encoded
            part = out if kept is None else np.empty((len(out), block.rows))
            evaluate(block, part, checked)
            self.check_levels(batch, encoded)
            if kept is not None:
                out[:] = np.nan
                out[:, kept] = part

        Encoder(design, {}, with_target=False).attempt(batch, use)

    def stream(
        self, inputs: Inputs, evaluate: Evaluate, outputs: int, also: list[str]
    ) -> Iterator[tuple[Batch, Array]]:
        """Each batch with its results. The columns named in `also` are read too."""

        def work(batch: Batch) -> tuple[Batch, Array]:
            out = np.empty((outputs, batch.rows))
            self.fill(inputs.design, evaluate, batch, out)
            return batch, out

        return ordered_map(
            work,
            inputs.source.batches({**inputs.design.wanted(False), **dict.fromkeys(also, True)}),
        )

    def apply(self, evaluate: Evaluate, outputs: int, reading: Reading, rows: Any) -> Array:
        """The results for all the rows: (outputs, rows)."""
        inputs = self.open(rows, reading)
        source: Any = inputs.source
        if not hasattr(source, "rows"):
            return np.hstack([out for _, out in self.stream(inputs, evaluate, outputs, [])])
        out = np.empty((outputs, source.rows))
        if outputs == 1 and (block := Encoder(inputs.design, {}, False).in_place(source)):
            with suppress(NotFiniteError):
                evaluate(block, out, False)
                return out

        def work(batch: Batch) -> None:
            self.fill(
                inputs.design, evaluate, batch, out[:, batch.offset : batch.offset + batch.rows]
            )

        for _ in ordered_map(work, source.batches(inputs.design.wanted(False))):
            pass
        return out

    def lazily(
        self, evaluate: Evaluate, outputs: int, output: int, reading: Reading, rows: Any
    ) -> Any:
        from plumbfit.sources.partitioned import map_rows

        return map_rows(
            rows, partial(_one_output, partial(self.apply, evaluate, outputs, reading), output)
        )


def _one_output(apply: Callable[[Any], Array], output: int, rows: Any) -> Any:
    return apply(rows)[output]


class Intervals:
    """Fills three rows: the prediction, and its lower and upper bounds."""

    def __init__(
        self, fitted: Fitted, inference: Inference, predictor: Predictor, level: float, kind: str
    ) -> None:
        if kind not in {"prediction", "mean"}:
            raise InputError(f'kind must be "prediction" or "mean", not {kind!r}.')
        self._predictor, self._critical = predictor, inference.critical_value(level)
        scatter, solution = fitted.scatter, fitted.solution
        self.refusal = ""
        if not solution.errors or not inference.df_resid:
            self.refusal = "This model has no standard errors, so it has no intervals."
        elif kind == "prediction" and "chi2" in solution.figures:
            self.refusal = (
                "Total least squares has no prediction interval, since a new x is noisy too. Use "
                'kind="mean".'
            )
        else:
            self._whitening = Whitening(scatter, predictor.index)
            self._covariance, self._variance = solution.covariance, inference.variance
            self._noise = np.ldexp(inference.variance, scatter.weight_exponent) * (
                kind == "prediction"
            )
            self._exponent = scatter.exponent[-1]

    def __call__(self, block: Block, out: Array, checked: bool) -> None:
        self._predictor.values(block, out, checked)
        if self.refusal:
            out[1:] = np.nan
            return
        for rows, whitened in self._whitening.chunks(block):
            variance = mixture_variances(whitened, self._covariance, self._variance) + self._noise
            margin = np.sqrt(variance, out=variance) * np.ldexp(self._critical, self._exponent)
            np.subtract(out[0, rows], margin, out=out[1, rows])
            np.add(out[0, rows], margin, out=out[2, rows])
