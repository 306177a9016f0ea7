"""The record of a descent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from plumbfit.native.compiled import Array

_MOST_RECORDS = 2048


@dataclass(frozen=True, eq=False)
class History:
    """Cost and parameters, from step 0 to the last. Long runs are thinned evenly."""

    steps: Array  # (records,)
    cost: Array  # (records,)
    parameters: Array  # (records, 1 + terms): the intercept, and then the coefficients

    def __post_init__(self) -> None:
        for array in self.steps, self.cost, self.parameters:
            array.setflags(write=False)

    @property
    def intercept(self) -> Array:
        return self.parameters[:, 0]

    @property
    def coef(self) -> Array:
        return self.parameters[:, 1:]

    def __len__(self) -> int:
        return len(self.steps)


class Recorder:
    """Keeps every `stride`-th step, and doubles the stride whenever it is full."""

    def __init__(self, start: Array) -> None:
        # Each record's cost takes width² operations, so wide models keep fewer.
        self._capacity = min(max(2 * 10**7 // len(start) ** 2, 32), _MOST_RECORDS)
        self._kept = [(0, start.copy())]
        self._last = self._kept[0]
        self.stride = 1

    @property
    def step(self) -> int:
        return self._last[0]

    @property
    def until_next(self) -> int:
        """Steps to go before one is due to be kept."""
        return self.stride - self.step % self.stride

    def add(self, steps_taken: int, parameters: Array) -> None:
        self._last = self.step + steps_taken, parameters.copy()
        if self.step - self._kept[-1][0] >= self.stride:
            self._kept.append(self._last)
        if len(self._kept) > self._capacity:
            self._kept = self._kept[::2]
            self.stride = max(2 * self.stride, self._kept[1][0])

    def history(self, costs: Callable[[Array], Array]) -> History:
        records = [record for record in self._kept if record[0] < self.step] + [self._last]
        parameters = np.array([parameters for _, parameters in records])
        return History(np.array([step for step, _ in records]), costs(parameters), parameters)
