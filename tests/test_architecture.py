"""import-linter holds the layers; see pyproject.toml."""

import ast
import re
from pathlib import Path

import plumbfit

PACKAGE = Path(plumbfit.__file__).parent
MODULES = {path.relative_to(PACKAGE): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def folders_that_match(pattern):
    return {path.parts[0] for path, text in MODULES.items() if re.search(pattern, text)}


def test_scaling_stays_inside_the_moments():
    assert folders_that_match(r"ldexp|frexp|EXPONENT|\.(column|weight|parameter)_exponent") == {
        "native",
        "moments",
    }
    assert folders_that_match(r"(scatter|operator)\.units") == {"moments", "solvers", "inference"}


def test_no_module_imports_a_private_name_of_another():
    for path, text in MODULES.items():
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("plumbfit"):
                assert not any(re.match("_[^_]", name.name) for name in node.names), path


def test_every_public_name_exists():
    assert all(getattr(plumbfit, name).__doc__ for name in plumbfit.__all__)
