"""Each source beside its own library's reading of the same columns, and its peak memory."""

import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyreadstat
from pyarrow import csv, dataset, feather

import plumbfit as pf
from benchmarks.harness import compare, heading, peak_memory
from tests.servers import execute, fill, postgres_server

USED = ["x0", "x1", "x2", "x3", "x4", "y"]
FORMULA = f"y ~ {' + '.join(USED[:-1])}"
SELECT = f"SELECT {', '.join(USED)} FROM t"
ROWS = 2_000_000
_USED_TEXT = csv.ConvertOptions(include_columns=USED)


def _table(rng, rows):
    """Two of its columns go unused."""
    X = rng.normal(size=(7, rows)).round(6)
    y = (X[:5].sum(axis=0) + rng.normal(size=rows)).round(6)
    return pa.table([*X, y], [*(f"x{j}" for j in range(7)), "y"])


def _write_folder(table, path):
    keyed = table.append_column("part", pa.array(np.arange(len(table)) // 100_000))
    options = {"partitioning_flavor": "hive", "min_rows_per_group": 100_000}
    dataset.write_dataset(keyed, path, format="parquet", partitioning=["part"], **options)


def _write_zip(table, path):
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("t.csv", "w", force_zip64=True) as member,
    ):
        csv.write_csv(table, member)


def _read_zip(path):
    with zipfile.ZipFile(path) as archive, archive.open("t.csv") as member:
        return csv.read_csv(member, convert_options=_USED_TEXT)


def _write_zstandard(table, path):
    with pa.output_stream(path) as stream:
        csv.write_csv(table, stream)


def _write_database(table, database):
    fill(database, "t", table.select(USED))


def _write_with_readstat(write, table, path):
    write(pl.from_arrow(table), path)


def _read_with_readstat(read, path):
    return read(path, usecols=USED, output_format="dict")


def _dataset(path):
    return dataset.dataset(path, partitioning="hive")


def _relation(path):
    return duckdb.read_parquet(f"{path}/*/*.parquet")


def _query(database):
    return pf.Query(database, SELECT)


# (file's name, writer, what a fit is given, library, its reading)
SOURCES = {
    "Parquet folder": ("t", _write_folder, str, "Arrow", lambda p: _dataset(p).to_table(USED)),
    "Arrow dataset": ("t", _write_folder, _dataset, "Arrow", lambda p: _dataset(p).to_table(USED)),
    "LazyFrame": (
        "t", _write_folder, pl.scan_parquet, "Polars",
        lambda path: pl.scan_parquet(path).select(USED).collect(),
    ),
    "DuckDB relation": (
        "t", _write_folder, _relation, "DuckDB",
        lambda path: _relation(path).select(*USED).to_arrow_table(),
    ),
    "Feather": (
        "t.feather", feather.write_feather, str, "Arrow", partial(feather.read_table, columns=USED)
    ),
    "CSV in .zip": ("t.zip", _write_zip, str, "Arrow", _read_zip),
    "CSV in .zst": (
        "t.csv.zst", _write_zstandard, str, "Arrow",
        partial(csv.read_csv, convert_options=_USED_TEXT),
    ),
    "SQLite": ("t.db", _write_database, _query, "ADBC", lambda path: execute(path, SELECT)),
    "PostgreSQL": ("", _write_database, _query, "ADBC", lambda address: execute(address, SELECT)),
    "Stata": (
        "t.dta", partial(_write_with_readstat, pyreadstat.write_dta), str, "pyreadstat",
        partial(_read_with_readstat, pyreadstat.read_dta),
    ),
    "SPSS": (
        "t.sav", partial(_write_with_readstat, pyreadstat.write_sav), str, "pyreadstat",
        partial(_read_with_readstat, pyreadstat.read_sav),
    ),
}  # fmt: skip


def _stored(table, titles):
    """Each source's title, and where its rows are."""
    with postgres_server() as address:
        for title in titles:
            name, write, *_ = SOURCES[title]
            with tempfile.TemporaryDirectory() as folder:
                place = str(Path(folder, name)) if name else address
                write(table, place)
                yield title, place


def _fit(title, place):
    return pf.fit(SOURCES[title][2](place), FORMULA).coef


def sources(rng):
    heading(f"A fit from each source, beside just reading it: {ROWS:,} rows, 6 of 8 columns")
    table = _table(rng, ROWS)
    truth = pf.fit(table, FORMULA).coef
    for title, place in _stored(table, SOURCES):
        *_, library, read = SOURCES[title]
        np.testing.assert_allclose(_fit(title, place), truth, 1e-13)
        peer = {library: lambda read=read, place=place: len(read(place))}
        compare(title, partial(_fit, title, place), peer, target=1 / 1.3)


def source_memory(rng):
    """Each fit has a process of its own. SPSS's files are read whole, and so left out."""
    peaks = {title: [] for title in SOURCES if title != "SPSS"}
    for rows in ROWS, 10 * ROWS:
        for title, place in _stored(_table(rng, rows), peaks):
            command = [sys.executable, "-m", __name__, title, place]
            peaks[title].append(float(subprocess.check_output(command)))
    print("\n### Peak memory, in MiB\n\n| Source | 2M rows | 20M rows |\n|---|---|---|")
    for title, (small, large) in peaks.items():
        print(f"| {title} | {small:,.0f} | {large:,.0f} |")


if __name__ == "__main__":
    _fit(*sys.argv[1:])
    print(peak_memory())
