import ast
from pathlib import Path

import plumbfit

PACKAGE = Path(plumbfit.__file__).parent
LAYERS = [
    "errors",
    "words",
    "limits",
    "output",
    "moments",
    "sources",
    "design",
    "solvers",
    "pipeline",
    "model",
    "plots",
    "fitting",
    "textbook",
    "sklearn",
    "cli",
]
NEVER = {("solvers", "sources"), ("solvers", "design")}  # a solver knows nothing of files or frames
UPWARDS = {("model", "plots")}  # Model.plot, on first use


def test_imports_point_one_way():
    found = set()
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("plumbfit.")
                and layer in LAYERS
            ):
                found.add((layer, node.module.split(".")[1]))
    assert {
        (user, used) for user, used in found if LAYERS.index(used) > LAYERS.index(user)
    } == UPWARDS
    assert not found & NEVER


def test_every_public_name_exists():
    assert all(getattr(plumbfit, name).__doc__ for name in plumbfit.__all__)
