"""Queries on real SQLite files and a real PostgreSQL server."""

import sqlite3
import traceback
from contextlib import closing
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from servers import PASSWORD, execute, fill
from truth import assert_same_model, plumbfit, python

import plumbfit as pf

FORMULA = "price ~ area + district + sold"
ALL = "SELECT * FROM houses"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, houses, tmp_path):
    is_file = request.param == "sqlite"
    database = tmp_path / "what? 100%.db" if is_file else request.getfixturevalue("postgres")
    if is_file:
        with closing(sqlite3.connect(database)) as connection:
            houses.to_sql("houses", connection, index=False)
    else:
        fill(database, "houses", pa.table(houses))
    return database


@pytest.mark.parametrize("end", ["", ";", " -- all of them", " WHERE district <> '%s?;'"])
def test_the_query_is_sent_as_written(database, houses, end):
    assert_same_model(pf.fit(pf.Query(database, ALL + end), FORMULA), pf.fit(houses, FORMULA))


def test_every_call_takes_a_query(database, houses, tmp_path):
    model, query = pf.fit(houses, FORMULA), pf.Query(database, ALL)
    assert model.predict(query) == pytest.approx(model.predict(houses))
    assert_same_model(model.update(query), pf.fit([houses, houses], FORMULA))
    saved = plumbfit("fit", database, FORMULA, "--query", ALL, "--save", "-").stdout
    (tmp_path / "m.json").write_text(saved)
    assert_same_model(pf.load(tmp_path / "m.json"), model)
    for command in ("predict", "diagnose", "score", "check"):
        run = plumbfit(command, "-", database, "--query", ALL, input=saved)
        assert run.returncode == 0, run.stderr


def test_rows_in_random_order_do_not_corrupt_a_second_pass(database, houses):
    found = pf.fit(pf.Query(database, f"{ALL} ORDER BY random()"), FORMULA, cov="HC3")
    assert_same_model(found, pf.fit(houses, FORMULA, cov="HC3"), 10)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM houses",
        "DELETE FROM houses RETURNING *",
        f"{ALL}; DELETE FROM houses",
        "WITH gone AS (DELETE FROM houses RETURNING *) SELECT * FROM gone",
        "SET default_transaction_read_only = off; DELETE FROM houses RETURNING *",
        "DROP TABLE houses",
    ],
)
def test_a_query_cannot_write(database, houses, sql):
    with pytest.raises(pf.InputError):
        pf.fit(pf.Query(database, sql), FORMULA)
    assert pf.fit(pf.Query(database, ALL), FORMULA).n_rows == len(houses)


def test_a_mistake_and_an_empty_result_are_explained(database):
    with pytest.raises(pf.InputError, match="nowhere"):
        pf.fit(pf.Query(database, "SELECT * FROM nowhere"), FORMULA)
    with pytest.raises(pf.InputError, match=r"(?i)no rows"):
        pf.fit(pf.Query(database, f"{ALL} WHERE 1 = 0"), FORMULA)


def test_a_missing_file_is_not_created(tmp_path):
    with pytest.raises(FileNotFoundError):
        pf.fit(pf.Query(tmp_path / "none.db", ALL), FORMULA)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::plumbfit.PlumbfitWarning")
@pytest.mark.parametrize("first", [None, 3, "NA", "2.5"])
@pytest.mark.parametrize("count", [5, 40_000])
def test_sqlite_keeps_every_digit_in_a_column_of_mixed_types(rng, tmp_path, first, count):
    rows = [(first, 1.0)] * count + rng.normal(size=(99, 2)).tolist() + [("", 2.0)]
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE t (x, y)")
        connection.executemany("INSERT INTO t VALUES (?, ?)", rows)
    frame = pd.DataFrame(rows, columns=["x", "y"]).apply(pd.to_numeric, errors="coerce")
    found = pf.fit(pf.Query(tmp_path / "a.db", "SELECT * FROM t"), "y ~ x")
    assert_same_model(found, pf.fit(frame, "y ~ x"))


@pytest.mark.filterwarnings("ignore::plumbfit.PlumbfitWarning")
def test_numeric_dates_and_nulls_arrive_intact(postgres):
    sql = """SELECT NULLIF(i, 7)::numeric / 7 + 1e6 AS x, (i % 3)::numeric(4, 2) AS g,
        date '1600-02-28' + i * i AS day, timestamp '2024-01-01' + i^3 * interval '7.1 s' AS t,
        i % 2 = 0 AS even, sin(i)::real AS y, '{}'::jsonb AS unused FROM generate_series(1, 60) i"""
    frame = execute(postgres, sql).to_pandas(ignore_metadata=True).drop(columns="unused")
    frame["x"] = [float(Decimal(own)) if isinstance(own, str) else None for own in frame.x]
    frame["g"] = frame.g.astype(float)
    formula = "y ~ x + C(g) + day + t + even"
    assert_same_model(pf.fit(pf.Query(postgres, sql), formula), pf.fit(frame, formula))


@pytest.mark.parametrize("value", ["1::money", "date 'infinity'", "timestamp '-infinity'"])
def test_values_that_the_driver_would_garble_are_refused(postgres, value):
    with pytest.raises(pf.InputError, match="in the query"):
        pf.fit(pf.Query(postgres, f"SELECT 1 AS y, {value} AS x"), "y ~ x")


@pytest.mark.parametrize("at", [10, 400_000])
def test_a_connection_that_is_lost_midway_is_an_error(postgres, at):
    sql = f"""SELECT i AS x, CASE WHEN i = {at} THEN pg_terminate_backend(pg_backend_pid())::int
        ELSE i % 7 END AS y FROM generate_series(1, 500000) i"""
    with pytest.raises(pf.InputError, match="Cannot read the query"):
        pf.fit(pf.Query(postgres, sql), "y ~ x")


def test_a_fit_that_fails_lets_go_of_its_connection(postgres):
    sql = "SELECT 1 AS x, 2 AS y, -1 AS w FROM generate_series(1, 3000000)"
    for query, formula in ((sql, "y ~ x"), (sql, "y ~ nothing"), ("SELECT", "y ~ x")):
        with pytest.raises(pf.InputError) as held:  # which keeps the traceback alive
            pf.fit(pf.Query(postgres, query), formula, weights="w")
        others = "SELECT * FROM pg_stat_activity WHERE usename = 'ann' AND datname = 'postgres'"
        counted = f"SELECT count(*) FROM ({others} AND pid <> pg_backend_pid()) others"
        counts = (execute(postgres, "SELECT pg_sleep(0.1)::text", counted) for _ in range(50))
        assert any(own[0][0].as_py() == 0 for own in counts), held


def test_the_password_is_in_no_result(postgres, houses, tmp_path):
    fill(postgres, "houses", pa.table(houses))
    outputs = "--save", tmp_path / "m.json", "--report", tmp_path / "r.html"
    run = plumbfit("fit", postgres, FORMULA, "--query", ALL, "--json", *outputs)
    assert run.returncode == 0
    texts = [run.stdout, run.stderr, repr(pf.Query(postgres, ALL))]
    assert not any(PASSWORD in own for own in [*texts, *(p.read_text() for p in outputs[1::2])])


@pytest.mark.parametrize(
    "changed",
    [
        lambda address: address.replace("ann:", "bob:"),
        lambda address: address + "/nowhere",
        lambda address: address + "&nonsense=1",
        lambda address: address.replace("@", "%zz@"),
        lambda address: address.replace("ann:", "ann:a@b/"),
        lambda address: address.replace(f"ann:{PASSWORD}", "bob") + f"&password={PASSWORD}",
        lambda address: address.replace("postgresql", "mysql"),
        lambda address: f"user=ann password={PASSWORD}",
    ],
)
def test_nor_in_any_message(postgres, changed):
    address = changed(postgres)
    for data in (pf.Query(address, ALL), address):
        with pytest.raises(pf.PlumbfitError) as caught:
            pf.fit(data, FORMULA)
        assert PASSWORD not in "".join(traceback.format_exception(caught.value))
    for arguments in ([FORMULA, "--query", ALL], ["--query", ALL]):
        run = plumbfit("fit", address, *arguments)
        assert run.returncode
        assert PASSWORD not in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("module", "data", "extra"),
    [
        ("adbc_driver_sqlite", "pf.Query(path, 'SELECT 1')", "sql"),
        ("pyreadstat", "path", "readstat"),
    ],
)
def test_a_missing_extra_names_its_install_command(write, module, data, extra):
    script = (
        f"import sys; sys.modules['{module}'] = None; path = sys.argv[1]\n"
        f"import plumbfit as pf; pf.fit({data}, 'y ~ x')"
    )
    last = python("-c", script, write("", "a.dta")).stderr.splitlines()[-1]
    assert "pip install" in last
    assert f"[{extra}]" in last
