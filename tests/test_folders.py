"""Folders of files, and the columns that their key=value folders stand for."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
from truth import assert_same_model, plumbfit

import plumbfit as pf

FORMULA = "price ~ area + rooms + district"


@pytest.fixture(params=["parquet", "csv", "feather"])
def sales(request, houses, tmp_path):
    """As Arrow's own writer lays it out."""
    pyarrow.dataset.write_dataset(
        pa.table(houses),
        tmp_path / "year=2024" / "sales",
        format=request.param,
        partitioning=["district", "rooms"],
        partitioning_flavor="hive",
    )
    return tmp_path / "year=2024" / "sales"


def test_keys_below_the_folder_become_columns(sales, houses):
    assert_same_model(pf.fit(sales, FORMULA), pf.fit(houses, FORMULA))
    assert pf.fit(sales, "price ~ area", by="district").coef == pytest.approx(
        pf.fit(houses, "price ~ area", by="district").coef
    )
    with pytest.raises(pf.InputError, match="year"):
        pf.fit(sales, "price ~ year")


def test_every_call_takes_a_folder(sales, houses):
    model = pf.fit(houses, FORMULA)
    assert np.sort(model.predict(sales)) == pytest.approx(np.sort(model.predict(houses)))
    assert_same_model(model.update(sales), pf.fit([houses, houses], FORMULA))
    assert model.score(sales).to_dict() == pytest.approx(model.score(houses).to_dict())
    assert f"{model.coef[0]:.4f}" in plumbfit("fit", sales, FORMULA).stdout


def test_what_spark_hides_is_skipped(sales, houses):
    for name in ("_SUCCESS", ".part.crc", "_temporary/0/part.csv", ".staging/part.csv"):
        (sales / name).parent.mkdir(parents=True, exist_ok=True)
        houses.to_csv(sales / name)
    assert pf.fit(sales, FORMULA).n_rows == len(houses)


def test_a_pattern_skips_it_too_unless_it_names_it(houses, write, tmp_path):
    for name in ("done/a.csv", "_temporary/a.csv"):
        write(houses.to_csv(), name)
    for pattern in ("**/*.csv", "_temporary/*.csv"):
        assert pf.fit(tmp_path / pattern, FORMULA).n_rows == len(houses)


def test_a_file_that_is_no_table_is_named(sales, houses):
    (sales / "README.md").write_text("# Sales")
    with pytest.warns(pf.PlumbfitWarning, match="README.md"):
        assert pf.fit(sales, FORMULA).n_rows == len(houses)


@pytest.mark.parametrize(
    "where", ["rooms < 6", "district != 'west' & area > 99", "!(rooms == 6 | area < 99)"]
)
def test_where_never_opens_the_files_that_it_rules_out(sales, houses, where):
    for path in sales.glob("district=west/rooms=6/*"):
        path.write_bytes(b"damaged")
    found, expected = (pf.fit(own, FORMULA, where=where) for own in (sales, houses))
    assert found.n_rows == expected.n_rows
    assert found.coef == pytest.approx(expected.coef, rel=1e-12)
    assert "neither read nor counted" in str(found)


def test_where_keeps_a_file_whose_other_columns_could_meet_it(sales, houses):
    where = "rooms < 3 | area > 2000"
    assert_same_model(pf.fit(sales, FORMULA, where=where), pf.fit(houses, FORMULA, where=where))


def test_a_lag_reaches_into_the_files_that_where_rules_out(rng, write, tmp_path):
    frame = pd.DataFrame({"t": range(40), "x": rng.normal(size=40), "y": rng.normal(size=40)})
    for half in (0, 1):
        write(frame[20 * half : 20 * half + 20].to_csv(index=False), f"half={half}/a.csv")
    assert pf.fit(tmp_path, "y ~ lag(x)", time="t", where="half == 1").n_rows == 20


def test_a_key_never_replaces_a_column_of_the_file(houses, write, tmp_path):
    write(houses[:99].to_csv(index=False), "rooms=1/a.csv")
    write(houses[99:].to_csv(index=False), "rooms=9/a.csv")
    for where in (None, "rooms > 2"):
        found = pf.fit(tmp_path, FORMULA, where=where)
        assert_same_model(found, pf.fit(houses, FORMULA, where=where))


def test_keys_are_decoded_and_padded_ones_stay_labels(rng, write, tmp_path):
    for key in ("007", "7", "a%2Fb%20c", "__HIVE_DEFAULT_PARTITION__"):
        write(f"y\n{rng.normal()}\n{rng.normal()}\n", f"code={key}/a.csv")
    with pytest.warns(pf.PlumbfitWarning, match="2 rows"):
        model = pf.fit(tmp_path, "y ~ 0 + code")
    assert set(model.names) == {"code[007]", "code[7]", "code[a/b c]"}


@pytest.mark.parametrize(
    "where", ["month <= 2", "month == '02' | month == 1", "day < '2024-03-01'"]
)
def test_padded_keys_and_dates_can_be_compared(write, tmp_path, where):
    for month in ("01", "02", "03", "10"):
        write(f"y\n1\n{month}\n", f"month={month}/day=2024-{month}-05/a.csv")
    assert pf.fit(tmp_path, "y ~ 1", where=where).intercept == 1.25


@pytest.mark.parametrize(
    ("name", "message"), [("_delta_log/0.json", "Delta"), ("_SUCCESS", "holds no files")]
)
def test_a_folder_that_cannot_be_read_says_why(write, tmp_path, name, message):
    write("", name)
    with pytest.raises(pf.PlumbfitError, match=message):
        pf.fit(tmp_path, "y ~ x")


def test_numbered_folders_are_read_in_the_order_of_their_numbers(write, tmp_path):
    for month in range(1, 13):
        write(f"y\n{month}\n", f"month={month}/a.csv")
    write("y\n0\n", "month=NULL/a.csv")
    found = pf.fit({"month": [1, 2], "y": [1, 2]}, "y ~ month").predict(tmp_path)
    np.testing.assert_allclose(found, [*range(1, 13), np.nan])


def test_an_output_cannot_join_the_folder_that_is_read(sales, houses, tmp_path):
    pf.fit(houses, FORMULA).save(model := tmp_path / "m.json")
    run = plumbfit("predict", model, sales, "--output", sales / "more.csv")
    assert "would become part of the input" in run.stderr
    assert plumbfit("predict", model, sales, "--output", sales / "_more.csv").returncode == 0
    assert pf.fit(sales, FORMULA).n_rows == len(houses)
