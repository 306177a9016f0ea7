"""Numbers and dates as people spell them, against Python's own reading of each cell."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from truth import assert_same_model, digits

import plumbfit as pf
from plumbfit.sources.batch import Batch, Conventions
from plumbfit.sources.cells.meaning import read_numbers
from plumbfit.sources.columns import Text
from plumbfit.sources.reading import Reading


@pytest.fixture(params=[Text.of, pa.array, lambda cells: pa.array(["1", *cells])[1:]])
def read(request):
    def read(cells, kind="number", **options):
        conventions = Conventions(Reading(**options), is_sheet=True)
        return read_numbers(Batch({"x": request.param(cells)}, len(cells), conventions), "x", kind)

    return read


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBERS = {
    "plain": repr,
    "exponents": "{:.16E}".format,
    "dollars": lambda v: f"${v:,}" if v > 0 else f"(${-v:,})",
    "euros": lambda v: swapped(f"{v:,} €").replace("-", "−"),
    "apostrophes": lambda v: f" {v:+,} ".replace(",", "'"),
    "a unit with a digit": "{} m2".format,
    "full width": lambda v: repr(v).replace("3", "３"),
    "stars": "{}**".format,
    "a numbered note": "{} [12]".format,
    "provisional": "{} p".format,
}


@pytest.mark.parametrize("spelling", NUMBERS)
def test_every_number_is_read_to_the_last_bit(read, rng, spelling):
    sizes = rng.choice([-1, 1], 3000) * 10 ** rng.uniform(-2, 9, 3000)
    values = [
        round(v, int(n)) for v, n in zip(sizes.tolist(), rng.integers(2, 17, 3000), strict=True)
    ]
    found = read([*map(NUMBERS[spelling], values), "NA", "", None])
    np.testing.assert_array_equal(found.values, [*values, np.nan, np.nan, np.nan])


def test_cells_of_one_shape_are_told_apart_where_a_digit_matters(read):
    assert read(["1,250", "0,125"]).values.tolist() == [1.25, 0.125]
    with pytest.raises(pf.InputError, match='"5 m3" at row 2'):
        read(["5 m2", "7 m2", "5 m3"])
    found = read(["-9,999.0", "-9,998.0", "1"], missing="-9,999.0")
    np.testing.assert_array_equal(found.values, [np.nan, -9998, 1])
    assert read(["-inf", "1e999", "2"]).values.tolist() == [-np.inf, np.inf, 2]


@pytest.mark.parametrize("cell", ["5 k", "5M", "5 (k)", "10²", "1½", "2. No", "5 b"])
def test_letters_that_could_change_a_number_are_not_guessed(read, cell):
    with pytest.raises(pf.InputError, match="row 2"):
        read(["1", "2", cell])


def test_percent_signs_are_read_as_told_and_the_model_remembers(read, write, tmp_path):
    cells = ["12.3%", "-0.07 %", "100%"]
    assert read(cells, percent="fraction").values.tolist() == [0.123, -0.0007, 1]
    assert read(cells, percent="number").values.tolist() == [12.3, -0.07, 100]
    path = write("x,y\n10%,1\n20%,2\n40%,4\n")
    pf.fit(path, "y", percent="fraction").save(tmp_path / "m.json")
    model = pf.load(tmp_path / "m.json")
    assert digits([*model.coef, *model.predict(path)], [10, 1, 2, 4]) >= 14
    with pytest.raises(pf.InputError, match="as a fraction"):
        model.predict(path, percent="number")


STYLES = [
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M:%S %p",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%B %d, %Y %H:%M:%S.%f",
    "%Y%m%dT%H%M%S",
    "%Y%m%dT%H%M%S.%f%z",
    "%Y/%m/%d %H:%M %z",
    "%d.%m.%Y",
]
STATED = ["%d/%m/%y", "%y%m%d", "%Y%m", "%Y-%j", "%b-%y", "%H:%M on %d %B %Y", "%Y%m%d%H%M%S"]


@pytest.mark.parametrize("style", STYLES + STATED)
def test_every_date_is_read_as_strptime_reads_it(read, rng, style):
    zone = datetime.timezone(datetime.timedelta(minutes=-210))
    moments = [datetime.datetime.fromtimestamp(s, zone) for s in rng.uniform(0, 3e9, 2000)]
    cells = [moment.strftime(style) for moment in moments]
    parsed = (datetime.datetime.strptime(cell, style) for cell in cells)
    seconds = [(p if p.tzinfo else p.replace(tzinfo=datetime.UTC)).timestamp() for p in parsed]
    found = read(cells, "time", **{"date_format": style} if style in STATED else {})
    np.testing.assert_allclose(found.values * 86_400, seconds, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "cell", ["29/02/2023", "31/04/2024", "00/01/2024", "13/13/2024", "20/01/2024 10:61", "2024Q5"]
)
def test_a_day_that_does_not_exist_is_refused(read, cell):
    with pytest.raises(pf.InputError, match=r"row 1.*not a date"):
        read(["29/02/2024", cell], "time")


@pytest.mark.parametrize("style", ["%d/%m/%y", "%Y%m%d"])
def test_date_format_is_the_remedy_for_short_years_and_bare_digits(houses, write, style, parser):
    path = write(houses.to_csv(index=False, date_format=style))
    model = pf.fit(path, "price ~ sold + area", date_format=style)
    assert_same_model(model, pf.fit(houses, "price ~ sold + area"))
    with pytest.raises(pf.InputError, match="No column in use"):
        pf.fit(path, "price ~ area", date_format=style)


@pytest.mark.parametrize("style", ["%d/%m", "%Y %Q", "%Y%Y", "%Y%", 5])
def test_a_date_format_that_cannot_be_used_is_refused(houses, style):
    with pytest.raises(pf.InputError, match="date_format"):
        pf.fit(houses, "price ~ sold", date_format=style)


@pytest.mark.parametrize(
    "labels",
    [
        ["1Story", "2Story", "1.5Fin", "SLvl"],
        ["1Fam", "1Fam", "1Fam", "2fmCon", "Duplex"],
        ["1. Yes", "2. No"],
        ["1 bed", "2 beds", "3 beds", "Studio"],
        ["1A", "1B", "2A"],
        ["2001-02", "2002-03", "2003-04"],
        ["5012-03", "5012-04", "7000-01"],
    ],
)
def test_labels_that_start_with_a_digit_are_labels(labels, rng, write, parser):
    table = pd.DataFrame({"g": labels * 200, "y": rng.normal(size=200 * len(labels)).round(4)})
    path = write(table.to_csv(index=False))
    assert_same_model(pf.fit(path, "y ~ g"), pf.fit(table, "y ~ C(g)"))
