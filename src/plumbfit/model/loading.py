"""`load` and `merge`, which give one model or many."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from plumbfit.engine.fit import Fit
from plumbfit.errors import InputError
from plumbfit.model.model import Model
from plumbfit.sources.files import find_files, is_path

if TYPE_CHECKING:
    from plumbfit.store.file import Saved


def _wrapped(saved: Saved) -> Any:
    if isinstance(saved, Fit):
        return Model(saved)
    from plumbfit.model.models import Models

    return Models(saved)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a `Model` or `Models` from a file. This runs no code from it, and opens no other."""
    from plumbfit.store.file import read

    return _wrapped(read(path))


def merged(parts: list[Any]) -> Saved:
    from plumbfit.engine.many.family import Family
    from plumbfit.engine.many.merging import merge_checked
    from plumbfit.engine.merging import merge_fits

    if None not in parts and len(set(map(id, parts))) < len(parts):
        raise InputError("A model is given twice, so its rows would count twice. Give each once.")
    if parts and all(isinstance(part, Fit) for part in parts):
        return merge_fits(parts)
    if parts and all(isinstance(part, Family) for part in parts):
        return merge_checked(parts)
    raise InputError(
        "merge takes models that fit made, or their files. Each must be one model, or each many."
    )


def merge(*models: Any) -> Any:
    """The model of all the rows that these were fitted on, with one formula and the same options.

    It takes `Model`s, or `Models`, or the paths or patterns of their files, alone or in a list.
    """
    from plumbfit.model.models import Models

    first = models[0] if len(models) == 1 else None
    is_list = isinstance(first, Iterable) and not isinstance(first, str | Mapping)
    given = list(models[0] if is_list else models)
    if given and all(map(is_path, given)):
        given = list(map(load, find_files(given)))
    whole = merged([
        own._fit if isinstance(own, Model) else own._family if isinstance(own, Models) else None  # noqa: SLF001
        for own in given
    ])  # fmt: skip
    whole.warn()
    return _wrapped(whole)
