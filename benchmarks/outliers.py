"""Huber and quantile fits, beside MASS, quantreg and scikit-learn, on heavy-tailed noise."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import HuberRegressor

import plumbfit as pf
from benchmarks.data import shape
from benchmarks.harness import Result, compare, correct_digits, heading, measure, show
from plumbfit.sklearn import HuberRegressor as OurHuberRegressor

# Through their matrix interfaces, without standard errors; and for few rows also with them.
IN_R = """
suppressMessages({library(MASS); library(quantreg)})
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[2])
rows <- matrix(readBin(arguments[1], "double", file.size(arguments[1]) / 8), n, byrow = TRUE)
y <- rows[, ncol(rows)]
X <- cbind(1, rows[, -ncol(rows)])
jobs <- list(rlm = function() rlm(X, y))
for (method in c("pfn", "fn", "br")[c(TRUE, n < 1e5, n < 1e5)]) for (tau in c(0.5, 0.9))
  jobs[[paste0(method, tau)]] <- local({
    method <- method; tau <- tau
    function() suppressWarnings(rq.fit(X, y, tau, method = method))
  })
if (n < 1e5) {
  jobs[["errors.rlm"]] <- function() summary(rlm(X, y))
  jobs[["errors.rq"]] <- function() summary(rq(y ~ 0 + X), se = "ker")
}
repeats <- ceiling(1e5 / n)
for (name in names(jobs)) {
  timed <- function(...) system.time(for (i in 1:repeats) found <<- jobs[[name]]())[["elapsed"]]
  seconds <- min(sapply(1:3, timed)) / repeats
  cat(name, format(c(seconds, found$coefficients[2]), digits = 17), "\\n")
}
"""


def _in_r(X, y):
    """By job: (seconds, the first slope), timed inside R with the rows loaded."""
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack([X, y]).tofile(data := Path(folder, "rows"))
        (script := Path(folder, "fits.R")).write_text(IN_R)
        printed = subprocess.check_output(["Rscript", script, data, str(len(y))], text=True)
    lines = map(str.split, printed.splitlines())
    return {name: (float(seconds), float(slope)) for name, seconds, slope in lines}


def _beside_r(job, X, y, method, in_r, target):
    slope = pf.fit(X, y, method=method).coef[0]
    peers = {
        name: Result(own[0], correct_digits(own[1], slope), np.nan) for name, own in in_r.items()
    }
    assert all(own.digits > 3 for own in peers.values()), "R does not agree"
    ours = measure({"plumbfit": lambda: pf.fit(X, y, method=method).stderr})["plumbfit"]
    show(f"{job}, {shape(X)}", ours, peers, target)


def outliers(rng):
    heading("Huber and quantiles, with standard errors, which a peer gives only where it says so")
    for rows, width in (10**6, 10), (1000, 5):
        X = rng.normal(size=(rows, width))
        y = X.sum(axis=1) + 3 + rng.standard_t(3, rows)
        is_large = rows > 1000
        in_r = _in_r(X, y)
        huber = {name: own for name, own in in_r.items() if name == "rlm"}
        _beside_r("Huber", X, y, "huber", huber, 20 if is_large else 1)
        peer = {"HuberRegressor": lambda: HuberRegressor().fit(X, y).coef_}
        ours = {
            "Huber": lambda: pf.fit(X, y, method="huber").stderr,
            "HuberRegressor": lambda: OurHuberRegressor().fit(X, y).coef_,
        }
        for name, fit in ours.items():
            compare(f"{name}, {shape(X)}", fit, peer, None, 5 if is_large else None)
        for quantile in "0.5", "0.9":
            own = {f"rq, {k.removesuffix(quantile)}": v for k, v in in_r.items() if quantile in k}
            method = pf.Quantile(float(quantile))
            _beside_r(f"Quantile {quantile}", X, y, method, own, 5 if is_large else 1)
        for job, method, peer in ("Huber", "huber", "rlm"), ("Median", "median", "rq"):
            if own := in_r.get(f"errors.{peer}"):
                _beside_r(job, X, y, method, {f"{peer}, with errors": own}, 1)
        deciles = pf.Quantile(np.arange(1, 10) / 10)
        compare(f"Nine quantiles, {shape(X)}", lambda: pf.fit(X, y, method=deciles).stderr)
