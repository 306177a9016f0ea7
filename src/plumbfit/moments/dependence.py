"""Terms that earlier terms determine: how they do so, and the fits that are then equally good."""

from typing import NamedTuple

import numpy as np

from plumbfit.moments.scatter import Scatter
from plumbfit.native.compiled import Array
from plumbfit.native.extended import Extended


class Dependence(NamedTuple):
    """With neither, the term is always zero."""

    on_terms: tuple[int, ...] = ()
    on_intercept: bool = False


def dependence(scatter: Scatter, term: int) -> Dependence:
    mean = scatter.mean.high
    if not scatter.varies[term]:
        return Dependence((), bool(mean[term]))
    norms = np.sqrt(scatter.diagonal)
    slopes = scatter.factor.regression(term).high
    shares = np.abs(slopes) * norms[:-1]
    threshold = min(100 * max(scatter.noise[term], 1e-12 * norms[term]), shares.max() / 2)
    offset = abs(mean[term] - slopes @ mean[:-1]) * scatter.weight**0.5
    return Dependence(tuple(np.flatnonzero(shares > threshold).tolist()), bool(offset > threshold))


def null_parameters(scatter: Scatter, term: int) -> Extended:
    """Parameters that fit nothing: a dependent term, less its regression on the others."""
    slopes = -scatter.factor.regression(term)
    slopes[term] = 1.0
    relation = Extended.of(np.zeros(scatter.terms + 1))
    relation[0] = -(slopes @ scatter.mean[:-1])
    relation[1:] = slopes
    exponents = scatter.units.parameter_exponents
    return relation.ldexp(exponents - exponents[term + 1])


def minimum_norm(scatter: Scatter, parameters: Extended) -> Array:
    """Of all the parameters that fit as these do, those with the shortest coefficients."""
    factor = scatter.factor
    exponent = scatter.units.column_exponents
    kept = factor.kept
    dependent = np.array(factor.dependent)
    shares = -np.tril(factor.table[0], -1)[np.ix_(dependent, kept)].T
    norms = np.sqrt(scatter.diagonal[kept])[:, None]
    shares[np.abs(shares) * norms <= scatter.noise[dependent]] = 0.0
    # Each column as a mixture of the kept ones. Any w with mixtures·w = fitted fits alike.
    mixtures = np.zeros((len(kept), scatter.terms))
    mixtures[np.arange(len(kept)), kept] = 1.0
    mixtures[:, dependent] = np.ldexp(shares, exponent[dependent] - exponent[kept][:, None])
    fitted = parameters.high[1:][kept]
    q, r = np.linalg.qr(mixtures.T)
    coef = q @ np.linalg.solve(r.T, fitted)
    coef[kept] = fitted - mixtures[:, dependent] @ coef[dependent]
    change = Extended.of(coef) - parameters[1:]
    intercept = parameters[0] - change @ scatter.units.data_terms(scatter.mean[:-1])
    return np.append(intercept.high, coef)
