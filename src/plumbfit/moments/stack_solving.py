"""The least-squares fit of each group in a stack."""

from collections.abc import Callable, Sequence

import numpy as np

from plumbfit.moments import lanewise
from plumbfit.moments.block import Label
from plumbfit.moments.kernel import DIGITS, EMPTY_EXPONENT, EXPONENT, ORIGIN
from plumbfit.moments.lanewise import Lanes, deliver, solve_lanes
from plumbfit.moments.precision import true_precision
from plumbfit.moments.stack import Stack
from plumbfit.native.compiled import Array, kernel
from plumbfit.native.pairs import shifted
from plumbfit.native.threads import share_out
from plumbfit.native.vectors import LANES

_WORK_AT_ONCE = 2**21  # exact products
_LARGEST_EXPONENT = 150  # beyond which the lanes' ratios of scales could overflow


@kernel
def _solve_groups(
    sums: Array,
    frames: Array,
    rows: Array,
    place: Array,
    precision: Array,
    active: Array,
    groups: Array,
    lanes: Lanes,
    wanted: Array,
    out: Array,
) -> None:
    """A `place` of -1 stands for a column of zeros. `active` has one row, or one for each group."""
    table, columns = lanes.sums, lanes.columns
    is_extreme = np.zeros(LANES)
    for start in range(0, len(groups), LANES):
        own = groups[start : start + LANES]
        for lane, group in enumerate(own):
            lanes.rows[lane] = rows[group]
            is_extreme[lane] = 0.0
            for i, a in enumerate(place):
                exponent = frames[group, EXPONENT, a]
                if a < 0 or exponent == EMPTY_EXPONENT:
                    exponent = 0.0
                is_extreme[lane] += abs(exponent) > _LARGEST_EXPONENT
                scale = shifted(1.0, exponent)
                columns[i, lanewise.SCALE, lane] = scale
                columns[i, lanewise.ORIGIN, lane] = frames[group, ORIGIN, a] / scale * (a > 0)
                digits = frames[group, DIGITS, a]
                columns[i, lanewise.PRECISION, lane] = true_precision(
                    precision[i], digits, exponent
                )
                if 0 < i < len(place) - 1:
                    columns[i, lanewise.ACTIVE, lane] = active[min(group, len(active) - 1), i - 1]
                for j in range(i, len(place)):
                    b = place[j]
                    for part in range(2):
                        table[i, j, part, lane] = sums[group, part, a, b] if min(a, b) >= 0 else 0.0
        solve_lanes(lanes)
        for lane in range(LANES):
            if is_extreme[lane]:
                lanes.results[lanewise.DEPENDENT, lane] = np.nan
        deliver(lanes.results, wanted, own, out)


def solve_stack(
    stack: Stack,
    labels: Sequence[Label],
    active: Array,
    new_lanes: Callable[[], Lanes],
    wanted: Array,
) -> Array:
    """The `wanted` rows of the lanes' results, with a column for each group."""
    index = {label: position for position, label in enumerate(stack.labels, 1)}
    place = np.array([0, *(index.get(label, -1) for label in labels)])
    precision = np.array([0.0, *stack.precision, 0.0])[place]
    out = np.empty((len(wanted), len(stack)))
    step = LANES * (_WORK_AT_ONCE // (LANES * len(place) ** 3) + 1)

    def solve(number: int) -> None:
        groups = np.arange(number * step, min((number + 1) * step, len(stack)))
        state = stack.sums, stack.frames, stack.rows
        _solve_groups(*state, place, precision, active, groups, new_lanes(), wanted, out)

    share_out(solve, -(-len(stack) // step))
    return out
