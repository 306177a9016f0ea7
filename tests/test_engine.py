"""The engine does what the parts declare: spooling, refusing, and passing every keyword on."""

import gc
import inspect
import os
import signal
import subprocess
import sys
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from truth import assert_same_model, digits, errors, plumbfit, python

import plumbfit as pf
from plumbfit.engine.spec import KEYWORDS
from plumbfit.inference.errors import CLASSICAL
from plumbfit.inference.scores import Scores
from plumbfit.moments.passes import Needs, add_up
from plumbfit.native.extended import Extended
from plumbfit.solvers.base import Method, Solution

RICH = "price ~ poly(area, 2) + district + sold + tick + flag"


@dataclass(frozen=True)
class Counter(Method):
    """Its intercept is the number of rows that a second pass shows it."""

    name, title = "counter", "Counting"

    def solve(self, problem):
        rows = problem.rows.fold(lambda block: block.rows, add_up)
        return Solution(Extended.of([float(rows), 0.0]))


class DeclaredCounter(Counter):
    needs = Needs.PASSES


@dataclass(frozen=True)
class WithScores(Method):
    name, title, takes_robust_errors = "other", "Other", True
    kind: type

    def solve(self, problem):
        return Solution(problem.scatter.optimum(), errors=CLASSICAL)

    def scores(self, problem, solution):
        return self.kind(problem.scatter, solution.parameters)


def chunks(count=30):
    return ({"x": np.arange(1000.0), "y": np.ones(1000)} for _ in range(count))


def test_a_method_that_declares_its_needs_sees_all_of_an_iterator():
    model = pf.fit(chunks(), "y", method=DeclaredCounter())
    assert model.intercept == 30_000
    assert model.summary().startswith("Counting fit")
    with pytest.raises(pf.InputError, match="Counting needs the earlier rows again"):
        model.update(chunks())


def test_a_method_that_does_not_declare_them_gets_all_the_rows_or_an_error():
    model = pf.fit(list(chunks()), "y", method=Counter())
    assert model.intercept == 30_000
    with pytest.raises(pf.InputError, match=r"needs = Needs\.PASSES"):
        pf.fit(chunks(), "y", method=Counter())
    with pytest.raises(pf.InputError, match="reads the rows again"):
        model.update(list(chunks()))


def test_a_method_supplies_the_bread_and_scores_of_every_meat(rng):
    class Tripled(Scores):
        def psi(self, block):
            return 3 * super().psi(block)

        def bread(self):
            return super().bread() / 2

    X, y = rng.normal(size=(90, 2)), rng.normal(size=90)
    for options in {"cov": "HC3"}, {"cluster": np.arange(90) % 9}:
        plain = errors(pf.fit(X, y, **options))
        assert (
            digits(errors(pf.fit(X, y, method=WithScores(Tripled), **options)), 1.5 * plain) >= 12
        )


def test_scores_follow_a_plane_that_misses_the_means(rng):
    class Raised(Method):
        name, title, takes_robust_errors = "raised", "Raised", True

        def solve(self, problem):
            return Solution(problem.scatter.optimum() + np.array([2.0, 0.5]), errors=CLASSICAL)

        def scores(self, problem, solution):
            return Scores(problem.scatter, solution.parameters)

    x, y = 50 + rng.normal(size=40), 100 * rng.normal(size=40)
    model = pf.fit(x, y, method=Raised(), cov="HC0")
    spread = np.linalg.pinv(sm.add_constant(x)) * (y - model.predict(x))
    assert digits(errors(model), np.linalg.norm(spread, axis=1)) >= 10


def test_every_kind_of_column_survives_the_spool(houses):
    table = pd.concat([houses] * 60, ignore_index=True)
    table = table.assign(
        tick=2**60 + table.index % 977,
        flag=table.index % 7 == 0,
        area=table.area.astype("float32").mask(table.index % 101 == 0),
        district=pd.Categorical(table.district, ["west", "north", "east", "Köln"]),
        firm=pd.Series([f"\ud800{row % 40}" for row in table.index], dtype=object),
    )
    parts = (table[start : start + 999] for start in range(0, len(table), 999))
    assert_same_model(pf.fit(parts, RICH, cluster="firm"), pf.fit(table, RICH, cluster="firm"), 11)


def test_the_spool_holds_no_rows_in_memory():
    alive = weakref.WeakSet()

    class Rows(pd.DataFrame):
        __hash__ = object.__hash__

        def copy(self):
            alive.add(self)
            return self

    class Watcher(DeclaredCounter):
        def solve(self, problem):
            gc.collect()
            assert len(alive) <= 11  # the 10,000 rows that showed the kinds, and the last batch
            return super().solve(problem)

    assert pf.fit(map(Rows, chunks(60)), "y", method=Watcher()).intercept == 60_000


def open_files(process="self"):
    links = Path(f"/proc/{process}/fd").iterdir()
    return [os.readlink(link) for link in links if link.exists()]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_spool_is_closed_after_an_error(tmp_path, monkeypatch):
    def failing():
        yield from chunks(20)
        assert any(str(tmp_path) in name for name in open_files())
        raise KeyboardInterrupt

    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(KeyboardInterrupt) as held:
        pf.fit(failing(), "y", cov="HC1")
    assert held.traceback
    assert not any(str(tmp_path) in name for name in open_files())


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_killed_run_leaves_no_spool(tmp_path):
    command = [sys.executable, "-m", "plumbfit", "fit", "-", "y", "--cov", "HC1"]
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=env, bufsize=0) as run:
        run.stdin.write(b"x,y\n")
        while not any(str(tmp_path) in name for name in open_files(run.pid)):
            run.stdin.write(b"1,2\n3,5\n" * 100_000)
        run.send_signal(signal.SIGKILL)
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_a_clear_error(houses):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)); "
    code = limit + "from plumbfit.cli import main; main()"
    run = python("-c", code, "fit", "-", "price", "--cov", "HC1", input=houses.to_csv(index=False))
    assert (run.returncode, run.stdout) == (1, "")
    assert "cannot be kept in" in run.stderr
    assert "TMPDIR" in run.stderr
    assert "Traceback" not in run.stderr


def test_a_pipe_gives_the_report_that_its_file_does(houses, tmp_path):
    houses.to_csv(tmp_path / "h.csv", index=False)
    pages, picture = [], tmp_path / "p.png"
    for name, source in ("file.html", tmp_path / "h.csv"), ("pipe.html", "-"):
        flags = "--cov", "HC3", "--report", tmp_path / name, "--plot", picture
        run = plumbfit("fit", source, "price ~ area", *flags, input=houses.to_csv(index=False))
        assert run.returncode == 0, run.stderr
        page = (tmp_path / name).read_text().replace("standard input", str(tmp_path / "h.csv"))
        pages.append((page.split("<img")[0], picture.read_bytes()))
    assert "Standard errors: HC3" in pages[0][0]
    assert pages[0] == pages[1]


def test_each_keyword_is_in_the_signature_the_docstring_and_the_flags():
    usage = plumbfit("fit", "--help").stdout
    assert list(inspect.signature(pf.fit).parameters) == ["data", "y", *KEYWORDS]
    assert all(f"    {name}: " in pf.fit.__doc__ for name in KEYWORDS)
    assert all(f"--{name.replace('_', '-')}" in usage for name in KEYWORDS)
    with pytest.raises(TypeError, match="wieghts"):
        pf.fit([1, 2], [1, 2], wieghts=[1, 1])


@pytest.mark.parametrize("width", [2, 120])
def test_no_keyword_is_lost_on_plain_arrays(rng, width):
    """These have the fastest ways through each stage."""
    X, y, counts = rng.normal(size=(9000, width)), rng.normal(size=9000), rng.integers(1, 9, 9000)
    values = {"method": "tls", "intercept": False, "cov": "HC1", "penalty": pf.Ridge(9.0)}
    values |= {"positive": True, "decimal": ",", "dayfirst": True}
    values |= {"date_format": "%Y", "percent": "number", "totals": False, "comments": True}
    values |= {"where": counts > 3}
    values |= {"time": rng.permutation(9000), "panel": np.arange(9000) % 2, "lags": 40}
    partners = {"time": {"cov": "HAC"}, "lags": {"cov": "HAC"}}
    partners["panel"] = {"cov": "HAC", "time": values["time"], "lags": 40}
    plain = pf.fit(X, y)
    assert len(pf.fit(X, y, by=counts)) == 8
    assert pf.fit(X, y, validate=2).cv_rmse > plain.cost**0.5
    assert np.isnan(pf.fit(X[:140], y[:140], window=135, min_rows=130)["x0"]).sum() == 129
    for name, keyword in KEYWORDS.items():
        if name in {"by", "validate", "window", "min_rows"}:
            continue
        value = values.get(name, counts if keyword.is_column else "1")
        plain = pf.fit(X, -X[:, 0] + y, **partners.get(name, {}))
        try:
            model = pf.fit(X, -X[:, 0] + y, **partners.get(name, {}), **{name: value})
        except pf.InputError as error:
            assert f"The {name} option is for tables" in str(error)
        else:
            assert not np.allclose([*model.coef, *model.stderr], [*plain.coef, *plain.stderr], 1e-9)


def test_an_update_refuses_the_keywords_of_a_new_fit(houses):
    with pytest.raises(pf.InputError, match="leave out cov"):
        pf.fit(houses, "price ~ area").update(houses, cov="HC1")


def test_what_the_meat_cannot_see_passes_through_the_bread(rng):
    class Mixing(Scores):
        def bread(self):
            return np.eye(self.size) + 0.1

    X, y = np.c_[rng.normal(size=40), np.eye(40)[0]], rng.normal(size=40)
    assert np.isfinite(pf.fit(X, y, cov="HC0").stderr[0])
    assert np.isnan(pf.fit(X, y, cov="HC0", method=WithScores(Mixing)).stderr[0])


@pytest.mark.parametrize("shape", [(3,), (90, 1), (500, 4), (2000, 17), (300, 64)])
def test_the_quick_way_for_few_rows_gives_the_planned_fit_to_the_bit(rng, shape):
    X, y = 1e6 + rng.normal(size=shape), rng.normal(size=shape[0])
    for layout in X, np.asfortranarray(X), X.repeat(2, axis=0)[::2]:
        own = y.copy()
        quick, planned = pf.fit(layout, own), pf.fit(layout, own, intercept=True)
        own[:] = 0  # the model must not look at the rows again
        assert quick.coef.tolist() == planned.coef.tolist()
        assert quick.to_dict() == planned.to_dict()
        assert not quick.coef.flags.writeable
