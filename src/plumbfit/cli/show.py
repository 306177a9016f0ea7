"""plumbfit show"""

from plumbfit.cli.common import AsJson, ModelPath, print_model


def show(model: ModelPath, as_json: AsJson = False) -> None:
    """Print a saved model's table."""
    from plumbfit.model.model import load

    print_model(load(model), as_json)
