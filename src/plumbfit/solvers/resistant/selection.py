"""Weighted order statistics, without a sort."""

from plumbfit.native.compiled import Array, kernel


@kernel
def key_reaching(keys: Array, masses: Array, count: int, need: float) -> float:
    """The least of the first `count` keys by which their masses reach `need`, or the greatest.

    It shuffles both arrays alike.
    """
    start, stop = 0, count
    while True:
        a, b, c = keys[start], keys[(start + stop) // 2], keys[stop - 1]
        pivot: float = max(min(a, b), min(max(a, b), c))
        middle = start
        below = level = 0.0
        for at in range(start, stop):  # without a branch, which would be a coin toss
            key, mass = keys[at], masses[at]
            keys[at], masses[at] = keys[middle], masses[middle]
            keys[middle], masses[middle] = key, mass
            middle += key < pivot
            below += mass * (key < pivot)
            level += mass * (key == pivot)
        if middle > start and below >= need:
            stop = middle
            continue
        need -= below + level
        start = middle
        for at in range(middle, stop):
            if not keys[at] > pivot:
                keys[at], keys[start] = keys[start], keys[at]
                masses[at], masses[start] = masses[start], masses[at]
                start += 1
        if need <= 0 or start == stop:
            return pivot
