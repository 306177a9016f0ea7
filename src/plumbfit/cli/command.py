"""Where a command departs from Click's defaults."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from plumbfit.errors import InputError


class ReaderLeftError(Exception):
    """Standard output was closed, as by `head`."""


class StrictCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Click would keep the last of several values, and we would take an empty one for none."""
        values, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if not isinstance(option, TyperOption) or option.multiple:
                continue
            flag = " or ".join([option.opts[0], *option.secondary_opts])
            has_choices = option.secondary_opts or not option.is_flag
            if count > 1 and has_choices:
                raise InputError(f"{flag} is given {count} times, but takes one value. Keep one.")
            if values.get(option.name) == "":
                raise InputError(f"{flag} is empty. Give it a value, or leave it out.")
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # Click would exit with 1, as for bad input
            raise ReaderLeftError from None
