import os
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from servers import postgres_programs, postgres_server

from plumbfit.sources.sheets import chunks, delimited, stretches

matplotlib.use("Agg")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=200, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("PLUMBFIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("PLUMBFIT_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture(scope="session")
def postgres():
    """The address of a real server."""
    if not postgres_programs():
        pytest.skip("PostgreSQL is not installed")
    with postgres_server() as address:
        yield address


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture
def houses():
    """Generated: numbers, two categories, a date and weights."""
    rng, n = np.random.default_rng(1), 240
    frame = pd.DataFrame(
        {
            "area": rng.uniform(40, 2400, n).round(2),
            "rooms": rng.integers(1, 7, n),
            "district": rng.choice(["west", "north", "Köln", "east"], n),
            "garden": rng.choice(["yes", "no"], n),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
            "w": rng.uniform(0.5, 3, n).round(2),
        }
    )
    noise = rng.normal(0, 20, n) * frame.rooms
    frame["price"] = (
        500 + 3 * frame.area + 9 * frame.rooms + 40 * (frame.district == "west") + noise
    ).round(1)
    return frame


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file, and gives its path."""

    def write(contents, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return write


@pytest.fixture(params=["by hand", "by Arrow"])
def parser(request, monkeypatch):
    """A test runs through both ways of splitting cells."""
    if request.param == "by Arrow":
        monkeypatch.setattr(chunks, "CHUNK_BYTES", 6000)
        monkeypatch.setattr(chunks, "_ROWS_PER_CHUNK", 1)
        monkeypatch.setattr(delimited, "_SMALL_BYTES", 100)
        monkeypatch.setattr(stretches, "FEW_BYTES", 200)
