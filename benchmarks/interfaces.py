"""The same fit through each interface, against the call on a C-ordered array."""

import os
from unittest import mock

import dask.array as da
import numpy as np
import polars as pl
import pyarrow as pa
from distributed import Client, wait

import plumbfit as pf
from benchmarks.data import frame, problem, shape
from benchmarks.harness import compare, heading, measure, show
from plumbfit.sklearn import LinearRegression


def interfaces(rng):
    heading("Interfaces")
    for rows, width in (500, 3), (3 * 10**6, 7), (400_000, 61), (40_000, 400):
        X, y, coef = problem(rng, rows, width, bits=16)
        fortran, single, table = np.asfortranarray(X), X.astype(np.float32), frame(X, y)
        polars, arrow = pl.from_pandas(table), pa.table(table)
        results = measure(
            {
                "array": lambda: pf.fit(X, y).coef,
                "Fortran order": lambda: pf.fit(fortran, y).coef,
                "float32": lambda: pf.fit(single, y).coef,
                "pandas": lambda: pf.fit(table, "y").coef,
                "Polars": lambda: pf.fit(polars, "y").coef,
                "Arrow": lambda: pf.fit(arrow, "y").coef,
                "estimator": lambda: LinearRegression().fit(X, y).coef_,
            },
            coef,
        )
        array = {"plumbfit on the array": results.pop("array")}
        for name, result in results.items():
            assert result.digits >= 13
            show(f"{name}, {shape(X)}", result, array, 1 / 1.2 if rows > 500 else None)


@mock.patch.dict(os.environ)  # starting a cluster sets OMP_NUM_THREADS=1 in this process too
def dask(rng):
    heading("Dask, with two worker processes")
    X, y, coef = problem(rng, 8 * 10**6, 20)
    with Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:

        def spread(array):
            parts = np.array_split(array, 16)
            futures = client.scatter(parts, hash=False)
            return da.concatenate(
                [da.from_delayed(f, p.shape, float) for f, p in zip(futures, parts, strict=True)]
            ).persist()

        features, design, target = spread(X), spread(np.c_[X, np.ones(len(y))]), spread(y)
        wait([features, design, target])
        peer = {
            "dask.array.linalg.lstsq": lambda: da.linalg.lstsq(design, target)[0].compute()[:-1]
        }
        compare(shape(X), lambda: pf.fit(features, target).coef, peer, coef, 10)
