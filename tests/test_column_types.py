"""Labels stay labels, ids stay distinct, and precision is the data's own."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from truth import assert_same_model, digits, exact_fit, parameters

import plumbfit as pf

ROW = np.arange(120)


@pytest.fixture
def frame(rng):
    return pd.DataFrame({"x": rng.normal(size=120), "y": rng.normal(size=120)})


@pytest.mark.parametrize(
    "labels",
    [
        "1. Yes|2. No",
        "0.0cwt|0.2cwt",
        "1Story|2Story|1.5Fin|SLvl",
        "5 kg|9 kg",
        "(1)|(2)|(5)",
        "01|007|12",
    ],
)
def test_text_that_starts_with_a_digit_is_a_label_in_a_frame(frame, labels, tmp_path):
    table = frame.assign(kind=np.resize(labels.split("|"), 120))
    table.to_parquet(tmp_path / "t.parquet")
    for source in table, pl.from_pandas(table), tmp_path / "t.parquet":
        means = table.groupby("kind").y.transform("mean")
        assert digits(pf.fit(source, "y ~ kind").predict(table), means) >= 11


def test_the_summary_says_how_units_were_taken(frame, tmp_path):
    table = frame.assign(mass=[f"{kg} kg" for kg in ROW % 9])
    table.to_csv(tmp_path / "t.csv", index=False)
    from_file = pf.fit(tmp_path / "t.csv", "y ~ mass")
    assert_same_model(from_file, pf.fit(frame.assign(mass=ROW % 9), "y ~ mass"))
    assert 'read as numbers in "kg"' in from_file.summary()
    assert "so it is a category" in pf.fit(table, "y ~ mass").summary()


@pytest.mark.parametrize("make", [timedelta, lambda days: pd.Timedelta(days=days)])
def test_durations_of_any_length_are_days(frame, make, tmp_path):
    days = ROW % 40 * 2.5 - 5
    table = frame.assign(wait=pd.Series([make(day) for day in days.tolist()], dtype=object))
    table.loc[4, "wait"] = None
    truth = pf.fit(frame.assign(wait=np.where(ROW == 4, np.nan, days)), "y ~ wait")
    assert_same_model(pf.fit(table, "y ~ wait"), truth)


def test_a_workbooks_long_durations_are_days(frame, tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    book.active.append(["wait", "y"])
    for row, y in zip(ROW.tolist(), frame.y, strict=True):
        book.active.append([timedelta(hours=6 * row), y])
    book.save(tmp_path / "t.xlsx")
    truth = pf.fit(frame.assign(wait=ROW / 4), "y ~ wait")
    assert_same_model(pf.fit(tmp_path / "t.xlsx", "y ~ wait"), truth, 12)


def test_a_hidden_sheet_is_read_only_by_name(frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        frame[:9].to_excel(book, sheet_name="draft", index=False)
        frame.to_excel(book, sheet_name="rows", index=False)
        book.sheets["draft"].sheet_state = "hidden"
    assert pf.fit(tmp_path / "t.xlsx", "y ~ x").n_rows == 120
    assert pf.fit(tmp_path / "t.xlsx", "y ~ x", sheet="draft").n_rows == 9


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([Decimal(10**17 + k) for k in range(12)], pa.decimal128(18, 0)),
        pa.array([Decimal(10**36 + k) for k in range(12)], pa.decimal128(38, 0)),
        pa.array([Decimal(f"1.{k:020}") for k in range(12)], pa.decimal128(30, 20)),
        pa.array([2**64 - 12 + k for k in range(12)], pa.uint64()),
        pa.array([1_700_000_000 * 10**9 + k for k in range(12)], pa.timestamp("ns")),
    ],
    ids=lambda ids: str(ids.type),
)
def test_long_ids_stay_distinct(frame, ids, tmp_path):
    table = pa.table({"id": ids.take(ROW % 12), **frame})
    pq.write_table(table, tmp_path / "t.parquet")
    plain = frame.assign(id=ROW % 12)
    spooled = pf.fit(table.to_reader(50), "y ~ x", cluster="id")
    assert_same_model(spooled, pf.fit(plain, "y ~ x", cluster="id"))
    for source in tmp_path / "t.parquet", table.to_pandas():
        assert_same_model(
            pf.fit(source, "y ~ x", cluster="id"), pf.fit(plain, "y ~ x", cluster="id")
        )
        assert digits(pf.fit(source, "y ~ C(id)").cost, pf.fit(plain, "y ~ C(id)").cost) >= 14


def test_whole_decimals_keep_every_digit_as_numbers(frame):
    ticks = pa.array([Decimal(10**17 + row) for row in ROW.tolist()], pa.decimal128(20, 0))
    assert digits(pf.fit({"t": ticks, "y": frame.y}, "y").coef, pf.fit(ROW, frame.y).coef) >= 14


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(ROW % 3),
        pd.Categorical(ROW % 3 / 2),
        pd.Categorical(np.resize(list("abc"), 120), list("cxba")),
        pd.Categorical(np.resize(["3", "1", "2"], 120), ["3", "1", "2"], ordered=True),
        pd.period_range("2010-01", periods=120, freq="M"),
        pd.period_range("2010Q1", periods=120, freq="Q-MAR"),
        pd.date_range("2024-01-01", periods=120, freq="5h", tz="Europe/Paris"),
        pd.to_timedelta(ROW, "D"),
        pd.array(ROW % 2 == 0, "boolean"),
        [Decimal(row) / 8 for row in ROW.tolist()],
    ],
    ids=lambda column: str(getattr(column, "dtype", "decimal")),
)
@pytest.mark.parametrize("index", [None, np.resize(list("pqr"), 120), ROW / 7, "dates"], ids=type)
def test_a_parquet_file_fits_as_the_frame_that_wrote_it(frame, column, index, tmp_path):
    table = frame.assign(c=column)
    if isinstance(index, str):
        index = pd.date_range("2024-01-01", periods=120, name="day")
    table = table if index is None else table.set_index(index)
    table.to_parquet(tmp_path / "t.parquet", row_group_size=50)
    arrow = pa.Table.from_pandas(table)
    for source in tmp_path / "t.parquet", arrow, [arrow[:50], arrow[50:]], arrow.to_reader(50):
        assert_same_model(pf.fit(source, "y"), pf.fit(table, "y"), 12)


def test_a_saved_index_can_still_be_named(frame, tmp_path):
    frame.set_index("x").to_parquet(tmp_path / "t.parquet")
    assert_same_model(pf.fit(tmp_path / "t.parquet", "y ~ x"), pf.fit(frame, "y ~ x"))


@pytest.mark.parametrize("year", [1650, 2240])
def test_int96_timestamps_keep_their_century(frame, year, tmp_path):
    times = [datetime(year, 1, 1) + timedelta(days=150 * row) for row in ROW.tolist()]
    table = pa.table({"t": pa.array(times, pa.timestamp("us")), "y": frame.y})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    truth = exact_fit([(time - datetime(1970, 1, 1)).days for time in times], frame.y)
    assert digits(parameters(pf.fit(tmp_path / "t.parquet", "y")), truth.parameters) >= 14


def test_a_parquet_page_that_fails_its_checksum_is_refused(frame, tmp_path):
    path = tmp_path / "t.parquet"
    frame.to_parquet(path, compression=None, write_page_checksum=True)
    path.write_bytes(path.read_bytes().replace(frame.x[60].tobytes(), np.float64(99).tobytes()))
    with pytest.raises(pf.InputError, match="damaged"):
        pf.fit(path, "y")


def single(values):
    return np.asarray(values, "float32").astype(float)


@pytest.mark.parametrize("formula", ["y ~ a + b + total", "y ~ a:x + b:x + total:x"])
def test_a_sum_rounded_to_float32_is_dependent_in_any_container(frame, rng, formula, tmp_path):
    a, b = rng.normal(size=(2, 120))
    table = frame.assign(a=a, b=b, total=single(a + b))
    table.to_csv(tmp_path / "t.csv", index=False)
    for source in table, [table[:1], table[1:]], tmp_path / "t.csv":
        assert [name[:5] for name in pf.fit(source, formula).dependent] == ["total"]
    X = table[["a", "b", "total"]].to_numpy()
    assert pf.fit(X, table.y).dependent == pf.fit(sp.csr_array(X), table.y).dependent == ["x2"]


def test_a_column_constant_in_each_level_to_float32_rounding_is_dependent(frame, rng):
    size = rng.uniform(1, 100, 120).astype("float32")
    rate = np.resize(np.float32([1.7, 3.9, 6.1]), 120) * size / size
    table = frame.assign(g=ROW % 3, rate=single(rate))
    assert pf.fit(table, "y ~ C(g) + rate").dependent == ["rate"]
    assert pf.fit(table, "y ~ C(g) + log(rate)").dependent == ["log(rate)"]


@pytest.mark.parametrize("kind", ["float64", "float32"])
def test_whole_numbers_stay_exact(frame, rng, kind):
    a, b = rng.integers(4 * 10**6, 8 * 10**6, (2, 120))
    X = np.c_[a, b, a + b + ROW % 2].astype(kind)
    assert digits(parameters(pf.fit(X, frame.y)), exact_fit(X, frame.y).parameters) >= 13


def test_a_column_that_mostly_needs_float64_keeps_its_precision_in_any_chunks(frame, rng):
    twin = frame.x + 1e-9 * rng.normal(size=120)
    table = frame.assign(twin=np.where(ROW == 0, single(twin), twin))
    for parts in [table[:1], table[1:]], [table[1:], table[:1]]:
        assert not pf.fit(parts, "y").dependent


def test_halves_far_from_zero_are_not_taken_for_float32(frame):
    halves = (2 * frame.x).round() / 2
    assert digits(pf.fit(5e6 + halves, frame.y).t_values, pf.fit(halves, frame.y).t_values) >= 13


def test_rounding_that_a_subtraction_magnifies_is_still_rounding(frame):
    table = frame.assign(start=(1e4 + frame.y).round(2), length=(5 + frame.x).round(2))
    table["end"] = (table.start + table.length).round(2)
    assert pf.fit(table, "y ~ length + I(end - start)").dependent == ["I(end - start)"]
    assert np.isnan(pf.fit(table, "I(end - start) ~ length + y").p_values).all()
    assert np.isnan(pf.fit(frame.assign(z=np.exp(frame.x / 1000)), "log(z) ~ x + y").p_values).all()
