"""A file as people save it gives the clean file's model, or a message that names the cause."""

import csv
import gzip
import io
import os
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest
from truth import assert_same_model, digits

import plumbfit as pf

FORMULA = "price ~ area + rooms + district + sold"
pytestmark = pytest.mark.usefixtures("parser")


@pytest.fixture
def table(houses):
    return houses[["garden", "area", "rooms", "district", "sold", "price"]]


def saved(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def edited(table, column, change):
    return table.assign(**{column: table[column].map(change)})


def with_line(text, number, line):
    lines = text.split("\n")
    return "\n".join([*lines[:number], line, *lines[number:]])


def totals(table, label):
    return f"{label},{table.area.sum():.2f},{table.rooms.sum()},,,{table.price.sum():.1f}\n"


def european(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    "semicolons": lambda t: saved(t, sep=";"),
    "tabs": lambda t: saved(t, sep="\t"),
    "bars": lambda t: saved(t, sep="|"),
    "aligned": lambda t: t.to_string(index=False),
    "aligned with row numbers": lambda t: t.to_string(),
    "commented header": lambda t: "# " + saved(t.iloc[:, ::-1]),
    "single-quoted names": lambda t: saved(t.rename(columns="'{}'".format)),
    "crlf": lambda t: saved(t).replace("\n", "\r\n"),
    "cr": lambda t: saved(t).replace("\n", "\r"),
    "mixed line ends": lambda t: saved(t).replace("\n", "\r", 50).replace("\n", "\r\n", 50),
    "no last line end": lambda t: saved(t).rstrip(),
    "quotes": lambda t: saved(t, quoting=csv.QUOTE_ALL),
    "quotes after spaces": lambda t: saved(t, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "line breaks in quotes": lambda t: saved(edited(t, "garden", '{}, "big"\nand\ngreen'.format)),
    "inch marks": lambda t: saved(t).replace("yes", '5" pots'),
    "byte-order mark": lambda t: "\ufeff" + saved(t.iloc[:, ::-1]),
    "spaces": lambda t: saved(t).replace(",", " , "),
    "header case": lambda t: saved(t.rename(columns=str.upper)),
    "empty rows": lambda t: (
        "\n"
        + with_line(with_line(with_line(saved(t), 9, ""), 99, "   "), 160, ",,,,,")
        + "\n,,,,,\n \n"
    ),
    "trailing separators": lambda t: saved(t).replace("\n", ",,\n"),
    "some trailing separators": lambda t: saved(t).replace("\n", ",\n", 100),
    "decomposed": lambda t: unicodedata.normalize("NFD", saved(t)[:3000]) + saved(t)[3000:],
    "title": lambda t: "Price\nExported,2025-01-31\n\n" + saved(t),
    "padded title": lambda t: "House sales,,,,,\n,,,,,\n" + saved(t),
    "sep line": lambda t: "sep=;\n" + saved(t, sep=";"),
    "group names": lambda t: ",size,size,where,when,\n" + saved(t),
    "units row": lambda t: with_line(saved(t), 1, ",m²,count,,,EUR"),
    "footnote": lambda t: saved(t) + "\nSource: generated\n",
    "totals": lambda t: saved(t) + totals(t, "Total"),
    "totals with an unknown label": lambda t: saved(t) + totals(t, "All houses") + "\n",
    "totals with no label": lambda t: saved(t) + totals(t, ""),
    "decimal commas": lambda t: saved(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: saved(t, decimal=","),
    "thousands commas": lambda t: saved(edited(t, "price", "{:,}".format)),
    "thousands points": lambda t: saved(
        edited(edited(t, "price", european), "area", european), sep=";"
    ),
    "thousands spaces": lambda t: saved(
        edited(t, "price", lambda v: f"{v:,}".replace(",", "\u202f"))
    ),
    "units": lambda t: saved(edited(edited(t, "area", "{} m²".format), "price", "${:,}".format)),
    "full-width digits": lambda t: saved(t).replace(",3,", ",３,"),
    "day first": lambda t: saved(t, date_format="%d/%m/%Y"),
    "month first": lambda t: saved(t, date_format="%m/%d/%Y 12:00 AM"),
    "dotted dates": lambda t: saved(t, date_format="%d.%m.%Y"),
    "month names": lambda t: saved(t, date_format="%B %d, %Y"),
    "zoned": lambda t: saved(t, date_format="%Y-%m-%dT05:30:00+05:30"),
    "row names from R": lambda t: t.set_axis(range(1, 241)).to_csv(index_label=False),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_model(table, write, form):
    path, clean = write(SAME[form](table), "houses.CSV"), pf.fit(table, FORMULA)
    assert_same_model(pf.fit(path, FORMULA), clean, 15)


def spoiled(table, column, value, row=200):
    table = table.astype({column: str})
    table.loc[row, column] = value
    return saved(table)


REFUSED = {
    "stray word": (
        lambda t: spoiled(t, "area", "ask"),
        r'"area" holds "ask" at row 201 \(line 202\)',
    ),
    "stray word first": (lambda t: spoiled(t, "area", "tbd", 0), r'"tbd" at row 1 \(line 2\)'),
    "stray word among dates": (
        lambda t: spoiled(t, "sold", "soon"),
        '"soon" at row 201.*not a date',
    ),
    "infinity": (lambda t: spoiled(t, "area", "inf"), '"area" holds "inf" at row 201'),
    "one other unit": (lambda t: spoiled(t, "area", "12 ha"), "row 201.*one unit"),
    "percentages": (lambda t: saved(edited(t, "area", "{}%".format)), "percentage"),
    "two decimal marks": (lambda t: spoiled(t, "area", "12,5"), "decimal mark"),
    "comma that could be either": (
        lambda t: saved(
            t.round({"area": 0, "price": 0})
            .astype({"area": int, "price": int})
            .assign(rooms=t.rooms.map("{},250".format)),
            sep=";",
        ),
        "--decimal",
    ),
    "point that could be either": (
        lambda t: saved(
            t.round({"area": 0, "price": 0})
            .astype({"area": int, "price": int})
            .assign(rooms=t.rooms.map("{}.250".format)),
            sep=";",
        ),
        "--decimal",
    ),
    "label case": (lambda t: spoiled(t, "district", "West"), '"West" and "west"'),
    "label width": (lambda t: spoiled(t, "district", "ｗｅｓｔ"), "case, width"),
    "label full stop": (lambda t: spoiled(t, "district", "west."), r"C\(\.\.\.\)"),
    "unsettled dates": (
        lambda t: saved(t[t.sold.dt.day < 13], date_format="%d/%m/%Y"),
        "day or the month",
    ),
    "two date orders": (
        lambda t: (
            saved(t[:200], date_format="%d/%m/%Y")
            + saved(t[200:], date_format="%m/%d/%Y", header=False)
        ),
        "order",
    ),
    "short years": (lambda t: saved(t, date_format="%d/%m/%y"), "two digits"),
    "foreign months": (lambda t: saved(t, date_format="%d janv. %Y"), "English"),
    "long row": (
        lambda t: with_line(saved(t), 150, "no,1,2,3,west,2024-01-01,5"),
        "Line 151 .* has 7 fields",
    ),
    "mostly long rows": (
        lambda t: saved(t[:5]) + saved(t.assign(extra=1), header=False),
        "Line 7 .* has 7 fields",
    ),
    "cut short": (lambda t: saved(t)[:-25], "Line 241 .*cut short"),
    "open quote": (lambda t: with_line(saved(t), 150, '"no,1,2,west,2024-01-01,5'), "quote"),
    "subtotal": (
        lambda t: saved(t[:20]) + totals(t[:20], "Subtotal") + saved(t[20:], header=False),
        "Line 22 .*totals row",
    ),
    "late subtotal": (
        lambda t: (
            saved(t[:210])
            + totals(t[207:210], "Subtotal").replace(",,,", ",west,2024-01-01,")
            + saved(t, header=False)
        ),
        "Line 212 .*totals row",
    ),
    "totals on top": (lambda t: with_line(saved(t[:50]), 1, totals(t[:50], "Total")), "totals row"),
    "margins": (lambda t: saved(t) + "All,1200,3,west,2024-01-01,4000\n", "totals row"),
    "statistics below": (
        lambda t: (
            saved(t[:30])
            + f"Mean,{t[:30].area.mean()},{t[:30].rooms.mean()},,,{t[:30].price.mean()}\n"
            + "N,30,30,,,30\n"
        ),
        "totals row",
    ),
    "last rows with another separator": (
        lambda t: saved(t) + saved(t[:2], sep=" ", header=False),
        "Line 242",
    ),
    "average": (lambda t: saved(t) + "Average,1200,3,west,2024-01-01,4000\n", "totals row"),
    "repeated name": (lambda t: saved(t).replace("garden", "area", 1), '"area" is repeated'),
    "no header": (lambda t: saved(t, header=False), "columns option"),
    "only a header": (lambda t: saved(t[:0]), "no rows"),
    "empty": (lambda t: "", "empty"),
    "cp1252": (lambda t: saved(t).encode("cp1252"), "--encoding"),
    "utf-16": (lambda t: saved(t).encode("utf-16"), "--encoding"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_message_that_names_the_cause(table, write, form):
    contents, message = REFUSED[form]
    with pytest.raises(pf.InputError, match=message):
        pf.fit(write(contents(table)), FORMULA)


def test_the_remedies_work(table, write):
    clean, early = pf.fit(table, FORMULA), table[table.sold.dt.day < 13]
    for encoding in "cp1252", "utf-16":
        assert_same_model(
            pf.fit(write(saved(table).encode(encoding)), FORMULA, encoding=encoding), clean
        )
    assert_same_model(
        pf.fit(write(saved(table, header=False)), FORMULA, columns=list(table)), clean
    )
    assert_same_model(
        pf.fit(write(saved(early, date_format="%m/%d/%Y")), FORMULA, dayfirst=False),
        pf.fit(early, FORMULA),
    )
    assert (
        "district[T.west.]"
        in pf.fit(write(spoiled(table, "district", "west.")), "price ~ C(district)").names
    )
    assert (
        digits(pf.fit(write("x;y\n1,500;3\n2,500;4\n4,500;6\n"), "y", decimal=",").coef, [1]) >= 15
    )


def test_a_late_row_settles_the_order_of_dates(table, write):
    table = table.iloc[np.argsort(table.sold.dt.day, kind="stable")]
    assert_same_model(
        pf.fit(write(saved(table, date_format="%d/%m/%Y")), FORMULA), pf.fit(table, FORMULA)
    )


@pytest.mark.parametrize("marker", ["", "NA", "n/a", "NaN", "null", "?", "#DIV/0!", " N/A "])
@pytest.mark.parametrize("column", ["area", "district", "sold"])
def test_missing_markers_cost_their_row(table, write, marker, column):
    with pytest.warns(pf.PlumbfitWarning, match=f'1 row with a missing value in "{column}"'):
        model = pf.fit(path := write(spoiled(table, column, marker)), FORMULA)
    assert (model.n_rows, model.n_dropped) == (239, 1)
    assert digits(model.coef, pf.fit(table.drop(200), FORMULA).coef) >= 15
    assert list(np.flatnonzero(np.isnan(model.predict(path)))) == [200]


def test_missing_replaces_the_markers_and_the_model_remembers(table, write):
    table = table.replace({"district": {"north": "NA"}})
    table.loc[5, "area"], table.loc[6, "area"] = -200, np.nan
    model = pf.fit(path := write(saved(table)), FORMULA, missing=-200)
    assert model.n_dropped == 2
    assert "district[T.NA]" in model.names
    assert list(np.flatnonzero(np.isnan(model.predict(path)))) == [5, 6]


def test_late_decimals_and_huge_integers_are_read_in_full(rng, write):
    table = pd.DataFrame(
        {
            "x": np.r_[np.arange(900.0), 2.6],
            "t": 2**62 + rng.integers(0, 99, 901),
            "y": rng.normal(size=901),
        }
    )
    assert_same_model(pf.fit(write(saved(table).replace(".0,", ",")), "y"), pf.fit(table, "y"), 15)


def test_a_column_that_starts_with_words_or_blanks_is_still_numbers(rng, write):
    table = pd.DataFrame(
        {
            "x": [""] * 11_000 + [f"{i % 50}" for i in range(12_000)],
            "y": rng.normal(size=23_000).round(2),
        }
    )
    assert pf.fit(write(saved(table)), "y").names == ["x"]
    with pytest.raises(pf.InputError, match="pending"):
        pf.fit(write(saved(table.replace("", "pending"))), "y")


def test_small_tables_that_happen_to_add_up_are_data(write):
    assert pf.fit(write("x,y\n1,2\n2,4\n3,6\n"), "y").n_rows == 3
    assert pf.fit(write("g,y\na,0\na,2\nb,4\nb,6\n"), "y").n_rows == 4
    assert pf.fit(write("x,y\n-2,3\n2,-3\n-1,-1\n0,2\n2,1\n1,2\n"), "y").n_rows == 6
    assert pf.fit(write("firm,x,y\nShell,1,2\nTotal,2,5\nBP,4,6\nEni,3,9\n"), "y ~ x").n_rows == 4


def test_average_can_be_an_ordinary_label(rng, write):
    quality = ["poor"] * 250 + ["good", "average"] * 99
    table = pd.DataFrame({"quality": quality, "y": rng.integers(0, 4, 448)})
    assert_same_model(pf.fit(write(saved(table)), "y"), pf.fit(table, "y"))


def test_codes_that_look_like_quantities_are_categories(write):
    path = write(
        "net,class,y\n"
        + "".join(f"{3 + i % 3}G,{['1st', '2nd'][i % 2]},{i * i}\n" for i in range(12))
    )
    assert pf.fit(path, "y").names == ["net[T.4G]", "net[T.5G]", "class[T.2nd]"]


def test_codes_that_are_equal_as_numbers_stay_apart(write):
    path = write("v,name,y\n3.1,a,1\n3.10,b,5\n3.1,a,2\n3.10,b,6\n4.0,c,9\n4,c,8\n")
    assert pf.fit(path, "y ~ C(v)").names == ["v[T.3.10]", "v[T.4]"]
    assert_same_model(pf.fit(path, "y ~ 1", cluster="v"), pf.fit(path, "y ~ 1", cluster="name"))


def test_points_that_may_group_thousands_are_never_guessed(write):
    with pytest.raises(pf.InputError, match="--decimal"):
        pf.fit(write("x\ty\n" + "1\t950\n2\t1.200\n" * 99), "y")
    model = pf.fit(write("x;y\n1.000,5;2\n2.000,5;4\n3.000,5;6\n"), "y")
    with pytest.raises(pf.InputError, match="--decimal"):
        model.predict(path := write("x\n1.500\n"))
    assert digits(model.predict(path, decimal=","), [2.999]) >= 14
    assert digits(pf.fit(write('x,y\n$950,950\n"$1,200",1200\n'), "y").coef, [1]) >= 15


def test_quarters_and_stopwatch_times_are_trends(write):
    quarters = pd.period_range("1974Q1", periods=40, freq="Q")
    table = pd.DataFrame({"q": quarters, "y": pd.to_timedelta(np.arange(40) ** 2, "s")})
    text = table.assign(y=table.y.astype(str).str[-8:])
    assert_same_model(pf.fit(write(saved(text)), "y"), pf.fit(table, "y"))


def test_times_make_the_same_clusters_throughout_a_file(table, write):
    table = table.assign(when=table.sold[0] + pd.to_timedelta(table.rooms, "h"))
    models = (pf.fit(data, "price ~ area", cluster="when") for data in (write(saved(table)), table))
    assert_same_model(*models)


def test_predict_keeps_one_row_for_each_row(table, write):
    model = pf.fit(table, "price ~ area + rooms")
    found = model.predict(write("rooms,note,AREA\n1,a,1\n2,b,2\n,,\n3,c,3\n4,d,4\n10,e,10\n"))
    rows = np.array([1, 2, np.nan, 3, 4, 10])
    np.testing.assert_array_equal(found, model.predict({"area": rows, "rooms": rows}))
    assert len(model.predict(write("rooms,area\n"))) == 0


def test_a_unit_other_than_the_models_is_refused(write):
    model = pf.fit(write("x,y\n1 kg,2\n2 kg,4\n5 kg,7\n"), "y")
    with pytest.raises(pf.InputError, match='"lb", where the model has "kg"'):
        model.predict(write("x\n3 lb\n"))


def test_names_are_never_patterns_or_partitions(table, write, tmp_path):
    write(saved(table[:50]), "y=5/a1.csv")
    with pytest.raises(FileNotFoundError):
        pf.fit(tmp_path / "y=5/a[1].csv", FORMULA)
    table.to_parquet(parquet := write("", "price=5/a[1].parquet"))
    for path in write(saved(table), "y=5/a[1].csv"), parquet:
        assert_same_model(pf.fit(path, FORMULA), pf.fit(table, FORMULA))


def test_several_files_are_matched_by_name(table, write, tmp_path):
    write(saved(table[:100]), "parts/a.csv")
    write(gzip.compress(saved(table[100:200].iloc[:, ::-1], sep=";").encode()), "parts/b.csv.gz")
    table[200:].to_parquet(tmp_path / "parts/c.parquet")
    write(saved(table[:0]), "parts/d.csv")
    assert_same_model(pf.fit(str(tmp_path / "parts/*"), FORMULA), pf.fit(table, FORMULA))
    write(saved(table.drop(columns="area")), "parts/e.csv")
    with pytest.raises(pf.InputError, match=r'no column "area" in .*e\.csv'):
        pf.fit(str(tmp_path / "parts/*"), FORMULA)


def test_workbooks(table, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Sales")
    for row in (
        ["House sales"],
        [],
        list(table),
        *table.itertuples(index=False),
        ["Total", table.area.sum()],
    ):
        sheet.append([None, *row])
    book.save(path := tmp_path / "houses.XLSX")
    for sheet in "sales", 1, None:
        assert_same_model(pf.fit(path, FORMULA, sheet=sheet), pf.fit(table, FORMULA))
    with pytest.raises(pf.InputError, match='"Sheet", "Sales"'):
        pf.fit(path, FORMULA, sheet="Costs")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.xz", "a.csv.bz2", "a.parquet", "a.xlsx"])
def test_truncated_and_mislabelled_files_are_refused(table, write, name):
    path = write("", name)
    {"parquet": table.to_parquet, "xlsx": table.to_excel}.get(name[2:], table.to_csv)(path)
    for contents in path.read_bytes()[:-40], saved(table).encode():
        with pytest.raises(pf.InputError, match=f"Cannot read .*{name}"):
            pf.fit(write(contents, name), FORMULA)


def test_standard_input(table, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved(table).encode())))
    assert_same_model(pf.fit("-", FORMULA), pf.fit(table, FORMULA))


def test_a_file_that_changes_between_passes_is_an_error(table, write, monkeypatch):
    path, original = write(saved(table)), pf.SGD.solve
    monkeypatch.setattr(pf.SGD, "solve", lambda *a: os.utime(path, (0, 0)) or original(*a))
    with pytest.raises(pf.InputError, match="changed while"):
        pf.fit(path, FORMULA, method="sgd")


def test_leaving_out_a_totals_row_warns_but_skipping_a_title_does_not(write):
    path = write("Sales\n\nname,x,y\na,1,2\nb,2,5\nc,4,7\nd,7,9\nTotal,14,23\n")
    with pytest.warns(pf.PlumbfitWarning) as caught:
        summary = pf.fit(path, "y ~ x").summary()
    assert ["totals row" in str(warning.message) for warning in caught] == [True]
    assert "above the header" in summary
