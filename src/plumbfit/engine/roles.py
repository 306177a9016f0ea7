"""Columns that describe rows rather than enter the model: weights, frequencies, clusters, noise."""

from collections.abc import Mapping
from hashlib import blake2b

import numpy as np

from plumbfit.errors import InputError
from plumbfit.native.compiled import Array
from plumbfit.sources.batch import Batch
from plumbfit.sources.cells.meaning import read_labels, read_numbers
from plumbfit.sources.cells.numerals import PLAIN, number_label
from plumbfit.sources.columns import Numbers
from plumbfit.words import quoted


def read_role(role: str, name: str, batch: Batch, allows_missing: bool) -> Array:
    """One value per row, with NaN for missing."""
    if role == "cluster":
        values = _cluster_keys(batch, name)
        faulty = np.zeros(batch.rows, bool)
        rule = "every row needs a cluster"
    else:
        values = np.require(read_numbers(batch, name, "number").values, np.float64, ["C", "W"])
        faulty = (values < 0) | (values == np.inf)
        rule = f"{role} must be finite and not negative"
        if role == "frequencies":
            faulty |= (values > np.floor(values)) | (values > 2**53)
            rule = (
                "frequencies must be whole numbers and not negative; for other weights use weights"
            )
    if not allows_missing:
        faulty |= np.isnan(values)
    if faulty.any():
        row = int(np.argmax(faulty))
        raise InputError(
            f"{quoted(name.strip('<>'))} holds {values[row].real:g} at {batch.place(row)}, but "
            f"{rule}."
        )
    return values


def _cluster_keys(batch: Batch, name: str) -> Array:
    """A number for each row that is equal within a cluster, however a batch happens to type it."""
    column = batch.column(name, as_labels=True)
    plain = (
        isinstance(column, Numbers)
        and not column.is_time
        and batch.conventions.reading.missing is None
    )
    if plain and isinstance(column, Numbers) and not (np.abs(column.values) >= 2**53).any():
        return column.values.astype(np.float64, copy=False)
    labels = read_labels(batch, name)
    return np.array([*map(_key, labels.labels), np.nan])[labels.codes]


def _key(label: str) -> complex:
    """The label's own number if it is one; otherwise a 104-bit digest."""
    if PLAIN.fullmatch(label) and abs(float(label)) < 2**53 and label == number_label(float(label)):
        return float(label)
    digest = int.from_bytes(blake2b(label.encode(errors="surrogatepass"), digest_size=13).digest())
    return complex(digest >> 52, digest % 2**52 + 1)


def row_weights(extras: Mapping[str, Array]) -> Array | None:
    """Precision weights times frequencies."""
    weights = extras.get("weights")
    frequencies = extras.get("frequencies")
    if weights is None or frequencies is None:
        return frequencies if weights is None else weights
    product: Array = weights * frequencies
    return product
