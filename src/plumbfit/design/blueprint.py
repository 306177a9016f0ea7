"""All that defines a table's design, as model files store it."""

from dataclasses import dataclass, field

from plumbfit.design.formula.expressions import Lag
from plumbfit.design.formula.grammar import Formula, parse_formula
from plumbfit.moments.periods import Step
from plumbfit.sources.cells.meaning import Kind
from plumbfit.sources.columns import DURATION


@dataclass(frozen=True)
class Blueprint:
    text: str  # the formula; with a `target`, only its right side
    target: str | None
    dot: tuple[str, ...]
    intercept: bool
    kinds: dict[str, Kind]
    units: dict[str, str]
    centres: dict[int, float]  # of polynomials, by the piece that is their first power
    every_level: bool = False  # has a term, as a penalty needs, unless the formula names a base
    constants: tuple[str, ...] = ()  # such as pi, where no column had that name
    learned: dict[str, tuple[float, ...]] = field(default_factory=dict)  # see `Learned`
    array_width: int = 0  # of X, if the columns are some of an array's x0, x1 and so on
    lags: dict[str, Lag] = field(default_factory=dict)
    step: Step | None = None  # of the lags' periods, unless each row is one

    def formula(self) -> Formula:
        return parse_formula(self.text, self.dot, self.target, self.constants)

    def holds_dates(self, name: str) -> bool:
        return self.kinds[name] == "time" and self.units.get(name) != DURATION
