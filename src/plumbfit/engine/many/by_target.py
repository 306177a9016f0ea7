"""The pass for several targets."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from plumbfit.engine.encoding import Encoder
from plumbfit.engine.fit import Fit
from plumbfit.engine.job import Job
from plumbfit.engine.many.fits import Fits, Solved, counts_of_targets, outcome_of
from plumbfit.engine.many.tallied import Bundle, Bundles, Tallied, merge_bundles
from plumbfit.engine.plan import Plan
from plumbfit.engine.spec import Spec
from plumbfit.engine.tallying import source_to_tally, tally_in_place, tally_of_batch, tally_of_block
from plumbfit.engine.training import add_origin, train_prepared
from plumbfit.moments.kernel import NotFiniteError
from plumbfit.sources.batch import Batch

_LARGEST_BUNDLE = 256  # targets, unless there are more terms: its moments are a full square


def _first_bundles(job: Job) -> list[Bundle]:
    """Folds go by the target, and each target's effects are absorbed on their own."""
    numbers = tuple(range(len(job.design.targets)))
    size = 1 if job.spec.folds or job.design.absorbed else max(_LARGEST_BUNDLE, job.design.width)
    return [numbers[first : first + size] for first in range(0, len(numbers), size)]


def _encoder_of(encoder: Encoder, bundle: Bundle) -> Encoder:
    if len(bundle) == len(encoder.design.targets):
        return encoder
    return replace(encoder, design=encoder.design.of_targets(bundle))


def _by_gaps(encoder: Encoder, bundle: Bundle, batch: Batch) -> list[Bundle]:
    """Those of the bundle's targets that lack the same rows."""
    design = encoder.design
    gaps = design.target_gaps(design.read(encoder.select(batch), with_target=True))
    alike = defaultdict(list)
    for number, rows in zip(bundle, gaps, strict=True):
        alike[np.packbits(rows).tobytes()].append(number)
    return list(map(tuple, alike.values()))


def _bundles_of_batch(
    whole: Encoder, encoders: dict[Bundle, Encoder], spec: Spec, batch: Batch
) -> Bundles:
    bundles = {}
    for bundle, encoder in encoders.items():
        block, _, counts, *_ = encoder.encode(batch, trusting=True)
        with suppress(NotFiniteError):
            if not counts.dropped or len(bundle) == 1:
                bundles[bundle] = tally_of_block(spec, block, counts)
                continue
        for alike in _by_gaps(encoder, bundle, batch):
            bundles[alike] = tally_of_batch(_encoder_of(whole, alike), spec, batch)
    return bundles


def _bundles(job: Job) -> Bundles:
    whole = job.encoder()
    encoders = {bundle: _encoder_of(whole, bundle) for bundle in _first_bundles(job)}
    bundles = {}
    for bundle, encoder in encoders.items():
        if not (found := tally_in_place(job, encoder)):
            work = partial(_bundles_of_batch, whole, encoders, job.spec)
            return source_to_tally(job).fold(whole.wanted(), work, merge_bundles)
        bundles[bundle] = found[0]
    return bundles


def jobs_by_target(job: Job) -> list[Job]:
    """For reading the rows once for each. They must be rereadable."""
    design = job.design
    kept = job.kept_design or design
    if len(design.targets) == 1:
        return [job]
    if job.source.is_spool:  # whose first pass must ask for every column
        for _ in job.source.batches(job.encoder().wanted()):
            pass
    return [
        replace(job, design=design.of_targets([at]), kept_design=kept.of_targets([at]).apart)
        for at in range(len(design.targets))
    ]


def fits_by_target(job: Job, plan: Plan, specs: Sequence[Spec] = ()) -> Fits:
    """`specs` has one for each target, if they differ in a penalty's strength."""
    design = job.kept_design or job.design
    if not job.spec.needs and not plan.matrix_free:
        bundles = _bundles(job)
        for tally in bundles.values():
            add_origin(job, tally.counts)
        counts = counts_of_targets(tally.counts for tally in bundles.values())
        return Tallied(job.spec, design, counts, bundles, specs)
    outcomes = [
        outcome_of(partial(train_prepared, replace(own, spec=specs[at]) if specs else own, plan))
        for at, own in enumerate(jobs_by_target(job))
    ]
    fits = [fit for fit in outcomes if isinstance(fit, Fit)]
    if not fits:
        raise cast(Exception, outcomes[0])
    return Solved(job.spec, design, counts_of_targets(fit.tally.counts for fit in fits), outcomes)
