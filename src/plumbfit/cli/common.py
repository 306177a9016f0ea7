"""What the commands share: flags, and guarding the files that they write."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from plumbfit.cli.flags import comma_separated
from plumbfit.cli.progress import progress_bar
from plumbfit.errors import InputError, OutputError
from plumbfit.words import quoted

if TYPE_CHECKING:
    from plumbfit.engine.fit import Fit
    from plumbfit.store.file import Saved

ModelPath = Annotated[
    str, Argument(metavar="MODEL", help="A model file, from fit --save; or - for standard input.")
]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]
Plot = Annotated[str | None, Option(metavar="FILE", help="Draw to a .png, .svg or .pdf file.")]
Data = Annotated[
    list[str], Argument(metavar="DATA...", help="Files, folders, patterns or - for standard input.")
]
RowsOutput = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="Write CSV or, for a .parquet name, Parquet."),
]
Keep = Annotated[
    list[str] | None, Option(metavar="A,B,C", help="Input columns to copy beside the results.")
]
Unseen = Annotated[
    str, Option(metavar="error|nan", help="What to do with a row that the model cannot predict.")
]

QueryText = Annotated[
    str | None,
    Option(
        metavar="SQL",
        help="Read what this selects from DATA: an SQLite file or a postgresql:// address.",
    ),
]


def text_option(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


def read_saved(path: str) -> Saved:
    from plumbfit.store.file import read, read_stream

    return read_stream(sys.stdin.buffer, "standard input") if path == "-" else read(path)


def rows_in(data: list[str], query: str | None) -> Any:
    if query is None:
        return data
    from plumbfit.sources.databases.query import Query

    if len(data) != 1:
        raise InputError(
            "--query goes with one database: an SQLite file or a postgresql:// address."
        )
    return Query(data[0], query)


def read_model(path: str) -> Fit:
    from plumbfit.engine.fit import Fit

    saved = read_saved(path)
    if not isinstance(saved, Fit):
        raise InputError(
            f"{quoted(path)} holds {len(saved):,} models, and this takes one. To take one out: "
            "plumbfit show MODEL --key KEY --save one.json"
        )
    return saved


def refuse_flags(flags: Mapping[str, Any], reason: str) -> None:
    """Any of them that was given."""
    for flag in (flag for flag, value in flags.items() if value):
        raise InputError(f"{flag} {reason}")


def save_model(fit: Saved, path: str, with_effects: bool = True) -> None:
    from plumbfit.store.file import dumps, save

    if path == "-":
        sys.stdout.buffer.write(dumps(fit, with_effects))
    else:
        save(fit, path, with_effects)


def beside_model(save: str | None, as_json: bool) -> AbstractContextManager[Any]:
    """If the model goes to standard output, what is printed goes to standard error."""
    if save == "-" and as_json:
        raise InputError("--save - and --json both write to standard output. Keep one.")
    return redirect_stdout(sys.stderr) if save == "-" else nullcontext()


def check_table_output(path: str | None) -> None:
    if path:
        from plumbfit.report.table import check_table_format

        check_table_format(path)


def kept_columns(keep: list[str] | None, own: Sequence[str]) -> list[str]:
    kept = list(dict.fromkeys(comma_separated(keep)))
    for name in set(kept) & set(own):
        raise InputError(
            f"--keep cannot copy {quoted(name)}, since the output has its own column of that name."
        )
    return kept


def rows_writer(output: str | None, inputs: Sequence[str]) -> Callable[[Iterator[Any]], None]:
    """Check the output now. The result writes Arrow's tables there, or to standard output."""
    from plumbfit.output import replacing
    from plumbfit.report.writers import table_writer

    path = None if output == "-" else output
    check_outputs([path], inputs)
    writer = table_writer(path)

    def write(tables: Iterator[Any]) -> None:
        target = replacing(path) if path else nullcontext(sys.stdout.buffer)
        with progress_bar(bool(path) or not sys.stdout.isatty()), target as stream:
            writer(tables, stream)

    return write


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Before any work: each output must have a folder to go in, and be no input or other output."""
    from plumbfit.output import check_writable
    from plumbfit.sources.files import find_files, is_address

    files = find_files([own for own in inputs if not is_address(own)])
    taken = [0 if path == "-" else path for path in files]
    seen = set()
    for output in (own for own in outputs if own and own != "-"):
        path = os.path.realpath(os.path.expanduser(output))
        if os.path.isfile(path) and any(
            os.path.samestat(os.stat(path), os.stat(other)) for other in taken
        ):
            raise InputError(
                f"{quoted(output)} is also an input, so it was not overwritten. Choose another "
                "name."
            )
        _check_is_outside(output, path, inputs)
        if path in seen:
            raise InputError(f"{quoted(output)} is named for two outputs. Give each its own name.")
        if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path)):
            cause = "it is a folder" if os.path.isdir(path) else "its folder does not exist"
            raise OutputError(f"Cannot write {quoted(output)}: {cause}.")
        check_writable(output)
        seen.add(path)


def _check_is_outside(output: str, path: str, inputs: Sequence[str]) -> None:
    """Or else the next read of that folder would take it for more rows."""
    from plumbfit.sources.file_sets import is_named_as_table
    from plumbfit.sources.folders import is_hidden

    for folder in inputs if is_named_as_table(path) else ():
        start = os.path.join(os.path.realpath(os.path.expanduser(folder)), "")
        if path.startswith(start) and not any(map(is_hidden, path[len(start) :].split(os.sep))):
            raise InputError(
                f"{quoted(output)} would become part of the input {quoted(folder)}. Write it "
                "elsewhere, or start its name with _."
            )


def write_file(path: str, contents: bytes) -> None:
    from plumbfit.output import replacing

    with replacing(path) as stream:
        stream.write(contents)
