"""plumbfit show"""

from plumbfit.cli.common import AsJson, ModelPath, print_fit, read_model


def show(model: ModelPath, as_json: AsJson = False) -> None:
    """Print a saved model's table."""
    print_fit(read_model(model), as_json)
