"""Lazy frames, relations, datasets and Arrow's streams."""

import io
import sqlite3

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from truth import assert_same_model

import plumbfit as pf

FORMULA = "price ~ area + district + sold"


class Bare:
    """It has nothing but the protocol, and gives its rows in another order each time."""

    def __init__(self, table):
        self.table, self.runs = pa.table(table), 0

    def __arrow_c_stream__(self, requested_schema=None):
        self.runs += 1
        order = np.random.default_rng(self.runs).permutation(len(self.table))
        return self.table.take(order).to_reader(50).__arrow_c_stream__()


STREAMS = {
    "bare": Bare,
    "lazy frame": lambda table: pl.from_pandas(table).lazy(),
    "relation": duckdb.from_df,
    "dataset": lambda table: pyarrow.dataset.dataset(pa.table(table)),
    "scanner": lambda table: pyarrow.dataset.dataset(pa.table(table)).scanner(),
}


@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_every_call_takes_a_stream(houses, stream):
    model = pf.fit(houses, FORMULA)
    assert_same_model(pf.fit(stream(houses), FORMULA), model)
    assert_same_model(pf.fit(stream(houses), "price"), pf.fit(houses, "price"))
    assert_same_model(model.update(stream(houses)), pf.fit([houses, houses], FORMULA))
    assert np.sort(model.predict(stream(houses))) == pytest.approx(np.sort(model.predict(houses)))
    assert model.score(stream(houses)).to_dict() == pytest.approx(model.score(houses).to_dict())
    assert len(model.diagnose(stream(houses))) == len(houses)
    assert model.check(stream(houses))["p"][0] == pytest.approx(model.check(houses)["p"][0])
    assert len(model.predict(stream(houses[:0]))) == 0


@pytest.mark.parametrize(
    "options", [{"cov": "HC3"}, {"method": "huber"}, {"cluster": "rooms"}, {"by": "garden"}]
)
def test_a_stream_is_run_once_however_many_passes_the_fit_takes(houses, options):
    stream, formula = Bare(houses), "price ~ bs(area, 4) + scale(rooms)"
    found, expected = (pf.fit(own, formula, **options) for own in (stream, houses))
    assert found.stderr == pytest.approx(expected.stderr, rel=1e-9)
    assert stream.runs == 1


def test_a_query_with_random_rows_has_errors_that_match_its_own_fit():
    rows = duckdb.sql("SELECT x, x + random() / 1e6 y FROM (SELECT random() x FROM range(30000))")
    model = pf.fit(rows, "y ~ x", cov="HC3")
    assert model.stderr[0] == pytest.approx(1e-6 / 30000**0.5, rel=0.1)


def test_unused_columns_are_never_computed(houses):
    frame = pl.from_pandas(houses).lazy().with_columns(bad=pl.col("district").cast(pl.Int64))
    relation = duckdb.from_df(houses).project("*, CAST(district AS INTEGER) AS bad")
    for stream in (frame, relation):
        assert pf.fit(stream, FORMULA).n_rows == len(houses)
        with pytest.raises(pf.InputError, match=r"Cannot read the .*[cC]onver"):
            pf.fit(stream, "price ~ bad")


def test_a_stream_that_breaks_is_an_error_and_no_fit(houses):
    def batches():
        yield from pa.table(houses).to_batches() * 60
        raise OSError("the line went dead")

    reader = pa.RecordBatchReader.from_batches(pa.table(houses).schema, batches())
    with pytest.raises(pf.InputError, match="the line went dead"):
        pf.fit(reader, FORMULA)


@pytest.mark.parametrize("data", [object(), {1, 2}, io.BytesIO(b"y,x"), sqlite3.connect])
def test_an_object_that_cannot_be_read_is_told_what_can(houses, data):
    model = pf.fit(houses, FORMULA)
    for call in (lambda: pf.fit(data, FORMULA), lambda: model.predict(data)):
        with pytest.raises(pf.InputError, match=r"It reads arrays.*pf\.Query"):
            call()


def test_a_reader_that_was_used_already_is_no_empty_table(houses):
    model = pf.fit(reader := pa.table(houses).to_reader(), FORMULA)
    for call in model.predict, model.update:
        with pytest.raises(pf.InputError, match="used already"):
            call(reader)
