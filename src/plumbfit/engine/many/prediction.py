"""Predicting with many fits: each row by its group's, and once for each target."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from plumbfit.design.base import Design
from plumbfit.engine.encoding import Encoded, Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.many.estimates import GUARDED, REBASED
from plumbfit.engine.many.family import Family
from plumbfit.engine.many.fits import Fits
from plumbfit.engine.prediction import OTHER_REMEDIES, Evaluation, Gaps, Prediction, total_gaps
from plumbfit.engine.predictor import Predictor, RowReader
from plumbfit.engine.roles import Roles, bind_roles, crossed_roles, read_role
from plumbfit.engine.spec import Spec
from plumbfit.errors import InputError
from plumbfit.moments.block import OFFSET
from plumbfit.moments.lanewise import HIGH
from plumbfit.moments.passes import GROUPS
from plumbfit.moments.planes import on_planes
from plumbfit.moments.state import grouped
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.keys import level_names
from plumbfit.words import listed, quoted


class _Planes:
    """The parameters of one target's groups, for all the rows that they suffice for."""

    def __init__(self, fits: Fits) -> None:
        estimates = fits.estimates
        self.failed = estimates.failed
        self._is_special: Any = estimates.overall[[GUARDED, REBASED]].any(axis=0)
        self._parameters = estimates.by_parameter[HIGH:].transpose(2, 1, 0).copy()
        self._index = {label: place for place, label in enumerate(fits.terms.labels[:-1], 1)}
        self._levels = fits.counts.levels

    def values(self, encoded: Encoded, groups: Array) -> Array:
        """On the block's rows. NaN where only the group's own `Predictor` can tell."""
        block = encoded.block
        values = on_planes(block, block.positions(self._index), self._parameters, groups)
        values[self._is_special[groups]] = np.nan
        for name, column in encoded.values.labels.items():
            is_new = np.array([label not in self._levels[name].rows for label in column.labels])
            values[is_new.astype(bool)[column.codes]] = np.nan
        return values + block.extras[OFFSET] if OFFSET in block.extras else values


class FamilyPrediction(Evaluation):
    def __init__(self, family: Family, spec: Spec, reading: dict[str, Any], unseen: str) -> None:
        """`spec` names the columns that these rows have their keys in."""
        design = family.design
        self._design = design if len(design.targets) == 1 else design.of_targets([0]).apart
        super().__init__(RowReader(spec, self._design), reading, unseen, family.output_names)
        self._family = family
        self._unseen = unseen
        self._planes = [_Planes(part) for part in family.parts] if family.groups else []
        self._roles: Roles = {}
        self._predictions: dict[int, Prediction | None] = {}

    def _find_roles(self, names: Sequence[str]) -> Roles:
        given = {role: text for role, text in self._reader.roles.items() if role in GROUPS}
        self._roles = bind_roles(given, names)
        return self._roles

    def _own(self, number: int, design: Design, batch: Batch, out: Array) -> Gaps:
        """By one fit's own `Prediction`."""
        if self._family.groups or number not in self._predictions:
            fit = self._family.outcome(number)
            prediction = (
                Prediction(Predictor(fit), {}, self._unseen) if isinstance(fit, Fit) else None
            )
            if not self._family.groups:
                self._predictions[number] = prediction
        else:
            prediction = self._predictions[number]
        if prediction is None:
            out[:] = np.nan
            return Gaps(unfitted=batch.rows)
        try:
            return prediction.fill(design, batch, out)
        except InputError as error:
            raise InputError(f"For {quoted(self._family.label(number))}: {error}") from None

    def fill(self, design: Design, batch: Batch, out: Array) -> Gaps:
        if self._family.groups:
            return self._fill_by_group(design, batch, out)
        each = [self._own(number, design, batch, own[None]) for number, own in enumerate(out)]
        return Gaps(*map(max, zip(*each, strict=True)))

    def _groups_of(self, batch: Batch) -> tuple[Array, int]:
        """(each row's group, or -1; how many rows have a key that no group has)."""
        groups = self._family.groups
        read = {role: read_role(role, own, batch, True) for role, own in self._roles.items()}
        keys = crossed_roles(read, GROUPS)
        assert groups and keys is not None
        groups.check_columns(keys)
        numbers = groups.keys.find(keys)
        strangers = np.flatnonzero((numbers < 0) & ~keys.missing())
        if len(strangers) and self._refuses_unseen:
            [name] = level_names(keys[strangers[:1]])
            raise InputError(
                f"Cannot predict {batch.place(int(strangers[0]))}: no model has {quoted(name)} for "
                f"{listed(groups.titles)}. Update the models with such rows, {OTHER_REMEDIES}."
            )
        return numbers, len(strangers)

    def _fill_by_group(self, design: Design, batch: Batch, out: Array) -> Gaps:
        numbers, strangers = self._groups_of(batch)
        skipped = numbers < 0 if (numbers < 0).any() else None
        encoded = Encoder(design, {}, with_target=False).encode_checked(batch, skipped)
        rows = np.arange(batch.rows) if encoded.kept is None else encoded.kept
        groups = numbers[rows]
        out[:] = np.nan
        gaps = [Gaps(strangers)]
        for target, planes in enumerate(self._planes):
            out[target, rows] = values = planes.values(encoded, groups)
            left = np.flatnonzero(np.isnan(values))
            is_unfitted = planes.failed[groups[left]]
            gaps.append(Gaps(unfitted=int(np.count_nonzero(is_unfitted))))
            left = left[~is_unfitted]
            present, codes = np.unique(groups[left], return_inverse=True)
            order, starts = grouped(codes.astype(np.int32), len(present))
            for group, (start, stop) in zip(present.tolist(), pairwise(starts), strict=True):
                own = rows[left[order[start:stop]]]
                values = np.empty((1, len(own)))
                number = group * len(self._planes) + target
                gaps.append(self._own(number, design, batch.apart(own), values))
                out[target, own] = values[0]
        table: Any = self._reader.design
        beyond_knots = table.beyond_knots(encoded.values) if table.learners else 0
        return total_gaps(gaps)._replace(beyond_knots=beyond_knots)
