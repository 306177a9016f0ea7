"""Other processes, signals, permissions and quotas."""

import math
import os
import signal
import subprocess
import sys

import pytest
from truth import plumbfit, python

import plumbfit as pf
from plumbfit.native import threads
from plumbfit.native.quota import cpu_quota

COMMAND = [sys.executable, "-m", "plumbfit"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture(autouse=True)
def folder(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses.to_csv("h.csv", index=False)
    pf.fit(houses, "price ~ area").save("m.json")
    return tmp_path


def start_update(pipe, *flags):
    """(an update that has loaded its model and waits for rows, the stream to send them on)."""
    os.mkfifo(pipe)
    run = subprocess.Popen([*COMMAND, "fit", pipe, "--update", "m.json", *flags], **PIPES)
    return run, open(pipe, "w", encoding="utf-8")


@pytest.mark.parametrize("flags", [[], ["--save", "./m.json"]])
def test_updates_at_once_queue_and_lose_no_rows(houses, folder, flags):
    first, rows = start_update("pipe", *flags)
    others = [
        subprocess.Popen([*COMMAND, "fit", "h.csv", "--update", "m.json", *flags], **PIPES)
        for _ in range(2)
    ]
    assert all(b"waiting for another update" in run.stderr.readline() for run in others)
    with rows:
        rows.write(houses.to_csv(index=False))
    for run in first, *others:
        run.communicate()
        assert run.returncode == 0
    assert pf.load("m.json").n_rows == 4 * len(houses)
    assert sorted(path.name for path in folder.iterdir()) == ["h.csv", "m.json", "pipe"]


def test_an_update_does_not_overwrite_a_model_saved_meanwhile(houses):
    run, rows = start_update("pipe")
    pf.fit(houses[:9], "price ~ area").save("m.json")
    with rows:
        rows.write(houses.to_csv(index=False))
    assert b"changed while this command ran" in run.communicate()[1]
    assert (run.returncode, pf.load("m.json").n_rows) == (1, 9)


def test_a_hangup_that_nohup_ignores_stays_ignored(houses):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    run, rows = start_update("pipe")
    signal.signal(signal.SIGHUP, before)
    run.send_signal(signal.SIGHUP)
    with rows:
        rows.write(houses.to_csv(index=False))
    run.communicate()
    assert (run.returncode, pf.load("m.json").n_rows) == (0, 480)


@pytest.mark.parametrize(
    "arguments",
    [
        "fit h.csv price --save m.json",
        "fit h.csv --update m.json",
        "fit h.csv price --report m.json",
        "predict other.json h.csv --output m.json",
    ],
)
def test_a_read_only_output_is_left_alone(folder, arguments):
    target = folder / "m.json"
    before = target.read_bytes()
    (folder / "other.json").write_bytes(before)
    target.chmod(0o444)
    run = plumbfit(*arguments.split())
    assert (run.returncode, run.stdout) == (1, "")
    assert "read-only" in run.stderr
    with pytest.raises(OSError, match="read-only"):
        pf.fit([1, 2, 3], [1, 2, 4]).save(target)
    assert target.read_bytes() == before


def swap(path, in_place):
    """Other contents, of the same size and time."""
    before, contents = os.stat(path), path.read_bytes().replace(b"7", b"8")
    other = path if in_place else path.with_name("other")
    other.write_bytes(contents)
    os.utime(other, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.replace(path)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_file_swapped_between_passes_is_noticed(folder, monkeypatch, in_place):
    os.utime("h.csv", (0, 0))
    solve = pf.SGD.solve
    monkeypatch.setattr(pf.SGD, "solve", lambda *a: swap(folder / "h.csv", in_place) or solve(*a))
    with pytest.raises(pf.InputError, match="changed while"):
        pf.fit("h.csv", "price ~ area", method="sgd")


def test_a_file_swapped_before_its_pictures_are_drawn_is_noticed(folder):
    code = """
import os, shutil
from plumbfit.cli import main
from plumbfit.engine import training
train = training.train
def train_and_swap(job):
    fit = train(job)
    os.replace(shutil.copy2("h.csv", "other"), "h.csv")
    return fit
training.train = train_and_swap
main()
"""
    run = python("-c", code, "fit", "h.csv", "price ~ area", "--plot", "p.svg")
    assert "changed while" in run.stderr
    assert not (folder / "p.svg").exists()


def test_wildcards_in_a_formula_are_left_alone_on_windows():
    code = """
import typer.core, types
from plumbfit.cli import main
typer.core.os = types.SimpleNamespace(**vars(typer.core.os) | {"name": "nt"})
main()
"""
    open("price~area+w+rooms", "w").close()
    run = python("-c", code, "fit", "h.csv", "price~area*rooms")
    assert "area:rooms" in run.stdout, run.stderr


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "300000 100000"}, 0.5),
        ("0::/a", {"b/cpu.max": "50000 100000"}, math.inf),
        (
            "3:memory:/\n2:cpu,cpuacct:/docker/1f",
            {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            2,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_a_cpu_quota_limits_the_threads(folder, write, monkeypatch, membership, files, expected):
    write(membership + "\n", "proc/self/cgroup")
    for name, contents in files.items():
        write(contents, f"sys/fs/cgroup/{name}")
    assert cpu_quota(folder) == expected
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: cpu_quota(folder))
    assert threads.thread_count() == math.ceil(min(expected, 64))


def test_omp_num_threads_lowers_the_threads_and_never_raises_them(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    available = threads.thread_count()
    for value, expected in ("1", 1), ("999", available), ("many", available):
        monkeypatch.setenv("OMP_NUM_THREADS", value)
        assert threads.thread_count() == expected
