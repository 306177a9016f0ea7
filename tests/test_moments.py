from fractions import Fraction

import numpy as np
import pytest
from truth import fractions, python

import plumbfit as pf
from plumbfit.moments import factor
from plumbfit.moments.block import Block
from plumbfit.moments.state import Moments, merge
from plumbfit.native import extended, threads
from plumbfit.native.extended import Extended


def moments_of(matrix, weights=None):
    width = matrix.shape[1]
    return Moments.of(
        Block(len(matrix), [matrix], tuple(range(width)), (0.0,) * width, weights=weights)
    )


def worst_error(moments, matrix, weights=None):
    """Relative to the norms of the two columns, about the origin that the moments chose."""
    origin, exponent = moments.frame[0], moments.frame[1].astype(int)
    scales = np.array([Fraction(1)] + [Fraction(2) ** -int(e) for e in exponent[1:]])
    z = (
        np.column_stack([fractions(np.ones(len(matrix))), fractions(matrix)]) - fractions(origin)
    ) * scales
    w = fractions(np.ones(len(matrix)) if weights is None else weights) / Fraction(2) ** int(
        exponent[0]
    )
    truth = (z.T * w) @ z
    norms = np.sqrt(truth.diagonal().astype(float) + 1e-100)
    error = (fractions(moments.sums[0]) + fractions(moments.sums[1]) - truth).astype(float)
    return np.abs(error / np.outer(norms, norms)).max()


@pytest.mark.parametrize("rows", [1, 7, 256, 601])
@pytest.mark.parametrize("width", [1, 2, 5, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_sums_have_30_digits(rng, rows, width, weighted):
    matrix = rng.normal(size=(rows, width)) + rng.choice([0, 3, 1e12], width)
    weights = rng.uniform(0.01, 9, rows) if weighted else None
    assert worst_error(moments_of(matrix, weights), matrix, weights) < 2e-30


def test_a_column_that_leaves_its_first_values_far_behind_stays_exact(rng):
    matrix = np.r_[1e9 + rng.normal(size=(300, 1)), rng.normal(size=(300, 1))]
    assert worst_error(moments_of(matrix), matrix) < 2e-30
    assert worst_error(merge([moments_of(matrix[:300]), moments_of(matrix[300:])]), matrix) < 2e-30


def test_merged_parts_of_any_scale_equal_the_whole(rng):
    matrix = rng.normal(size=(90, 3)) * [1e-250, 1, 1e250] + [0, 1e9, 0]
    matrix[:30, 0] = 0
    parts = [moments_of(part) for part in np.split(matrix, [1, 30, 31])]
    assert worst_error(merge(parts), matrix) < 2e-30
    assert worst_error(merge(parts[::-1]), matrix) < 2e-30


def test_merging_an_empty_state_changes_nothing(rng):
    matrix = rng.normal(size=(20, 2)) + 1e9
    merged = merge([moments_of(matrix[:0]), moments_of(matrix)])
    assert merged.sums.tobytes() == moments_of(matrix).sums.tobytes()


def test_extended_arithmetic_has_30_digits(rng):
    a, b = rng.uniform(1, 2, (2, 4, 4))
    found = (Extended.of(a) / b + a) ** 3 @ b
    truth = (fractions(a) / fractions(b) + fractions(a)) ** 3 @ fractions(b)
    assert (
        np.abs(((fractions(found.parts).sum(axis=0) - truth) / truth).astype(float)).max() < 1e-30
    )


def test_extended_holds_any_64_bit_integer():
    for values in np.array([2**63 - 1, -(2**63), 2**53 + 1, -1]), np.array([2**64 - 1], np.uint64):
        assert list(fractions(Extended.of(values).parts).sum(axis=0)) == values.tolist()


FINGERPRINT = """
import hashlib, os, numpy as np, plumbfit as pf
from plumbfit.native import threads
os.sched_getaffinity = lambda _: range(8)
threads.cpu_quota = lambda: 8
rng = np.random.default_rng(0)
for shape in (400_000, 3), (6_000, 170):
    X = rng.normal(size=shape) + 3
    model = pf.fit(X, X[:, 0] + rng.normal(size=len(X)))
    parts = model.coef, model.stderr, model.predict(X), model._fit.tally.merged().sums
    print(hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest())
"""


def test_the_thread_count_changes_no_bit():
    runs = [python("-c", FINGERPRINT, env={"OMP_NUM_THREADS": n}) for n in ("1", "2", "7")]
    assert [run.returncode for run in runs] == [0, 0, 0], runs[0].stderr
    assert len({run.stdout for run in runs}) == 1


def test_the_kernel_is_right_on_a_processor_with_no_fused_multiply_add(tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = "sums_have_30_digits or merged_parts"
    run = python(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen, env=generic
    )
    assert run.returncode == 0, run.stdout


def test_long_kernels_in_many_calls_give_the_same_bits(rng, monkeypatch):
    """Python answers Ctrl-C between those calls."""
    X, y = rng.normal(size=(200, 70)), rng.normal(size=200)
    X[:, 40] = X[:, 3]
    expected = pf.fit(X, y, cov="HC1").to_dict()
    for module in factor, extended:
        monkeypatch.setattr(module, "WORK_PER_CALL", 1)
    monkeypatch.setattr(threads, "_LARGE_MATRIX", 1)
    assert pf.fit(X, y, cov="HC1").to_dict() == expected
