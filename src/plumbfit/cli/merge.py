"""plumbfit merge"""

from typing import Annotated

from typer import Argument

from plumbfit.cli import common, questions


def merge(
    models: Annotated[
        list[str], Argument(metavar="MODEL...", help="Model files or patterns, from fit --save.")
    ],
    save: Annotated[str | None, common.text_option("MODEL", "Write the merged model.")] = None,
    output: questions.Output = None,
    as_json: common.AsJson = False,
) -> None:
    """Merge models that were fitted on different rows into the model of them all."""
    from plumbfit.model.loading import merged
    from plumbfit.sources.files import find_files

    common.check_outputs([save, output], models)
    common.check_table_output(output)
    whole = merged(list(map(common.read_saved, find_files(models))))
    questions.deliver(questions.answers_of(whole), output, None, save, as_json)
