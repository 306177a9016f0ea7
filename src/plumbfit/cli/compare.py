"""plumbfit compare"""

import os
from typing import Annotated

from typer import Argument, Option

from plumbfit.cli import common
from plumbfit.cli.flags import comma_separated
from plumbfit.errors import InputError


def compare(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Model files, from fit --save.")
    ],
    output: Annotated[
        str | None,
        Option("--output", "-o", metavar="FILE", help="Write .tex, .md, .html, .csv or .parquet."),
    ] = None,
    names: Annotated[
        list[str] | None, Option(metavar="A,B,C", help="Headings, in place of the files' names.")
    ] = None,
    stars: Annotated[bool, Option("--stars", help="Mark p below 0.1, 0.05 and 0.01.")] = False,
    digits: Annotated[
        int | None, common.text_option("N", "Significant digits; 4 by default.")
    ] = None,
    anova: Annotated[bool, Option("--anova", help="Compare nested models by F instead.")] = False,
) -> None:
    """Put saved models side by side, as in a paper."""
    from plumbfit.model import several
    from plumbfit.model.model import Model

    if anova and (stars or names or digits is not None):
        raise InputError(
            "--anova has a table of its own, so leave out --stars, --names and --digits."
        )
    stems = [os.path.splitext(os.path.basename(path))[0] for path in models]
    headings = comma_separated(names) or (stems if len(set(stems)) == len(stems) else models)
    if not len(set(headings)) == len(headings) == len(models):
        raise InputError(f"Give --names {len(models)} different headings, one for each model.")
    loaded = [Model(common.read_model(path)) for path in models]
    common.check_outputs([output], list(dict.fromkeys(models)))
    common.check_table_output(output)
    if anova:
        table = several.anova(*loaded)
    else:
        named = dict(zip(headings, loaded, strict=True))
        table = several.compare(named, stars=stars, digits=4 if digits is None else digits)
    if output:
        table.save(output)
    else:
        print(table)
