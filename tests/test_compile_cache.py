"""Compiled code is never stale, and its cache never stops a fit."""

import shutil
import zipfile
from pathlib import Path

import pytest
from truth import python

ROOT = Path(__file__).parent.parent
# One small kernel, whose helper lies in another file.
SUM = "from plumbfit.native.extended import Extended; print((Extended.of(1.0) + 2.0).high)"


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def run_sum(cache, before=""):
    """(the result, whether it had to be compiled)."""
    run = python("-c", before + SUM, env={"NUMBA_CACHE_DIR": str(cache)})
    assert run.returncode == 0, run.stderr
    return float(run.stdout), "compiling" in run.stderr


def flip_bits(data):
    middle = len(data) // 2
    return (
        data[:middle] + bytes(byte ^ 1 for byte in data[middle : middle + 9]) + data[middle + 9 :]
    )


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], flip_bits])
@pytest.mark.parametrize("suffix", [".nbi", ".nbc"])
def test_a_damaged_cache_is_rebuilt(cache, suffix, damage):
    run_sum(cache)
    [file] = cache.rglob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert run_sum(cache) == (3, True)
    assert run_sum(cache) == (3, False)


def test_a_cache_on_a_full_disk_is_bypassed(cache):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); "
    assert run_sum(cache, full) == (3, True)
    assert run_sum(cache) == (3, True)


def test_an_upgrade_of_a_helper_alone_runs_the_new_code(tmp_path):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "src", project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, project)

    def install():
        build = python("-m", "hatchling", "build", "--target", "wheel", cwd=project)
        assert build.returncode == 0, build.stderr
        with zipfile.ZipFile(next((project / "dist").glob("*.whl"))) as wheel:
            wheel.extractall(site)  # as pip does, this leaves the compiled code in place

    def result():
        return python("-c", SUM, env={"PYTHONPATH": str(site)}, cwd=tmp_path).stdout

    install()
    assert result() == "3.0\n"
    [compiled] = site.rglob("*.nbc")
    stale = compiled.read_bytes()
    helper = project / "src/plumbfit/native/pairs.py"
    edited = helper.read_text("utf-8").replace(
        "two_sum(builder, a[0], b", "two_sum(builder, a[0], -b"
    )
    helper.write_text(edited.replace("-b[0]", "builder.fneg(b[0])"), "utf-8")
    kernel = site / "plumbfit/native/extended.py"
    shutil.copy2(kernel, tmp_path / "kernel")
    install()
    shutil.copystat(tmp_path / "kernel", kernel)  # some installers keep an unchanged file's time
    assert result() == "-1.0\n"
    compiled.write_bytes(stale)  # as if the new index had been written, but not its entry
    assert result() == "-1.0\n"
