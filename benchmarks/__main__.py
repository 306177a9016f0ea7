"""Check each answer, time it beside the peers, and print Markdown tables."""

import argparse
import logging
import platform
import warnings
from importlib.metadata import PackageNotFoundError, version

import numpy as np

from benchmarks import (
    analysis,
    exact,
    interfaces,
    many,
    methods,
    outliers,
    panels,
    processes,
    reading,
    sources,
)
from plumbfit.native.threads import thread_count

SECTIONS = {
    section.__name__: section
    for section in (
        exact.standard,
        exact.drawn,
        exact.others,
        methods.descent,
        methods.tables,
        methods.penalties,
        methods.models,
        analysis.analysis,
        panels.panels,
        panels.graphs,
        panels.streamed,
        many.groups,
        many.windows,
        many.targets,
        outliers.outliers,
        interfaces.interfaces,
        interfaces.dask,
        processes.start_up,
        processes.files,
        reading.untidy,
        sources.sources,
        sources.source_memory,
        exact.chart,
    )
}
LIBRARIES = (
    "numpy numba scipy pyarrow pandas polars polars-ds polars-ols scikit-learn "
    "scikit-learn-intelex statsmodels pyfixest odrpack dask duckdb pyreadstat adbc-driver-manager"
)


def installed(name):
    try:
        return f"{name} {version(name)}"
    except PackageNotFoundError:
        return f"no {name}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all but chart"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="draws the data, and the shapes in `drawn`"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    print(
        f"Python {platform.python_version()} on {platform.machine()}, {thread_count()} threads, "
        f"seed {arguments.seed};"
    )
    print(", ".join(map(installed, LIBRARIES.split())) + ".")
    for name in arguments.sections or list(SECTIONS)[:-1]:
        SECTIONS[name](np.random.default_rng(arguments.seed))
