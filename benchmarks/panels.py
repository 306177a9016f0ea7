"""Absorbed effects and instruments, beside fixest and pyfixest. All the data is generated."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyfixest
from pyarrow import csv, parquet

import plumbfit as pf
from benchmarks.harness import Result, correct_digits, heading, measure, show
from benchmarks.processes import OURS, run

FEOLS_IN_R = """
library(fixest)
setFixest_nthreads(2)
setFixest_notes(FALSE)
arguments <- commandArgs(TRUE)
rows <- as.data.frame(data.table::fread(arguments[1]))
for (job in strsplit(arguments[-1], ";")) {
  vcov <- if (length(job) > 1) as.formula(job[2]) else "iid"
  table <- function() coeftable(feols(as.formula(job[1]), rows, vcov = vcov))
  repeats <- ceiling(2e5 / nrow(rows))
  timed <- function(...) system.time(for (i in 1:repeats) found <<- table())[["elapsed"]] / repeats
  seconds <- timed()
  if (seconds < 2) seconds <- min(seconds, sapply(1:4, timed))
  cat(format(c(seconds, found["x", 1]), digits = 17), "\\n")
}
"""
MOST_SWEEPS = 300  # which take several times as long as LSMR does
THREE = "worker + year + firm"
JOBS = {  # by name: (what follows the terms, the clusters)
    "One factor": ("worker", []),
    "Two factors": ("worker + year", []),
    "Two factors, clustered": ("worker + year", ["worker"]),
    "Two factors, instrumented": ("worker + year | d ~ z", []),
    "Three factors": (THREE, []),
    "Three factors, clustered two ways": (THREE, ["worker", "firm"]),
}


def panel(rng, rows, firms):
    """Ten years for each worker, and 23 workers for each firm."""
    number = np.arange(rows)
    worker, year, count = number // 10, number % 10, rows // 230
    firm = {
        "at random": lambda: rng.integers(count, size=rows),
        "in turn": lambda: number % count,
        "in a band": lambda: np.clip(number // 230 + rng.integers(-3, 4, rows), 0, count - 1),
        "with few movers": lambda: rng.integers(count, size=rows)[
            np.maximum.accumulate(number * ((year == 0) | (rng.random(rows) < 0.03)))
        ],
    }[firms]()
    x, z, noise = rng.normal(size=(3, rows))
    d = z + noise + rng.normal(size=rows)
    y = x + 0.05 * x**2 + 0.5 * d + noise
    for factor in worker, year, firm:
        y += rng.normal(size=factor.max() + 1)[factor]
    return pd.DataFrame(
        {"y": y, "x": x, "x2": x**2, "d": d, "z": z, "worker": worker, "year": year, "firm": firm}
    )


def _formula(rest):
    return f"y ~ x + x2 | {rest}"


def _fixest(table, jobs):
    """For each job: (seconds, the slope of x), timed inside R with the rows loaded."""
    if not shutil.which("Rscript"):
        return [None] * len(jobs)
    asked = [_formula(rest) + f";~{'+'.join(ways)}" * bool(ways) for rest, ways in jobs]
    with tempfile.TemporaryDirectory() as folder:
        csv.write_csv(pa.table(table), data := Path(folder, "rows.csv"))
        (script := Path(folder, "feols.R")).write_text(FEOLS_IN_R)
        printed = subprocess.check_output(["Rscript", script, data, *asked], text=True)
    return [tuple(map(float, line.split())) for line in printed.splitlines()]


def _pyfixest(table, rest, ways):
    """Each back end that converges in time to be the fastest."""
    vcov = {"CRV1": "+".join(ways)} if ways else "iid"
    lean = {"vcov": vcov, "copy_data": False, "store_data": False}
    back_ends = {
        "pyfixest": pyfixest.MapDemeaner(fixef_maxiter=MOST_SWEEPS),
        "pyfixest, LSMR": pyfixest.LsmrDemeaner(),
    }
    results = {}
    for name, demeaner in back_ends.items():

        def fit():
            return pyfixest.feols(_formula(rest), table, **lean, demeaner=demeaner).se()

        with suppress(ValueError):
            results |= measure({name: fit})
    return results


def _compare(table, jobs, suffix, target, against_all):
    for (name, (rest, ways)), in_r in zip(jobs.items(), _fixest(table, jobs.values()), strict=True):

        def fit():
            return pf.fit(table, _formula(rest), cluster=ways or None)

        peers = _pyfixest(table, rest, ways) if against_all else {}
        if in_r:
            agreement = correct_digits(in_r[1], fit().params["x"])
            assert agreement > 4, f"fixest agrees to only {agreement:.1f} digits"
            peers["fixest"] = Result(in_r[0], agreement, np.nan)
        ours = measure({"plumbfit": lambda: fit().stderr})["plumbfit"]
        show(f"{name}, {suffix}", ours, peers, target)


def _shuffled(table, rng):
    return table.iloc[rng.permutation(len(table))].reset_index(drop=True)


def panels(rng):
    heading("Absorbed effects")
    table = panel(rng, 10**6, "at random")
    _compare(table, JOBS, "1M sorted", 3, against_all=False)
    _compare(_shuffled(table, rng), JOBS, "1M shuffled", 3, against_all=False)
    _compare(panel(rng, 10**4, "at random"), JOBS, "10,000 rows", 1, against_all=False)
    named = _shuffled(table, rng).astype({"worker": str, "firm": str})
    named = named.assign(worker="worker " + named.worker, firm="firm " + named.firm)
    _compare(named, {"Three factors": (THREE, [])}, "1M shuffled, as text", None, against_all=False)


def graphs(rng):
    heading("Three absorbed factors, beside both of pyfixest's back ends too")
    targets = {"at random": 3, "in turn": 4, "in a band": 4, "with few movers": None}
    for firms, target in targets.items():
        table = panel(rng, 10**6, firms)
        for order, own in ("sorted", table), ("shuffled", _shuffled(table, rng)):
            _compare(own, {f"Firms {firms}": (THREE, [])}, f"1M {order}", target, against_all=True)


def streamed(rng):
    heading("100M rows of 1M units in 10 periods, from Parquet (target: under 2 GiB)")
    units = rng.normal(size=10**6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.parquet")
        for order in "sorted", "shuffled":
            writer = None
            for start in range(0, 10**8, 10**6):
                number = np.arange(start, start + 10**6)
                number = number if order == "sorted" else rng.integers(10**8, size=10**6)
                unit, period = number // 100, number % 10
                x = rng.normal(size=10**6) + units[unit]
                y = 2 * x + units[unit] + period + rng.normal(size=10**6)
                part = pa.table({"y": y, "x": x, "unit": unit, "period": period})
                writer = writer or parquet.ParquetWriter(path, part.schema, use_dictionary=False)
                writer.write_table(part)
            writer.close()
            for errors, flags in ("classical", []), ("clustered", ["--cluster", "unit"]):
                result = run(OURS, "fit", path, "y ~ x | unit + period", *flags, runs=1)
                show(f"{order.title()}, {errors}", result, {})
