"""A table among titles, comments, units, flags and footers, as publishers save them."""

import gzip
import io
import pickle
import random
import tracemalloc
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from truth import assert_same_model, digits, plumbfit

import plumbfit as pf
from plumbfit.sources.sheets import chunks, delimited, stretches

FORMULA = "y ~ x + g"


def generated(rng, rows=120):
    x = rng.normal(20, 9, rows).round(2)
    g = rng.choice(["east", "west", "north"], rows)
    y = (3 + 2 * x + 5 * (g == "west") + rng.normal(size=rows)).round(2)
    return pd.DataFrame({"g": g, "year": 1900 + np.arange(rows), "x": x, "y": y})


@pytest.fixture
def table(rng):
    return generated(rng)


def lines(table, **options):
    return table.to_csv(index=False, **options).splitlines()


def text(*parts):
    return "".join(
        f"{line}\n" for part in parts for line in ([part] if isinstance(part, str) else part)
    )


TITLES = [
    "Monthly record of y",
    "Station 42",
    "Location: 51.5 N, 0.4 W, 25 m",
    "x is in metres, and y in seconds",
    "Updated 2024-05-01",
    'The "final" series; see the notes',
    "",
]
COMMENTS = ["# a note", "% checked, 2020", "#", "# y x g year", '# 5" of rain, "late', "# 1 2 3 4"]
FOOTERS = [
    "Source: census,2020,2021",
    "Note: y is provisional",
    "* estimated",
    "Copyright 2017 The Office",
    "Last updated: 11/13/2024",
    "1) Includes estimates",
    "-----------",
]


def wrapped(table, draw):
    """The table as some publisher might save it."""
    names = draw.sample(list(table), 4)
    separator = draw.choice([",", ",", ";", "\t", "|", " ", "   "])
    rows = table[names].astype(str).to_numpy().tolist()
    if draw.random() < 0.4:
        for row in draw.sample(rows, 5):
            row[names.index(draw.choice("xy"))] += draw.choice("*#†")
    if draw.random() < 0.3:
        for row in rows[-draw.randint(1, 9) :]:
            row.append("Provisional")
    head = [separator.join(names)]
    if draw.random() < 0.4:
        units = {"g": "name", "year": "yr", "x": draw.choice(["m", "metres"]), "y": "(s)"}
        head.append(separator.join(map(units.get, names)))
    body = list(map(separator.join, rows))
    for _ in range(draw.choice([0, 0, 1, 4])):
        extra = draw.choice([[draw.choice(COMMENTS)], [""], head, ["#" + draw.choice(body)]])
        at = draw.randrange(len(body))
        while (at and body[at - 1][:1] in "#%") or body[at - 1] == head[0]:
            at -= 1
        body[at:at] = extra
    above = draw.sample(TITLES + COMMENTS, draw.choice([0, 1, 5]))
    below = draw.sample(FOOTERS, draw.choice([0, 1, 3]))
    if draw.random() < 0.2:
        below += ["", "Second table", head[0], *list(map(separator.join, rows))[:30]]
    gap = [""] * draw.choice([0, 1])
    return text(above, head, body, gap, below).replace("\n", draw.choice(["\n", "\r\n"]))


def test_a_wrapped_table_gives_the_clean_answer_or_a_refusal(write, monkeypatch):
    monkeypatch.setattr(chunks, "_ROWS_PER_CHUNK", 1)
    refused = 0
    for seed in range(400):
        draw = random.Random(seed)
        monkeypatch.setattr(chunks, "CHUNK_BYTES", draw.choice([1200, 2500, 2**21]))
        monkeypatch.setattr(delimited, "_SMALL_BYTES", draw.choice([0, 2**15]))
        monkeypatch.setattr(stretches, "FEW_BYTES", draw.choice([30, 300, 2**12]))
        table = generated(np.random.default_rng(seed), draw.choice([12, 60, 300]))
        try:
            model = pf.fit(write(wrapped(table, draw), f"{seed}.txt"), FORMULA)
        except pf.InputError:
            refused += 1
            continue
        assert model.n_rows == len(table), seed
        assert digits(model.coef, pf.fit(table, FORMULA).coef) >= 12, seed
    assert refused < 400 * 0.12


SAME = {
    "a row commented out": lambda t: text(lines(t)[:50], "#east,1999,1,999", lines(t)[50:]),
    "a row commented out, first": lambda t: text(lines(t)[0], "% east,1,1,999", lines(t)[1:]),
    "a comment that names the columns": lambda t: text("# columns are g, year, x, y", lines(t)),
    "a comment that names them in another order": lambda t: text(
        lines(t)[:3], "# year,g,y,x", lines(t)[3:]
    ),
    "a long preamble": lambda t: text([f"# line {n}" for n in range(250)], lines(t)),
    "a header behind a mark": lambda t: text("# " + lines(t, sep=" ")[0], lines(t, sep=" ")[1:]),
    "a header and units behind marks": lambda t: text(
        "#g year x y", "#- yr m s", lines(t, sep=" ")[1:]
    ),
    "a mark in a cell of its own": lambda t: "#\t" + text(lines(t, sep="\t")),
    "a legend of the variables": lambda t: text("y,seconds", "x,metres", "", lines(t)),
    "a small table first": lambda t: text("lat,lon,height", "51.5,0.4,25", "", lines(t)),
    "numbered columns": lambda t: text(lines(t)[0], "(1),(2),(3),(4)", lines(t)[1:]),
    "optional last cells": lambda t: text(lines(t)[0] + ",note", lines(t)[1] + ",ok", lines(t)[2:]),
    "dashes for units": lambda t: text(lines(t)[0], "-,-,-,-", lines(t)[1:]),
    "formats": lambda t: text(lines(t)[0], "5s,4d,8s,8n", lines(t)[1:]),
    "a rule": lambda t: text(lines(t, sep=" ")[0], "---- ---- -- --", lines(t, sep=" ")[1:]),
    "two exports": lambda t: text(lines(t[:60]), "\ufeff" + text(lines(t[60:]))),
    "pages": lambda t: text("Report", lines(t[:60]), "", "Report", lines(t[60:])),
    "a footer across cells": lambda t: text(lines(t), "Source: census,2020,2021,5"),
    "a long footer": lambda t: text(lines(t), "", [f"Remark {n} on it,,," for n in range(400)]),
    "a footer with a stray quote": lambda t: text(lines(t), "", "Notes", 'a,"b', "c d"),
    "a flag after rows": lambda t: text(lines(t)[:-9], [f"{r},Provisional" for r in lines(t)[-9:]]),
    "double spacing": lambda t: text(lines(t)).replace("\n", "\r\r\n"),
    "an inch mark before quoted line breaks": lambda t: text(
        lines(t.assign(note=["5_ disk", *["pasted:\neast,1,9,999,a\neast,1,8,999,b"] * 119]))
    ).replace("_", '"'),
    "a name twice over the same cells": lambda t: text(lines(t[["x", "g", "y", "x"]])),
}


@pytest.mark.parametrize("form", SAME)
def test_the_same_model(table, write, form, parser):
    assert_same_model(pf.fit(write(SAME[form](table)), FORMULA), pf.fit(table, FORMULA), 15)


REFUSED = {
    "a header cut short": (
        lambda t: text(
            "id,g,x,y", lines(t.assign(year=range(1, 121), z=1.5)[["year", "g", "x", "y", "z"]])[1:]
        ),
        "header names 4 columns",
        {"columns": "id,g,x,y,z"},
    ),
    "a comment of as many words": (
        lambda t: text("# y against x g", lines(t, sep=" ")[1:]),
        "columns option",
        {"columns": "g,year,x,y"},
    ),
    "a comment over other columns": (
        lambda t: text(
            "#" + " " * 10 + "g  year  x  y",
            [f"{r:<7}".replace(",", " " * 5) for r in lines(t)[1:]],
        ),
        "columns option",
        {"columns": "g,year,x,y"},
    ),
    "a heading among the rows": (
        lambda t: text(lines(t)[:61], "", "Later years", lines(t)[61:]),
        'Line 63 .*skip="63-63"',
        {"skip": "63-63"},
    ),
    "the whole above its parts": (
        lambda t: text(lines(t)[0], f"England,1,{t.x.sum():.2f},{t.y.sum():.2f}", lines(t)[1:]),
        'first row.*skip="2-2"',
        {"skip": "2-2"},
    ),
    "statistics below": (
        lambda t: text(lines(t), "Min,1,2,3", "Max,7,8,9", "Std Dev,1,1,1"),
        'skip="122-124"',
        {"skip": "122-124"},
    ),
    "a subtotal": (
        lambda t: text(lines(t)[:4], f"Total,,{t.x[:3].sum()},{t.y[:3].sum()}", lines(t)[4:]),
        'totals row.*skip="5-5"',
        {"skip": "5-5"},
    ),
    "a letter after a number": (
        lambda t: text(lines(t)[:-1], lines(t)[-1] + " b"),
        '"b" is a footnote',
        {"footnotes": "b"},
    ),
    "a letter after a row": (
        lambda t: text(lines(t, sep=" ")[:-1], lines(t, sep=" ")[-1] + " k"),
        "footnotes option",
        {"footnotes": ["k"]},
    ),
    "percent signs": (
        lambda t: text(lines(t.assign(x=t.x.map("{}%".format)))),
        "--percent",
        {"percent": "number"},
    ),
    "a name twice over other cells": (
        lambda t: text(
            lines(
                t.assign(z=t.x.where(t.index < 119, 0))[["x", "g", "y", "z"]],
                header=["x", "g", "y", "x"],
            )
        ),
        "repeated",
        {"columns": "x,g,y,z"},
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_each_refusal_has_a_remedy(table, write, form, parser):
    contents, message, remedy = REFUSED[form]
    path = write(contents(table))
    with pytest.raises(pf.InputError, match=message):
        pf.fit(path, FORMULA)
    assert_same_model(pf.fit(path, FORMULA, **remedy), pf.fit(table, FORMULA), 15)


def test_a_last_row_called_total_can_be_kept(table, write, parser):
    table.loc[119, "g"] = "Total"
    with pytest.raises(pf.InputError, match="totals=False"):
        pf.fit(path := write(text(lines(table))), FORMULA)
    assert_same_model(pf.fit(path, FORMULA, totals=False), pf.fit(table, FORMULA))


@pytest.mark.parametrize(
    "between", [["", "Annual figures"], ["Annual figures,,,"], ["", "# Annual"]]
)
@pytest.mark.parametrize("order", [1, -1])
def test_two_tables_are_never_pooled(table, write, between, order, parser):
    first, second = table[:70], table[70:].iloc[:, ::order]
    path = write(text(lines(first), between, lines(second)))
    above = 71 + len(between)
    with pytest.warns(pf.PlumbfitWarning, match=f"only the first table.*skip={above} reads"):
        model = pf.fit(path, FORMULA)
    assert_same_model(model, pf.fit(first, FORMULA))
    assert_same_model(pf.fit(path, FORMULA, skip=above), pf.fit(second, FORMULA))
    with pytest.warns(pf.PlumbfitWarning, match="only the first table"):
        assert len(model.predict(path)) == 70


def test_a_header_of_years_is_not_fitted_when_it_comes_again(table, write, parser):
    wide = table.rename(columns={"x": "2012", "y": "2021"})
    path = write(text(lines(wide[:60]), lines(wide[60:])))
    assert_same_model(pf.fit(path, "`2021` ~ `2012`"), pf.fit(wide, "`2021` ~ `2012`"))


def test_rows_can_start_with_a_hash(table, write, parser):
    colours = table.replace({"east": "#ff0000", "west": "#00ff00", "north": "#0000ff"})
    path = write(text(lines(colours)[:9], "# a comment", lines(colours)[9:]))
    assert_same_model(pf.fit(path, FORMULA), pf.fit(colours, FORMULA))
    for first in "#N/A", '"#1 seed"':
        path = write(text(lines(table)[:-1], lines(table)[-1].replace(table.g[119], first)))
        assert_same_model(pf.fit(path, "y ~ x"), pf.fit(table, "y ~ x"))


@pytest.mark.parametrize("separator", [",", " "])
def test_notes_are_skipped_when_columns_are_named(table, write, separator, parser):
    rows = lines(table, sep=separator)[1:]
    path = write(
        text(
            "# Bench run 7, in full",
            "Run 7 of 9 in all",
            "",
            "Site A",
            rows[:50],
            "% pause",
            rows[50:],
        )
    )
    assert_same_model(pf.fit(path, FORMULA, columns=list(table)), pf.fit(table, FORMULA))


def test_columns_does_not_reorder_a_header(table, write):
    with pytest.raises(pf.InputError, match=r"another place.*skip=1"):
        pf.fit(write(text(lines(table))), FORMULA, columns="g,year,y,x")


def test_a_stray_quote_never_swallows_a_row(table, write, parser):
    rows = [f'"{row}'.replace(",", '",', 1) for row in lines(table)]
    rows[40] = rows[40].replace('",', ",")
    with pytest.raises(pf.InputError, match=r"Line 41 .*quote"):
        pf.fit(write(text(rows)), "y ~ x")


@pytest.mark.parametrize("skip", [-1, 1.5, "", "3,4", "0-2", "5-2", "a"])
def test_skip_takes_a_count_or_ranges(write, skip):
    with pytest.raises(pf.InputError, match="skip must"):
        pf.fit(write("x,y\n1,2\n"), "y", skip=skip)


def test_skip_reaches_past_the_first_chunk_and_is_refused_for_frames(table, write, parser):
    path = write(text(["9,9,9,9"] * 3000, lines(table), ["1,1,1,1"] * 2000))
    assert_same_model(pf.fit(path, FORMULA, skip="1-3000,3122-"), pf.fit(table, FORMULA))
    with pytest.raises(pf.InputError, match="skip option"):
        pf.fit(table, FORMULA, skip=1)


def test_the_summary_and_the_report_say_what_was_read(table, write, tmp_path):
    rows = lines(table)
    path = write(
        text("A <title>", rows[0], ",yr,m,s", rows[1] + "*", "# odd", rows[2:], "Source: us")
    )
    run = plumbfit(
        "fit", path.name, FORMULA, "--report", "r.html", "--save", "m.json", cwd=tmp_path
    )
    shown = plumbfit("show", "m.json", cwd=tmp_path).stdout
    for output in (
        run.stdout,
        shown,
        (tmp_path / "r.html").read_text("utf-8").replace("&quot;", '"'),
    ):
        for said in (
            "Formula: y ~ x + g",
            "Read: data.csv",
            "1 line above the header",
            'line 3 of data.csv: ",yr,m,s"',
            '1 comment on line 5 of data.csv: "# odd"',
            'footnote mark "*"',
            '"Source: us"',
        ):
            assert said in output
    assert run.stderr.count("arning") == 0


def test_many_files_are_counted_and_keep_their_warnings(table, write, tmp_path):
    for number in range(30):
        rows = lines(table[4 * number :][:4])
        write(
            text(rows, f"# part {number}", ["#east,1,2,3"] * (number == 29)), f"p/{number:02}.csv"
        )
    with pytest.warns(pf.PlumbfitWarning, match="29.csv"):
        model = pf.fit(str(tmp_path / "p/*"), FORMULA)
    assert_same_model(model, pf.fit(table, FORMULA))
    assert "02.csv and 27 more" in model.summary()
    assert model.update(write(text(lines(table)))).to_dict()["n_files"] == 31


def test_a_later_file_with_the_same_header_is_still_judged_by_itself(table, write):
    parts = [table[start:][:30] for start in range(0, 120, 30)]
    totals = f"Sum,,{parts[2].x.sum():.2f},{parts[2].y.sum():.2f}"
    contents = [
        text(lines(parts[0], sep=";")),
        text(lines(parts[1], sep=";", decimal=",")),
        text(lines(parts[2], sep=";"), totals.replace(",", ";")),
        text(lines(parts[3], sep=";")[0], ";yr;m;s", lines(parts[3], sep=";")[1:]),
    ]
    paths = [write(each, f"{number}.csv") for number, each in enumerate(contents)]
    assert_same_model(pf.fit(paths, FORMULA), pf.fit(table, FORMULA))


def test_blank_lines_take_no_memory(table, write):
    path = write(gzip.compress(text(lines(table)).encode() + b"\n" * 20_000_000), "a.csv.gz")
    model = pf.fit(table, FORMULA)
    tracemalloc.start()
    found = pf.fit(path, FORMULA)
    predictions = model.predict(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same_model(found, model)
    assert len(predictions) == 120
    assert peak < 60 * 2**20


def workbook(table, path, cells):
    book = openpyxl.Workbook()
    for row in [list(table), *table.itertuples(index=False)]:
        book.active.append(row)
    for cell in cells:
        book.active[cell] = "x"
    book.save(path)
    return path


@pytest.mark.parametrize("cell", ["CQ1048576", "XFD1048576", "B5000"])
def test_a_stray_cell_far_from_a_table_is_not_data(table, tmp_path, cell):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = pf.fit(workbook(table, tmp_path / "a.xlsx", [cell]), FORMULA)
    assert_same_model(model, pf.fit(table, FORMULA))
    assert cell in model.summary() or "line 5,000" in model.summary()


def test_a_sheet_of_scattered_cells_is_refused_by_its_farthest(table, tmp_path):
    cells = [f"ZZ{row}" for row in range(900, 10**6, 900)]
    with pytest.raises(pf.InputError, match="ZZ999900"):
        pf.fit(workbook(table, tmp_path / "a.xlsx", cells), FORMULA)


def zipped(contents):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("a.csv", contents)
    return stream.getvalue()


@pytest.mark.parametrize("encoding", [None, "cp1252"])
@pytest.mark.parametrize(
    "packed", [pickle.dumps, lambda t: t.to_parquet(), lambda t: zipped(pickle.dumps(t))]
)
def test_a_binary_file_is_not_told_to_try_an_encoding(table, write, packed, encoding):
    with pytest.raises(pf.InputError, match="binary file") as caught:
        pf.fit(write(packed(table), "table.dat"), FORMULA, encoding=encoding)
    assert "encoding" not in str(caught.value).partition("table.dat")[2]


@pytest.mark.parametrize("line", ["Paris, TX,1999,5,10", "Rome,<1900,<0.5,<0.1", "east,ND,ND,ND"])
@pytest.mark.parametrize("at", [1, 60, 121])
def test_a_faulty_row_is_refused_wherever_it_stands(table, write, line, at, parser):
    path = write(text(lines(table)[:at], line, lines(table)[at:]))
    for read in lambda: pf.fit(path, "y ~ x"), lambda: pf.fit(table, "y ~ x").predict(path):
        with pytest.raises(pf.InputError, match=f'skip="{at + 1}-{at + 1}"'):
            read()


@pytest.mark.parametrize("at", [0, 60])
def test_a_new_label_behind_a_hash_is_never_guessed(table, write, at, parser):
    table.loc[at, "g"] = "#2 diesel"
    with pytest.raises(pf.InputError, match="comments=False"):
        pf.fit(path := write(text(lines(table))), "y ~ x")
    assert_same_model(pf.fit(path, "y ~ x", comments=False), pf.fit(table, "y ~ x"))
    assert_same_model(pf.fit(path, "y ~ x", comments=True), pf.fit(table.drop(at), "y ~ x"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["# g x y"], ["# g y x"]),
        (["g x y"], ["region 2022 2023"]),
        (["g x y", "- m kg"], ["g x y", "- ft lb"]),
    ],
)
def test_a_second_table_is_known_by_any_new_heading(table, write, first, second, parser):
    rows = lines(table[["g", "x", "y"]], sep=" ")[1:]
    path = write(text(first, rows[:70], "", second, rows[70:]))
    with pytest.warns(pf.PlumbfitWarning, match=f"skip={len(first) + 71} reads"):
        assert_same_model(pf.fit(path, FORMULA), pf.fit(table[:70], FORMULA))


@pytest.mark.parametrize("order", [["g", "x", "y"], ["x", "g", "y"], ["x", "y", "g"]])
@pytest.mark.parametrize("marked", [[40, 41], [40, 43], [2, 3], [119, 120]])
@pytest.mark.parametrize("delimiter", [",", "\t", ";"])
def test_ditto_marks_never_swallow_rows(table, write, parser, order, marked, delimiter):
    table.loc[[line - 1 for line in marked], "g"] = "DITTO"
    saved = text(lines(table[order], sep=delimiter)).replace("DITTO", '"')
    with pytest.raises(pf.InputError, match=f"Line {marked[0] + 1} .*ditto"):
        pf.fit(write(saved), "y ~ x")


@pytest.mark.parametrize("label", ["\n", "\nnorth\n", ",\n", "\n,", ",a\nb"])
def test_a_label_can_start_or_end_with_a_separator_or_a_line_break(table, write, parser, label):
    table.loc[40, "g"] = label
    assert_same_model(pf.fit(write(table.to_csv(index=False)), "y ~ x"), pf.fit(table, "y ~ x"))


def test_files_that_state_different_units_are_not_pooled(table, write):
    def saved(part, units, name):
        header, *rows = lines(part)
        return write(text(header, units, rows), name)

    first = saved(table[:60], ",years,kg,m", "first.csv")
    clean = pf.fit(table, "y ~ x")
    for units in ",years,(kg),[m]", ",days,kg,m", ",years,-,m":
        assert_same_model(pf.fit([first, saved(table[60:], units, "alike.csv")], "y ~ x"), clean)
    unstated = write(text(lines(table[:0])), "unstated.csv")
    files = [unstated, first, saved(table[60:], ",years,lb,m", "other.csv")]
    with pytest.raises(pf.InputError, match=r'"x".*"kg".*first.csv.*"lb".*other.csv'):
        pf.fit(files, "y ~ x")
    assert_same_model(pf.fit(files, "y ~ x", skip="2-2"), clean)
