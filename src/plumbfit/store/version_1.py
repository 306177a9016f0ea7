"""Reading the model files of release 0.1.0, which are of format version 1."""

import base64
import math
from typing import Any

import numpy as np

from plumbfit.moments.precision import DOUBLE
from plumbfit.native.compiled import Array
from plumbfit.store.codec import Record, map_numbers, to_json_values

_FLOAT_KEYS = {"parameters", "frame", "precision", "learning_rate", "start", "x_sd", "y_sd"}
_FLOAT_KEYS |= {"alpha", "l1_ratio"}


def with_floats(record: Record) -> Record:
    """Undo, in place, the work of a JSON formatter that writes 2.0 as 2."""
    options = record["options"]
    for part in record, options["method"], options["penalty"] or {}, *record["moments"]:
        for key in _FLOAT_KEYS.intersection(part):
            part[key] = map_numbers(part[key], float)
    for piece_and_centre in record["design"].get("centres", ()):
        piece_and_centre[1] = float(piece_and_centre[1])
    return record


def _unpacked(text: str) -> Array:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8")


def _errors(old: Record, figures: dict[str, float], from_scores: bool) -> Record | None:
    if not old["errors"]:
        return None
    errors = {"title": old["errors"], "known_noise": figures.get("df_tests") == math.inf}
    if old["covariance"] is not None:
        matrix = _unpacked(old["covariance"])
        errors["matrix"] = matrix.reshape((math.isqrt(len(matrix)),) * 2)
        errors["from_scores"] = from_scores
    if "clusters" in figures:
        errors["clusters"] = int(figures["clusters"])
    return errors


def _solution(record: Record, figures: dict[str, float]) -> Record:
    old = record["solution"]
    solution = {
        "parameters": record["parameters"],
        "dependent": old["dependent"],
        "errors": _errors(old, figures, from_scores=record["options"]["cov"] != "classical"),
        "chi2": figures.get("chi2"),
        "notes": [{"text": text, "warns": True} for text in old["notes"]],
    }
    if "alpha" in figures:
        curve = old["curve"] and _unpacked(old["curve"]).reshape(-1, 2)
        solution["shrinkage"] = {"alpha": figures["alpha"], "curve": curve}
    if old["history"] is not None:
        rows = _unpacked(old["history"]).reshape(-1, len(record["terms"]) + 3)
        if not (np.abs(rows[:, 0]) < 2**62).all():
            raise ValueError("its history is out of range")
        history = {"steps": rows[:, 0].astype(int), "cost": rows[:, 1], "parameters": rows[:, 2:]}
        solution["progress"] = {
            "history": history,
            "converged": figures["converged"] != 0,
            "distance": figures["distance"],
            "least_cost": figures["least_cost"],
        }
    return solution


def _moments(key: int, old: Record) -> Record:
    digits = [DOUBLE] * len(old["frame"][0])  # which leaves each column the precision of its type
    sums = _unpacked(old["sums"]).reshape(2, -1)
    return old | {"key": key, "frame": [*old["frame"], digits], "sums": sums}


def _known_rmse(scaled_rss: float, moments: Record) -> Any:
    total_weight = moments["sums"][0, 0]
    target_exponent = moments["frame"][1][-1]
    return np.sqrt(scaled_rss / total_weight) * 2.0**target_exponent


def migrated(record: Record) -> Record:
    """As version 2. It states the rules that the model was fitted by, so updates keep them."""
    options = record["options"]
    design = record["design"]
    if "centres" in design:
        design = design | {"centres": dict(design["centres"]), "every_level": False}
    roles = options["roles"]
    keywords = {
        "method": options["method"],
        "intercept": design["intercept"],
        **{role: roles.get(role) for role in ("weights", "frequencies", "cluster")},
        "cov": None if options["cov"] == "cluster" else options["cov"],
        "penalty": options["penalty"] and options["penalty"] | {"standardize": False},
        "positive": options["positive"],
    }
    census = record["census"]
    notes = [{"text": text, "warns": text.startswith("Left out")} for text in census["notes"]]
    figures = {name: float(value) for name, value in record["solution"]["figures"].items()}
    moments = [_moments(key, old) for key, old in enumerate(record["moments"])]
    rss = figures.get("scaled_rss")
    new: Record = to_json_values(
        {
            "design": design,
            "terms": record["terms"],
            "keywords": keywords,
            "missing": options["missing"],
            "decimal_commas": options["decimal_commas"],
            "search_version": 1,
            "solution": _solution(record, figures),
            "known_rmse": None if rss is None else _known_rmse(rss, moments[0]),
            "counts": census | {"notes": notes},
            "moments": moments,
        }
    )
    return new
