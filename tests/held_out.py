"""Generated problems for comparing penalties on held-out rows.

Run as a script, with R's glmnet installed, it records glmnet's answers in fixtures/glmnet.json.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

GLMNET = Path(__file__).parent / "fixtures" / "glmnet.json"
L1_RATIOS = {"Ridge": 0, "Lasso": 1, "ElasticNet": 0.5}
SEEDS = range(6)
# Rows, columns, columns that matter, and the noise.
SHAPES = {
    "sparse": (150, 40, 5, 2),
    "wide": (40, 60, 4, 1),
    "dense": (200, 30, 30, 4),
    "units": (300, 20, 8, 2),
    "noise": (100, 10, 0, 1),
    "binary": (300, 20, 5, 1),
}
_SCRIPT = """
suppressMessages(library(glmnet)); set.seed(1)
train <- as.matrix(read.table("train")); test <- as.matrix(read.table("test"))
for (ratio in c(0, 1, 0.5)) {
  fit <- cv.glmnet(train[, -1], train[, 1], alpha = ratio, nfolds = 5)
  cat(mean((test[, 1] - predict(fit, test[, -1], s = "lambda.min"))^2), "")
}
lambda <- 0.05 * sqrt(mean((train[, 1] - mean(train[, 1]))^2))
exactly <- list(thresh = 1e-22, maxit = 1e7)
fit <- glmnet(train[, -1], train[, 1], alpha = 0.5, lambda = lambda, control = exactly)
cat(sprintf("%.12g", as.vector(coef(fit))))
"""


def problem(kind, seed):
    """(X, y) to fit, and (X, y) to predict."""
    rng = np.random.default_rng(seed)
    rows, columns, useful, noise = SHAPES[kind]
    X = rng.normal(size=(rows + 2000, columns)) + 0.6 * rng.normal(size=(rows + 2000, 1))
    y = X[:, :useful] @ rng.normal(size=useful) + noise * rng.normal(size=len(X))
    if kind == "units":
        X, y = X * 10 ** rng.uniform(-4, 4, columns), 1e5 * y
    if kind == "binary":
        y = (y > 0) * 1.0
    return (X[:rows], y[:rows]), (X[rows:], y[rows:])


def ask_glmnet(rscript, kind, seed):
    with tempfile.TemporaryDirectory() as folder:
        for name, (X, y) in zip(("train", "test"), problem(kind, seed), strict=True):
            np.savetxt(Path(folder, name), np.c_[y, X])
        Path(folder, "fit.R").write_text(_SCRIPT)
        answer = subprocess.check_output([rscript, "fit.R"], cwd=folder)
    return [float(number) for number in answer.split()]


if __name__ == "__main__":
    answers = {kind: [ask_glmnet(sys.argv[1], kind, seed) for seed in SEEDS] for kind in SHAPES}
    record = {kind: [answer[:3] for answer in each] for kind, each in answers.items()}
    record["elastic net at 0.05"] = answers["units"][0][3:]
    GLMNET.write_text(json.dumps(record) + "\n")
