"""Diagnostics, splines, and the questions that the moments answer."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf

import plumbfit as pf
from benchmarks.data import frame
from benchmarks.harness import Result, compare, heading, measure, show

INFLUENCE_IN_R = """
arguments <- commandArgs(TRUE)
numbers <- readBin(arguments[1], "double", as.numeric(arguments[2]) * 11)
values <- matrix(numbers, ncol = 11, byrow = TRUE)
fit <- lm(X11 ~ ., data.frame(values))
influence <- function() c(max(rstudent(fit)), max(cooks.distance(fit)))
repeats <- ceiling(1e5 / nrow(values))
seconds <- replicate(3, system.time(for (i in 1:repeats) influence())[["elapsed"]] / repeats)
cat(format(c(min(seconds), influence()), digits = 17))
"""


def _influence_in_r(table):
    """(seconds, the greatest studentized residual and Cook's distance), timed inside R."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_numpy().tofile(data := Path(folder, "rows.bin"))
        (script := Path(folder, "influence.R")).write_text(INFLUENCE_IN_R)
        printed = subprocess.check_output(["Rscript", script, data, str(len(table))], text=True)
    seconds, *answer = map(float, printed.split())
    return seconds, answer


def _diagnostics(table, size, target):
    model = pf.fit(table, "y")

    def ours():
        found = model.diagnose(table)
        return found["studentized"].max(), found["cooks_distance"].max()

    peers = {}
    truth = None
    if shutil.which("Rscript"):
        seconds, truth = _influence_in_r(table)
        peers["R's rstudent and cooks.distance"] = Result(seconds, np.nan, np.nan)
    show(f"`diagnose`, {size}", measure({"plumbfit": ours}, truth, 8)["plumbfit"], peers, target)
    compare(f"`check`, {size}", lambda: model.check(table)["p"])
    compare(f"`score`, {size}", lambda: model.score(table).rmse)


def _splines(table, size, target):
    formula = "y ~ bs(x0, df=5) + bs(x1, df=5) + " + " + ".join(table.columns[2:-1])

    def theirs():
        return smf.ols(formula, table).fit().ssr

    def ours():
        return pf.fit(table, formula).rss

    compare(f"Two splines, {size}", ours, {"statsmodels": theirs}, theirs(), target, 10)


def analysis(rng):
    heading("Analysis")
    for rows, size in (10**6, "1M × 10"), (1000, "1,000 × 10"):
        X = rng.normal(size=(rows, 10))
        table = frame(X, X[:, :5].sum(axis=1) + rng.normal(size=rows))
        is_large = rows > 1000
        _diagnostics(table, size, 3 if is_large else None)
        _splines(table, size, 5 if is_large else None)
        if is_large:
            model = pf.fit(table, "y")
    compare("`anova`, 1M × 10 (target: 5 ms)", lambda: model.anova()["f"])
    compare("`refit`, 1M × 10 (target: 5 ms)", lambda: model.refit("y ~ x0 + x3 + x5").stderr)
    for terms in 10, 20, 100:
        X = rng.normal(size=(10_000, terms))
        wide = pf.fit(X, X[:, ::3].sum(axis=1) / 30 + rng.normal(size=10_000))
        compare(f"`select`, {terms} terms", lambda wide=wide: wide.select().coef)
