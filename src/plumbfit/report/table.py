"""The one type for results that come in rows and columns."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.output import replacing
from plumbfit.report import markup, text
from plumbfit.words import listed, printable, quoted

_MOST_SHOWN, _ENDS_SHOWN = 200, 10
_STYLES = {"t": ".2f", "f": ".5g", "stderr": ".4g", "df": ".0f", "df_resid": ",.0f"}
_PROSE = "advice"  # a column that is too wide for a line of text
_DOCUMENTS = {
    ".md": "to_markdown",
    ".tex": "to_latex",
    ".html": "_page",
    ".htm": "_page",
    ".txt": "_text",
}


class Table:
    """Named columns of equal length. `table["estimate"]` is an array, and `len` counts rows."""

    def __init__(
        self, columns: Mapping[str, Sequence[Any] | Array], notes: Iterable[str] = (), rule: int = 0
    ) -> None:
        """`rule` is the first row of a footer, if there is one."""
        arrays = {name: np.asarray(values) for name, values in columns.items()}
        self._columns = {
            name: np.array(columns[name], object) if array.dtype.kind == "U" else array
            for name, array in arrays.items()
        }
        if len({array.shape for array in arrays.values()}) != 1:
            raise InputError("A table needs at least one column, and all of one length.")
        self.notes = tuple(notes)
        self._rule = rule

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def __getitem__(self, name: str) -> Array:
        if name not in self._columns:
            raise KeyError(
                f"There is no column {quoted(name)}. They are {listed(self._columns, 20)}."
            )
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def to_dict(self) -> dict[str, list[Any]]:
        """Each column as plain values, with None for NaN and infinity."""
        return {
            name: [None if isinstance(v, float) and not np.isfinite(v) else v for v in own.tolist()]
            for name, own in self._columns.items()
        }

    def _arrow(self) -> Any:
        from plumbfit.report.writers import arrow_table

        return arrow_table(self._columns)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._arrow().__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self._columns)

    def to_polars(self) -> Any:
        import polars as pl

        return pl.from_arrow(self._arrow())

    def _cells(self, briefly: bool) -> markup.Cells:
        is_cut = briefly and len(self) > _MOST_SHOWN and not self._rule
        shown = np.r_[:_ENDS_SHOWN, -_ENDS_SHOWN:0] if is_cut else slice(None)
        columns = [_formatted(name, own[shown]) for name, own in self._columns.items()]
        rows = list(map(list, zip(*columns, strict=True)))
        notes = tuple(map(printable, self.notes))
        if is_cut:
            rows.insert(_ENDS_SHOWN, ["..."] * len(columns))
            notes = f"There are {len(self):,} rows.", *notes
        of_text = [at for at, own in enumerate(self._columns.values()) if own.dtype.kind == "O"]
        on_left = [0] if self._rule else of_text  # a footer shares its columns with figures
        return markup.Cells(list(map(printable, self._columns)), rows, on_left, self._rule, notes)

    def _text(self, briefly: bool = False) -> str:
        headings, rows, on_left, rule, notes = self._cells(briefly)
        if headings[-1] == _PROSE and not rule:
            rows = [
                [*(cell if not number else "" for cell in row[:-1]), line]
                for row in rows
                for number, line in enumerate(
                    textwrap.wrap(row[-1], 58, break_on_hyphens=False) or [""]
                )
            ]
        table = text.text_table(headings, rows, on_left, rule)
        return "\n\n".join(filter(None, [table, text.wrapped_notes(notes)])) + "\n" * (not briefly)

    def __repr__(self) -> str:
        return self._text(briefly=True)

    def _repr_html_(self) -> str:
        return f"{markup.HTML_OPENING}\n{markup.html_table(self._cells(briefly=True))}</div>"

    def to_html(self) -> str:
        return markup.html_table(self._cells(briefly=False))

    def _page(self) -> str:
        return markup.html_page("Table", "", self.to_html())

    def to_markdown(self) -> str:
        return markup.markdown(self._cells(briefly=False))

    def to_latex(self) -> str:
        return markup.latex(self._cells(briefly=False))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .csv, .tsv or .parquet with every digit, or .md, .tex, .html or .txt as printed."""
        from plumbfit.report.writers import table_writer

        extension = check_table_format(os.fspath(path))
        with replacing(path) as stream:
            if extension in _DOCUMENTS:
                stream.write(getattr(self, _DOCUMENTS[extension])().encode())
            else:
                table_writer(os.fspath(path))(iter([self._arrow()]), stream)


def apart_from(own: Container[str], name: str) -> str:
    """A user's name goes in backticks, where a table has a column of its own that is called so."""
    return apart_from(own, f"`{name}`") if name in own else name


def is_document(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in _DOCUMENTS


def check_table_format(path: str) -> str:
    """Gives its extension."""
    if not is_document(path) and not path.lower().endswith(
        (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")
    ):
        raise InputError(
            f"Cannot tell the format of {quoted(path)}. End its name in .csv, .tsv, .parquet, .md, "
            ".tex, .html or .txt."
        )
    return os.path.splitext(path)[1].lower()


def _formatted(name: str, values: Array) -> list[str]:
    if values.dtype.kind != "f":
        return [printable(str(value)) for value in values.tolist()]
    if name == "p":
        return list(map(text.p_value, values.tolist()))
    return [text.number(value, _STYLES.get(name, ".6g")) for value in values.tolist()]
