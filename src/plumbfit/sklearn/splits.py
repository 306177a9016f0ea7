"""The moments of the splits that one of scikit-learn's splitters makes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import check_cv

from plumbfit.engine.job import array_job
from plumbfit.engine.plan import make_plan
from plumbfit.engine.spec import Spec
from plumbfit.engine.tallying import first_pass
from plumbfit.errors import InputError
from plumbfit.moments.block import TARGET
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.native.compiled import Array


class Rows:
    def __init__(self, X: Any, y: Array, weights: Array | None, intercept: bool) -> None:
        self.X = X.tocsr() if issparse(X) else X
        self.y = y
        self.weights = weights
        self.intercept = bool(intercept)
        self.whole = self._moments(slice(None))

    def _moments(self, rows: Any) -> Moments:
        weights = None if self.weights is None else self.weights[rows]
        spec, arrays = Spec.of({"weights": weights})
        job = array_job(spec, self.X[rows], self.y[rows], arrays, drops_targets=False)
        job.updatable = True
        tally, _ = first_pass(job, make_plan(job), job.encoder())
        if isinstance(rows, slice) and rows.stop is None:
            tally.counts.check_has_rows("X")
        return tally.merged()

    def _of_positions(self, rows: Array) -> Moments:
        is_run = len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        return self._moments(slice(rows[0], rows[-1] + 1) if is_run and rows[0] >= 0 else rows)

    def scatter(self, moments: Moments, target: int = 0, centred: bool = False) -> Scatter:
        labels = (*range(self.X.shape[1]), TARGET - target)
        return Scatter(moments, labels, self.intercept or centred)

    def splits(self, cv: Any, groups: Any) -> Iterator[tuple[Moments, Moments]]:
        """(training, test). Where each trains on the others' tests, the rows are read once."""
        splitter = check_cv(cv)
        numbers = np.arange(len(self.y))
        splits = [(numbers[a], numbers[b]) for a, b in splitter.split(self.X, self.y, groups)]
        tests = [self._of_positions(test) for _, test in splits]
        if not tests:
            raise InputError("cv gives no split. Was its iterator used already?")
        are_folds = _covers([test for _, test in splits], len(numbers))
        for (training, test), held_out in zip(splits, tests, strict=True):
            others = [own for own in tests if own is not held_out]
            is_rest = are_folds and others and _covers([training, test], len(numbers))
            trained_on = merge(others) if is_rest else self._of_positions(training)
            if not trained_on.rows or not held_out.rows:
                raise InputError("A split of cv has no row of any weight to train on, or to test.")
            yield trained_on, held_out


def _covers(parts: list[Array], rows: int) -> bool:
    """Whether each row is in exactly one."""
    seen = np.zeros(rows, bool)
    for part in parts:
        seen[part] = True
    return sum(map(len, parts)) == rows and bool(seen.all())
