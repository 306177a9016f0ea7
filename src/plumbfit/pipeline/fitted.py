"""The outcome of a fit: all that a model holds, and all that its file stores."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from plumbfit.design.base import Design, TermList
from plumbfit.moments.extended import Extended
from plumbfit.moments.scatter import Scatter
from plumbfit.pipeline.census import Tally
from plumbfit.pipeline.options import Options
from plumbfit.solvers.base import Solution
from plumbfit.words import listed, quoted


class Fitted(NamedTuple):
    design: Design
    options: Options
    tally: Tally
    terms: TermList
    scatter: Scatter  # of the target alone, if the terms were too many for moments
    solution: Solution

    @property
    def has_moments(self) -> bool:
        return self.scatter.terms == len(self.terms.names)

    @property
    def redundant_terms(self) -> tuple[int, ...]:
        """Those that others determine, whether or not the method gave them the coefficient 0."""
        return self.scatter.factor.dependent if self.has_moments else self.solution.dependent

    def basis(self) -> Extended | None:
        """The matrix from the solution's parameters to the reported ones, if they differ."""
        basis = self.design.basis(self.terms)
        if basis is None:
            return None
        for term in self.solution.dependent[::-1]:
            if np.count_nonzero(basis.high[term + 1]) > 1:
                # Higher powers hand a share to this term. Pass it to those that determine it.
                idle = basis @ self._relation(term)
                basis = basis - idle[:, None] * basis[term + 1][None, :]
        return basis

    def _relation(self, term: int) -> Extended:
        """Parameters that fit nothing: a dependent term, less its regression on the others."""
        scatter = self.scatter
        slopes = -scatter.factor.regression(term)
        slopes[term] = 1.0
        relation = Extended.of(np.zeros(scatter.terms + 1))
        relation[0], relation[1:] = -(slopes @ scatter.mean[:-1]), slopes
        return relation.ldexp(scatter.unit_exponents - scatter.unit_exponents[term + 1])

    def dependence_notice(self) -> str:
        dependent, names = self.solution.dependent, self.terms.names
        rows, terms = self.scatter.moments.rows, len(names) + self.design.intercept
        reasons = [self.dependence(term) for term in dependent[:5]]
        if len(dependent) > 5:
            reasons.append(f"likewise {listed(names[term] for term in dependent[5:])}")
        shortage = (
            f" There are more terms ({terms:,}) than rows ({rows:,})." if terms > rows else ""
        )
        return f"Dependent terms get the coefficient 0: {'; '.join(reasons)}.{shortage}"

    def dependence(self, term: int) -> str:
        scatter, names = self.scatter, self.terms.names
        if not self.has_moments:
            return f"{quoted(names[term])} is always zero"
        norms = np.sqrt(scatter.diagonal)
        if norms[term] <= scatter.noise[term]:
            return (
                f"{quoted(names[term])} is "
                f"{'constant' if scatter.mean.high[term] else 'always zero'}"
            )
        slopes = scatter.factor.regression(term).high
        shares = np.abs(slopes) * norms[:-1]
        threshold = min(100 * max(scatter.noise[term], 1e-12 * norms[term]), shares.max() / 2)
        others = listed(names[j] for j in np.flatnonzero(shares > threshold))
        offset = (
            abs(scatter.mean.high[term] - slopes @ scatter.mean.high[:-1]) * scatter.weight**0.5
        )
        return (
            f"{quoted(names[term])} is determined by "
            f"{others}{' and the intercept' if offset > threshold else ''}"
        )

    def _single_level_notices(self) -> list[str]:
        return [
            f"The category {quoted(name)} has only one level, {listed(levels.rows)}, so its "
            "effect cannot be estimated."
            for name, levels in self.tally.census.levels.items()
            if len(levels.rows) == 1
        ]

    def warnings(self) -> list[str]:
        """What changed the model, and so should not wait to be read in the summary."""
        census = self.tally.census
        return [
            *([census.dropped_notice()] if census.dropped else []),
            *(note for note in census.notes if note.startswith("Left out")),
            *self._single_level_notices(),
            *([self.dependence_notice()] if self.solution.dependent else []),
            *self.solution.notes,
        ]
