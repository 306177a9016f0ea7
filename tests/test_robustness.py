"""Limits, threads, forks and awkward installations."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from truth import python

import plumbfit as pf

PAST_THE_LIMITS = """
import resource, numpy as np, plumbfit as pf
table = {f"x{j}": np.arange(9.0) for j in range(40)} | {"y": np.arange(9.0)}
row = np.arange(200_000)
labels = {"a": row, "b": row % 300, "c": row // 700, "y": row}
pf.fit(labels, "y ~ C(b)")
with open("line.csv", "wb") as line, open("huge.json", "wb") as huge:
    line.write(b"x,y\\n")
    line.truncate(2**33)
    huge.write(b"{")
    huge.truncate(2**33)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for attempt in [
    lambda: pf.fit(np.zeros((3, 50_000)), np.zeros(3)),
    lambda: pf.fit(table, "y ~ " + "*".join(list(table)[:-1])),
    lambda: pf.fit(table, "y ~ .^40"),
    lambda: pf.fit(table, "y ~ " + "(.^2 - .^2) + " * 10_000 + "x0"),
    lambda: pf.fit(table, "y ~ " + ":".join(f"C(x{j})" for j in range(40))),
    lambda: pf.fit(table, "y ~ poly(x0, 1000000000)"),
    lambda: pf.fit(table, "y ~ " + "(" * 5000 + "x0" + ")" * 5000),
    lambda: pf.fit(table, "y ~ I(" + "-" * 5000 + "x0)"),
    lambda: pf.fit(table, "y ~ I(" + "x0 + " * 5000 + "x0)"),
    lambda: pf.fit(table, "y ~ " + "x0 + " * 10**6),
    lambda: pf.fit(labels, "y ~ C(a)"),
    lambda: pf.fit(labels, "y ~ C(b):C(c)"),
    lambda: pf.fit("line.csv", "y"),
    lambda: pf.load("huge.json"),
]:
    try:
        attempt()
    except pf.InputError as error:
        print(error)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")
def test_past_a_limit_the_refusal_fits_in_little_memory_and_time(tmp_path):
    run = python("-c", PAST_THE_LIMITS, cwd=tmp_path)
    assert ["limit" in line for line in run.stdout.splitlines()] == [True] * 14, (
        run.stdout + run.stderr
    )


def test_fits_from_several_threads_at_once(rng):
    problems = [
        (rng.normal(size=(100_000, width)), rng.normal(size=100_000)) for width in range(1, 9)
    ]
    expected = [pf.fit(*problem, cov="HC1").to_dict() for problem in problems]
    with ThreadPoolExecutor(8) as pool:
        assert (
            list(pool.map(lambda p: pf.fit(*p, cov="HC1").to_dict(), problems * 3)) == expected * 3
        )


def test_fits_after_a_fork(houses, write):
    path = write(houses.to_csv() + houses.to_csv(header=False) * 400)
    code = f"""
import multiprocessing, numpy as np, plumbfit as pf
X = np.random.default_rng(0).normal(size=(500_000, 3))
def both(_):
    return pf.fit(X[:, 1:], X[:, 0]).to_dict(), pf.fit({str(path)!r}, "price").to_dict()
expected = both(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(both, range(2)) == [expected] * 2)
"""
    assert python("-c", code).stdout == "True\n"


def test_with_no_writable_cache_it_compiles_in_memory_and_says_so():
    code = """
import tempfile
def refuse(*args, **kwargs):
    raise PermissionError
tempfile.TemporaryFile = refuse  # how Numba tries each folder; root could write to any
import plumbfit as pf
print(pf.fit([1, 2, 3], [3, 5, 7]).coef)
"""
    run = python("-c", code)
    assert (run.stdout, run.stderr.count("compiling")) == ("[2.]\n", 1)


@pytest.mark.parametrize(
    ("module", "code", "extra"),
    [
        ("sklearn", "import plumbfit.sklearn", "sklearn"),
        (
            "distributed",
            "sys.argv[1:] = ['fit', sys.executable, 'y', '--scheduler', 'unused']; import "
            "plumbfit.__main__",
            "dask",
        ),
    ],
)
def test_a_missing_extra_is_named(module, code, extra):
    assert (
        f'".[{extra}]"'
        in python("-c", f"import sys; sys.modules[{module!r}] = None; {code}").stderr
    )


def test_saving_keeps_permissions_and_links_and_spares_tables(write, tmp_path):
    model, private = pf.fit(np.arange(4), [1, 3, 2, 5]), write("old", "private.json")
    private.chmod(0o600)
    (tmp_path / "link.json").symlink_to(private)
    model.save(tmp_path / "link.json")
    assert (pf.load(private).n_rows, private.stat().st_mode & 0o777) == (4, 0o600)
    with pytest.raises(pf.InputError, match="looks like a table"):
        model.save(write("x,y\n"))
