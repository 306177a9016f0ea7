"""Every example in the README and the manual runs, and the reference is complete."""

import doctest
import inspect
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from truth import python

import plumbfit as pf
from plumbfit.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def pages_with(marker):
    return [pytest.param(page, id=page.name) for page in PAGES if marker in page.read_text("utf-8")]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", pages_with("```pycon"))
def test_python_examples(page):
    failed, tried = doctest.testfile(
        str(page), False, optionflags=doctest.ELLIPSIS, encoding="utf-8"
    )
    assert tried
    assert not failed


@pytest.mark.parametrize("page", pages_with("```console"))
def test_command_line_examples(page, request):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = str(spare.getsockname()[1])
    for line in re.findall(r"^\$ (.*)", page.read_text("utf-8"), re.M):
        command = ["-m", *shlex.split(line.replace("8786", port).removesuffix("&"))]
        if line.endswith("&"):
            server = subprocess.Popen([sys.executable, *command], stderr=subprocess.DEVNULL)
            request.addfinalizer(server.wait)
            request.addfinalizer(server.terminate)
        else:
            run = python(*command)
            assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", pages_with("]("))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
        assert target.startswith("https://") or (page.parent / target).exists()


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    names = [
        *pf.__all__,
        *inspect.signature(pf.fit).parameters,
        *(n for n in dir(pf.Model) if n[0] != "_"),
        *(n for n in vars(pf.Models) if n[0] != "_" and n not in dir(dict)),
    ]
    for command in app.registered_commands:
        options = list(inspect.signature(command.callback).parameters)
        names += [
            name.removeprefix("as_").replace("_", "-") for name in options if name != "arguments"
        ]
    assert [name for name in names if not re.search(rf"\b{name}\b", reference)] == []
