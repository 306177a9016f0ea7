"""The recipes in docs/architecture.md, applied to a copy of the package as they are written."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from truth import digits, plumbfit

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
X, Y = np.random.default_rng(4).normal(size=(2, 50))
CSV = "x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True))
PEER = sm.OLS(Y, sm.add_constant(X)).fit()


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a command of the copy, and gives a field of each term."""
    folder = tmp_path_factory.mktemp("extended")
    package = folder / "plumbfit"
    shutil.copytree(ROOT / "src/plumbfit", package, ignore=shutil.ignore_patterns("__pycache__"))
    files = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.S)
    lines = re.findall(r"```diff\n# (\S+)\n (.*)\n\+(.*)\n```", PAGE)
    assert (len(files), len(lines)) == (3, 4)
    for name, code in files:
        (package / name).write_text(code, "utf-8")
    for name, above, line in lines:
        before = (package / name).read_text("utf-8")
        assert before.count(f"\n{above}\n") == 1
        (package / name).write_text(before.replace(above, f"{above}\n{line}"), "utf-8")

    def run(field, *arguments):
        options = {"env": {"PYTHONPATH": str(folder)}, "cwd": folder, "input": CSV}
        done = plumbfit(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr
        return [term[field] for term in json.loads(done.stdout)["terms"]]

    return run


def test_a_new_method_reads_a_pipe_again_and_is_saved(extended):
    flags = "--method", "floor", "--save", "m.json"
    expected = PEER.params + [PEER.resid.min(), 0]  # noqa: RUF005
    assert digits(extended("estimate", "fit", "-", "y", *flags), expected) >= 12
    assert digits(extended("estimate", "show", "m.json"), expected) >= 12


@pytest.mark.parametrize("method", ["exact", "gd"])
def test_a_new_covariance_serves_every_method(extended, method):
    found = extended("stderr", "fit", "-", "y", "--cov", "white", "--method", method)
    assert digits(found, PEER.HC0_se) >= 10


def test_a_new_source_serves_robust_errors(extended, tmp_path):
    np.savez(tmp_path / "t.npz", x=X, y=Y)
    found = extended("stderr", "fit", tmp_path / "t.npz", "y", "--cov", "HC3")
    assert digits(found, PEER.HC3_se) >= 10


def test_a_new_function_is_a_term(extended):
    expected = sm.OLS(Y, sm.add_constant(np.arcsinh(X))).fit().params
    assert digits(extended("estimate", "fit", "-", "y ~ asinh(x)"), expected) >= 12
