"""The command line. Commands import the library only when they run, so that --help is quick."""

import gc
import io
import os
import signal
import sys
import threading
import warnings
from typing import Any, NoReturn, cast

import typer

from plumbfit import __version__
from plumbfit.cli import compare, demo, diagnose, fit, merge, predict, show
from plumbfit.cli.command import ReaderLeftError, StrictCommand
from plumbfit.errors import PlumbfitError
from plumbfit.native.threads import ALGEBRA_THREAD
from plumbfit.words import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_OF_ROWS = predict.predict, diagnose.diagnose, diagnose.check, diagnose.score
for command in demo.demo, fit.fit, show.show, merge.merge, compare.compare, *_OF_ROWS:
    app.command(cls=StrictCommand)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"plumbfit {__version__}")
        raise typer.Exit


@app.callback()
def _plumbfit(
    version: bool = typer.Option(
        False, "--version", is_eager=True, callback=_print_version, help="Show the version."
    ),
) -> None:
    """Fit y = Xw + b by least squares, with every digit that the data allows."""


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"warning: {printable(str(message))}", file=sys.stderr)


def _fail(message: object) -> NoReturn:
    print(f"error: {printable(str(message))}", file=sys.stderr)
    sys.exit(1)


def _abandon_output() -> None:
    """Or Python would try to flush it again on the way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit_on_signals() -> None:
    """So that scratch files are removed. A signal that nohup ignores stays ignored."""
    for name in "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    _exit_on_signals()
    gc.set_threshold(1_000_000)  # importing Numba makes many objects, and no garbage
    try:
        try:
            # On Windows, Click would expand the * of a formula into file names.
            app(prog_name="plumbfit", windows_expand_args=False)
        finally:
            gc.freeze()
            sys.stdout.flush()
    except SystemExit as stop:  # as after a signal, with the scratch files gone
        if any(thread.name == ALGEBRA_THREAD for thread in threading.enumerate()):
            os._exit(cast(int, stop.code or 0))
        raise
    except PlumbfitError as error:
        _fail(error)
    except MemoryError:
        _fail("Out of memory. Use fewer terms, or a machine with more memory.")
    except (BrokenPipeError, ReaderLeftError):
        _abandon_output()
        sys.exit(141)
    except OSError as error:
        _abandon_output()
        _fail(f"{error.strerror or error}.")
