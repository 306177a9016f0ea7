"""Untidy files, beside the same rows in a clean one. A ratio of 0.5 is twice the clean time."""

import gzip
import tempfile
from pathlib import Path

import openpyxl
import polars as pl

import plumbfit as pf
from benchmarks.harness import compare, heading

ROWS = 1_500_000
FORMULA = "y ~ day + price"


def _table(rng, rows):
    day = rng.integers(15_000, 19_000, rows)
    cents = rng.integers(100_000, 10**7, rows)
    return pl.DataFrame(
        {
            "day": pl.Series(day).cast(pl.Date),
            "price": cents / 100,
            "firm": rng.choice(["Shell", "BP", "Eni", "Repsol"], rows),
            "y": (0.01 * day + cents / 10**6 + rng.normal(size=rows)).round(4),
        }
    )


def _dates(table, style):
    return table.with_columns(pl.col("day").dt.strftime(style))


def _prices(table, style, marks=",."):
    swap = str.maketrans(",.", marks)
    return table.with_columns(
        price=pl.Series([style.format(p).translate(swap) for p in table["price"]])
    )


def _in_ten_cells(table, text):
    tenth = pl.int_range(pl.len()) % (ROWS // 10) == ROWS // 20
    return table.with_columns(firm=pl.when(tenth).then(pl.lit(text)).otherwise("firm"))


def _beside_clean(job, path, clean, most, formula=FORMULA):
    def coefficients(file):
        return lambda: pf.fit(file, formula).coef

    peer = {"the clean file": coefficients(clean)}
    compare(job, coefficients(path), peer, coefficients(clean)(), most and 1 / most, 12)


def _spellings(rng, folder):
    table = _table(rng, ROWS)
    table.write_csv(clean := folder / "clean.csv")
    seconds = pl.Series(rng.integers(0, 86_400, ROWS) * 10**6).cast(pl.Duration("us"))
    timed = table.with_columns(pl.col("day").cast(pl.Datetime) + seconds)
    _dates(timed, "%Y-%m-%d %H:%M:%S").write_csv(clean_times := folder / "times.csv")
    broken = pl.col("firm") + "\nplc"
    cases = {
        '`31/12/2020` and `"$12,345.67"`': (
            _prices(_dates(table, "%d/%m/%Y"), "${:,.2f}"),
            clean,
            3,
        ),
        "`December 31, 2020` and `12345.67*`": (
            _prices(_dates(table, "%B %d, %Y"), "{}*"),
            clean,
            3,
        ),
        "`31.12.2020` and `12.345,67 €`": (
            _prices(_dates(table, "%d.%m.%Y"), "{:,.2f} €", ".,"),
            clean,
            3,
        ),
        "`12/31/2020 2:05:33 PM`": (_dates(timed, "%m/%d/%Y %-I:%M:%S %p"), clean_times, 3),
        "`20201231T140533`": (_dates(timed, "%Y%m%dT%H%M%S"), clean_times, 3),
        "Ten cells of `TotalEnergies`": (_in_ten_cells(table, "TotalEnergies"), clean, 1.2),
        "Ten quoted line breaks": (_in_ten_cells(table, "Shell\nplc"), clean, 2),
        "A quoted line break in every row": (table.with_columns(broken), clean, 2),
    }
    path = folder / "untidy.csv"
    for job, (untidy, reference, most) in cases.items():
        untidy.write_csv(path)
        _beside_clean(job, path, reference, most)
    lines = clean.read_bytes().splitlines(keepends=True)
    lines[ROWS // 20 :: ROWS // 10] = [
        b"# a note\n" + line for line in lines[ROWS // 20 :: ROWS // 10]
    ]
    path.write_bytes(b"A title\n\n" + b"".join(lines) + b"\nSource: generated\n")
    _beside_clean("A title, ten comments and a footer", path, clean, None)


def _odd_shapes(rng, folder):
    table = _table(rng, 200_000)
    truth = pf.fit(table, FORMULA).coef
    for number, part in enumerate(table.iter_slices(100)):
        part.write_csv(folder / f"part{number}.csv")
    parts = str(folder / "part*.csv")
    compare(
        "2,000 files of 100 rows (target: 3 s)", lambda: pf.fit(parts, FORMULA).coef, truth=truth
    )

    table = table.head(100)
    truth = pf.fit(table, FORMULA).coef
    padded = folder / "padded.csv.gz"
    padded.write_bytes(gzip.compress(table.write_csv().encode() + b"\n" * 20_000_000))
    compare("20M trailing blank lines", lambda: pf.fit(padded, FORMULA).coef, truth=truth)

    book = openpyxl.Workbook()
    for row in [table.columns, *table.rows()]:
        book.active.append(row)
    book.active["CQ1048576"] = "x"
    book.save(stray := folder / "stray.xlsx")
    job = "A workbook with a stray cell at CQ1048576 (target: 2 s, 500 MiB)"
    compare(job, lambda: pf.fit(stray, FORMULA).coef, truth=truth)


def untidy(rng):
    heading("Untidy files of 1.5M rows")
    with tempfile.TemporaryDirectory() as folder:
        _spellings(rng, Path(folder))
        _odd_shapes(rng, Path(folder))
