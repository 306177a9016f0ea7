"""Whole processes, from start-up to the printed answer."""

import compileall
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import plumbfit
from benchmarks.data import frame, problem
from benchmarks.harness import Result, correct_digits, heading, show

PEAK = (
    "import atexit, sys; atexit.register(lambda: sys.platform == 'linux' and "
    "print(open('/proc/self/status').read(), file=sys.stderr))\n"
)
OURS = "from plumbfit.cli import main; main()"
STATSMODELS = """
import pandas as pd, statsmodels.formula.api as smf
print(smf.ols("y ~ x0 + x1 + x2", pd.read_csv(sys.argv[1])).fit().summary())
"""
SCIKIT_LEARN = """
import pandas as pd, sklearn.linear_model as lm
table = pd.read_csv(sys.argv[1])
print(lm.LinearRegression().fit(table.drop(columns="y"), table.y).coef_.tolist())
"""
POLARS = """
import polars as pl, polars_ds as pds
table = (pl.read_csv if sys.argv[1].endswith("csv") else pl.read_parquet)(sys.argv[1])
fit = pds.lin_reg(*table.columns[:-1], target="y", add_bias=True)
print(table.select(fit).item().to_list()[:-1])
"""


def run(code, *arguments, truth=None, runs=3, env=None):
    best = np.inf
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-c", PEAK + code, *map(str, arguments)],
            capture_output=True,
            text=True,
            check=True,
            env=env,
        )
        best = min(best, time.perf_counter() - start)
    answer = json.loads(done.stdout) if truth is not None else None
    if isinstance(answer, dict):
        answer = [term["estimate"] for term in answer["terms"][1:]]
        assert correct_digits(answer, truth) >= 12
    peak = re.search(r"VmHWM:\s*(\d+)", done.stderr)
    return Result(best, correct_digits(answer, truth), int(peak[1]) / 1024 if peak else np.nan)


def start_up(rng):
    heading("Start-up, whole process")
    compileall.compile_dir(Path(plumbfit.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        frame(*problem(rng, 40, 3)[:2]).to_csv(path := Path(folder, "small.csv"), index=False)
        peer = {"pandas + statsmodels": run(STATSMODELS, path, runs=7)}
        show("40-row CSV to a printed table", run(OURS, "fit", path, "y", runs=7), peer, 1.5)
        show("--help", run(OURS, "--help", runs=7), peer, 5)
        cold = run(OURS, "fit", path, "y", runs=1, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        show("The first fit, with compilation (target: under 5 s)", cold, {})


def _rounded_rows(rng, rows):
    """Six decimals, as files usually have. Rows come in pairs, so the answer is still known."""
    half, coef, residual = (
        rng.normal(size=(rows // 2, 10)).round(6),
        np.arange(1.0, 11),
        rng.normal(size=rows // 2).round(6),
    )
    X = np.vstack([half, half])
    return pl.from_pandas(frame(X, (X @ coef + np.r_[residual, -residual]).round(6))), coef


def _repeated(table, path, size):
    body = table.write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.write(table.head(0).write_csv().encode())
        for _ in range(round(size / len(body))):
            file.write(body)
    os.sync()


def files(rng):
    heading("Large files of 11 columns, whole process")
    with tempfile.TemporaryDirectory() as folder:
        table, coef = _rounded_rows(rng, 10**7)
        csv, parquet, model = (
            Path(folder, name) for name in ("large.csv", "large.parquet", "model.json")
        )
        table.write_parquet(parquet)
        ours = run(OURS, "fit", parquet, "y", "--json", "--save", model, truth=coef)
        show("Parquet, 10M rows", ours, {"Polars + polars-ds": run(POLARS, parquet, truth=coef)}, 1)
        table, coef = _rounded_rows(rng, 10**6)
        _repeated(table, csv, 1e9)
        ours = run(OURS, "fit", csv, "y", "--json", truth=coef)
        show("CSV, 1 GB", ours, {"Polars + polars-ds": run(POLARS, csv, truth=coef)}, 1)
        show(
            "CSV, 1 GB (target: 600 MiB)",
            ours,
            {"pandas + scikit-learn": run(SCIKIT_LEARN, csv, truth=coef, runs=1)},
            2.5,
        )
        show(
            "predict, CSV of 1 GB to CSV",
            run(OURS, "predict", model, csv, "--output", Path(folder, "out.csv"), runs=1),
            {},
        )
        kept = "--output", Path(folder, "out.csv"), "--keep", "x0"
        show("The same with --keep", run(OURS, "predict", model, csv, *kept, runs=1), {})
        _repeated(table, csv, 1e10)
        show(
            "CSV, 10 GB",
            run(OURS, "fit", csv, "y", "--json", truth=coef, runs=2),
            {"plumbfit on 1 GB": ours},
            1 / 11,
        )
