import io
import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from truth import digits, parameters, plumbfit, python

import plumbfit as pf

FORMULA = "price ~ area + district"


@pytest.fixture
def folder(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses.to_csv("h.csv", index=False)
    pf.fit(houses, FORMULA).save("m.json")
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_demo_compares_the_methods(folder):
    run = plumbfit("demo", "--plot", "demo.pdf")
    assert all(text in run.stdout for text in ("3.9685", "4.0218", "total least squares"))
    assert (folder / "demo.pdf").read_bytes().startswith(b"%PDF")


def test_help_loads_no_heavy_library():
    imports = python("-X", "importtime", "-m", "plumbfit", "--help")
    assert "predict" in imports.stdout
    assert not any(name in imports.stderr for name in ("numpy", "numba", "pyarrow"))


def test_fit_show_and_standard_input_print_the_same_table(folder, houses):
    piped = plumbfit("fit", "-", FORMULA, "--save", "new.json", input=houses.to_csv(index=False))
    expected = f"{pf.fit('h.csv', FORMULA)}\n".replace("h.csv", "standard input")
    assert piped.stdout == plumbfit("show", "new.json").stdout == expected


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--no-intercept --weights w --cov HC2",
            {"intercept": False, "weights": "w", "cov": "HC2"},
        ),
        ("--frequencies rooms --cluster garden", {"frequencies": "rooms", "cluster": "garden"}),
        (
            "--penalty elastic-net --alpha 2 --l1-ratio 0.2 --positive",
            {"penalty": pf.ElasticNet(2, 0.2), "positive": True},
        ),
        (
            "--method sgd --learning-rate 1e-8 --steps 9 --batch-size 4 --seed 3",
            {"method": pf.SGD(learning_rate=1e-8, steps=9, batch_size=4, seed=3)},
        ),
        ("--method tls --x-sd 2 --y-sd 30", {"method": pf.TotalLeastSquares(2, 30)}),
    ],
)
def test_flags_match_keywords_and_json_is_strict(folder, flags, options):
    run = plumbfit("fit", "h.csv", FORMULA, "--json", *flags.split())
    assert (
        json.loads(run.stdout, parse_constant=pytest.fail)
        == pf.fit("h.csv", FORMULA, **options).to_dict()
    )


def test_predict_writes_csv_or_parquet(folder, houses):
    houses.loc[4, "area"] = np.nan
    houses.to_csv("new.csv", index=False)
    model = pf.load("m.json")
    printed = pd.read_csv(io.StringIO(plumbfit("predict", "m.json", "new.csv").stdout))
    np.testing.assert_allclose(printed.prediction, model.predict(houses), rtol=1e-15)
    for name, read in ("p.parquet", pd.read_parquet), ("p.csv.gz", pd.read_csv):
        plumbfit(
            "predict",
            "m.json",
            "new.csv",
            "--output",
            name,
            "--interval",
            0.9,
            "--keep",
            "district,sold",
        )
        written = read(name)
        assert list(written) == ["district", "sold", "prediction", "lower", "upper"]
        assert list(written.district) == list(houses.district)
        np.testing.assert_allclose(
            written[["lower", "upper"]].T, model.interval(houses, 0.9), rtol=1e-15
        )


def test_update_adds_rows_in_place(folder, houses):
    assert plumbfit("fit", "h.csv", "--update", "m.json").returncode == 0
    assert (
        plumbfit("fit", "h.csv", FORMULA, "--update", "m.json", "--save", "other.json").returncode
        == 0
    )
    assert (pf.load("m.json").n_rows, pf.load("other.json").n_rows) == (480, 720)
    assert digits(pf.load("m.json").stderr, pf.fit([houses, houses], FORMULA).stderr) >= 14


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit h.csv", "name the target"),
        ("fit h.csv prize --save m.json", 'Did you mean "price"'),
        ("fit h.csv price --save ./h.csv", "also an input"),
        ("fit h.csv price --save out --report out", "two outputs"),
        ("fit h.csv price --save m.json --plot p.gif", ".png, .svg or .pdf"),
        ("fit h.csv price --save m.json --plot nowhere/p.png", "folder does not exist"),
        ("fit h.csv price --steps 3", "--steps goes with --method gd or sgd"),
        ("fit h.csv price --alpha 3", "goes with --penalty"),
        ("fit h.csv price --method gd --learning-rate 1", "largest stable"),
        ("fit h.csv --update m.json --cov HC1", "leave out --cov"),
        ("predict m.json h.csv --output h.csv", "also an input"),
        ("predict m.json h.csv --output m.json", "also an input"),
        ("predict m.json h.csv --keep nothing --output p.csv", "no column"),
        ("show h.csv", "not a model file"),
    ],
)
def test_mistakes_get_one_line_and_change_no_file(folder, arguments, message):
    before = contents(folder)
    run = plumbfit(*arguments.split(), input="")
    lines = [line for line in run.stderr.splitlines() if "compiling" not in line]
    assert (run.returncode, run.stdout, len(lines)) == (1, "", 1)
    assert message in lines[0]
    assert contents(folder) == before


def test_names_and_values_stay_text(folder):
    labels = ["=1+1", "@cmd", "a\x1b[2J", "-3.5"] * 3
    pd.DataFrame({"+g": labels, "y": range(12)}).to_csv("odd.csv", index=False)
    table = plumbfit("fit", "odd.csv", "y", "--save", "odd.json").stdout
    assert "\x1b" not in table
    assert r"+g[T.a\x1b[2J]" in table
    written = pd.read_csv(
        io.StringIO(plumbfit("predict", "odd.json", "odd.csv", "--keep", "+g").stdout)
    )
    assert list(written["'+g"][[0, 1, 3]]) == ["'=1+1", "'@cmd", "-3.5"]


def test_the_time_zone_and_locale_change_nothing(folder):
    odd = {"TZ": "America/New_York", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    results = json.loads(plumbfit("fit", "h.csv", "price", "--json", env=odd).stdout)
    assert [term["estimate"] for term in results["terms"]] == list(
        parameters(pf.fit("h.csv", "price"))
    )
    assert plumbfit("show", "m.json", env=odd).returncode == 0


@pytest.mark.parametrize(
    "arguments",
    [
        "fit h.csv --update m.json",
        "predict m.json h.csv --output p.csv",
        "fit h.csv price --report p.csv",
    ],
)
def test_a_full_disk_leaves_the_earlier_file(folder, arguments):
    (folder / "p.csv").write_text("earlier")
    plumbfit(*arguments.split())  # so that nothing is left to compile or cache
    before = contents(folder)
    code = (
        "import resource; from plumbfit.cli import main; "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)); main()"
    )
    run = python("-c", code, *arguments.split())
    assert run.returncode == 1
    assert "Cannot write" in run.stderr
    assert contents(folder) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_being_stopped_in_mid_write_leaves_the_earlier_file(folder, houses, stop):
    (folder / "p.csv").write_text("earlier")
    command = [sys.executable, "-m", "plumbfit", "predict", "m.json", "-", "--output", "p.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as run:
        rows = houses.to_csv(header=False).encode() * 100
        run.stdin.write(houses.to_csv().encode())
        while not any(part.stat().st_size for part in folder.glob(".*.part")):
            run.stdin.write(rows)
        run.send_signal(stop)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode != 0
    assert (folder / "p.csv").read_text() == "earlier"
    assert stop == signal.SIGKILL or not list(folder.glob(".*.part"))


@pytest.mark.parametrize("arguments", ["predict m.json h.csv", "fit h.csv --update m.json"])
def test_a_closed_pipe_is_quiet_and_changes_nothing(folder, arguments):
    before, (reader, writer) = contents(folder), os.pipe()
    os.close(reader)
    run = plumbfit(*arguments.split(), capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert "rror" not in run.stderr
    assert run.returncode == 128 + signal.SIGPIPE
    assert contents(folder) == before


def test_a_terminal_gets_a_progress_bar(folder, houses):
    (folder / "long.csv").write_text(houses.to_csv() + houses.to_csv(header=False) * 600)
    code = "from plumbfit.cli import main, progress; progress._PATIENCE = 0; main()"
    assert "Reading" not in python("-c", code, "fit", "long.csv", FORMULA).stderr
    screen, terminal = pty.openpty()
    python(
        "-c",
        code,
        "fit",
        "long.csv",
        FORMULA,
        capture_output=False,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env={"TERM": "xterm"},
    )
    os.close(terminal)
    assert b"Reading long.csv" in os.read(screen, 10_000)
    os.close(screen)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit h.csv price" + " --cluster garden --cluster w" * 2, "up to 3 columns"),
        ("fit h.csv price --weights w --weights rooms", "--weights is given 2 times"),
        ("fit h.csv price --cov HC0 --cov=HC3", "--cov is given 2 times"),
        ("fit h.csv price --dayfirst --monthfirst", "--dayfirst or --monthfirst is given"),
        ("predict m.json h.csv -o a.csv --output b.csv", "--output is given 2 times"),
        ("fit h.csv price --save=", "--save is empty"),
        ("fit h.csv price --cov classical --cluster garden", "leave out --cov"),
        ("fit h.csv price~0+area --intercept", "the formula for none"),
        ("fit h.csv price --standardize", "goes with --penalty"),
        ("fit h.csv price~area --method tls --y-sd 2", "without x_sd"),
        ("predict m.json h.csv --interval 0.05", "0.95 for 95%"),
        ("predict m.json h.csv --weights w", "goes with --interval"),
        ("predict m.json h.csv --unseen zero", "unseen must be"),
    ],
)
def test_no_flag_is_ignored(folder, arguments, message):
    before, run = contents(folder), plumbfit(*arguments.split())
    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr
    assert contents(folder) == before


def test_predict_takes_weights_and_unseen_levels(folder, houses):
    model = pf.fit(houses, FORMULA, weights="w")
    model.save("m.json")
    new = houses[:4].assign(district=["west", "moon", "east", "east"])
    new.to_csv("new.csv", index=False)
    for flags, weights in ([], "w"), (["--weights", "rooms"], "rooms"), (["--weights", "2"], 2):
        run = plumbfit("predict", "m.json", "new.csv", "--interval=0.9", "--unseen=nan", *flags)
        assert "NaN for 1 row" in run.stderr
        lower = pd.read_csv(io.StringIO(run.stdout)).lower
        np.testing.assert_allclose(
            lower, model.interval(new, 0.9, weights=weights, unseen="nan")[0]
        )


def test_standardize_reaches_the_penalty(folder, houses):
    run = plumbfit("fit", "h.csv", FORMULA, "--penalty=lasso", "--alpha=0.1", "--standardize")
    assert run.stdout == f"{pf.fit('h.csv', FORMULA, penalty=pf.Lasso(0.1, standardize=True))}\n"


def test_predict_ends_quietly_when_its_reader_leaves(folder, houses):
    pd.concat([houses] * 500).to_csv("long.csv", index=False)
    command = [sys.executable, "-m", "plumbfit", "predict", "m.json", "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_warnings_go_to_standard_error_when_the_table_is_piped(folder, houses):
    houses.assign(area=houses.area.mask(houses.index < 2)).to_csv("h.csv", index=False)
    assert "warning: Left out 2 rows" in plumbfit("fit", "h.csv", FORMULA).stderr


def test_ctrl_c_does_not_wait_for_large_algebra(folder):
    code = """
import os, signal, time
from plumbfit.cli import main
from plumbfit.native import threads
from plumbfit.inference.errors import Errors
threads._LARGE_MATRIX = 0
Errors.variances = lambda *_: (os.kill(os.getpid(), signal.SIGINT), time.sleep(1000))
main()
"""
    run = python("-c", code, "fit", "h.csv", "price", timeout=100)
    assert (run.returncode, "Traceback" in run.stderr) == (130, False)


def test_many_kept_labels_are_trimmed_and_stay_text(folder, houses):
    labels = [f" id {row}" for row in range(24_000)]
    labels[9_000:9_005] = "=1+1", "", "-2.5", "-2+3", "ß"
    pd.concat([houses] * 100).assign(id=labels).to_csv("many.csv", index=False)
    run = plumbfit("predict", "m.json", "many.csv", "--keep", "id")
    kept = pd.read_csv(io.StringIO(run.stdout), keep_default_na=False).id.tolist()
    assert kept[8_999:9_006] == ["id 8999", "'=1+1", "", "-2.5", "'-2+3", "ß", "id 9005"]
