"""The meat for noise that differs from row to row: HC0 to HC3."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from plumbfit.inference.errors import BLIND_SHARE
from plumbfit.inference.sandwich import Covariance, Meat
from plumbfit.inference.scores import FULL_LEVERAGE, Scores
from plumbfit.moments.block import Block
from plumbfit.moments.passes import Rows
from plumbfit.moments.scatter import Scatter
from plumbfit.moments.state import Moments, merge
from plumbfit.moments.whitening import whitened_products
from plumbfit.native.compiled import Array
from plumbfit.notes import Note
from plumbfit.words import counted


class _Sums(NamedTuple):
    moments: Moments  # weighted by (w·ψ)² / (1 - leverage)^power
    lone_rows: list[Array]  # those of leverage 1, whitened, by column


def _merge_sums(parts: list[_Sums]) -> _Sums:
    moments = merge([part.moments for part in parts])
    return _Sums(moments, [rows for part in parts for rows in part.lone_rows])


@dataclass(frozen=True)
class Heteroskedastic(Covariance):
    leverage_power: int = 0
    corrects_for_df: bool = False

    @property
    def uses_leverage(self) -> bool:
        return self.leverage_power > 0

    def meat(self, scores: Scores, scatter: Scatter, rows: Rows) -> Meat:
        sums = rows.fold(partial(self._sums, scores), _merge_sums)
        matrix = whitened_products(scatter, sums.moments)
        if self.corrects_for_df:
            matrix *= scatter.rows / scatter.df_resid
        if not sums.lone_rows:
            return Meat(matrix)
        blind = np.hstack(sums.lone_rows)
        text = (
            f"The fit passes through {counted(blind.shape[1], 'row')} whatever the target "
            "(leverage 1), so the noise there is unknown. What rests on such a row has no "
            f"{self.name} standard error."
        )
        # Had such a row fallen just short of 1, dividing by 1 - leverage would have magnified it.
        share = 1e-18 if self.leverage_power else BLIND_SHARE
        return Meat(matrix, blind, share, notes=(Note(text, warns=True),))

    def _sums(self, scores: Scores, block: Block) -> _Sums:
        squares = scores.psi(block) ** 2
        if self.leverage_power:
            leverage = scores.leverage(block)
            lone = np.flatnonzero(leverage > FULL_LEVERAGE)
            leverage[lone] = 0.0
            squares /= (1 - leverage) ** self.leverage_power
        else:  # leverage is costly, and can be 1 only where the residual is 0
            lone = np.flatnonzero(squares <= scores.negligible**2)
            if lone.size:
                lone = lone[scores.leverage(block.take(lone)) > FULL_LEVERAGE]
        squares[lone] = 0.0
        if block.weights is not None:  # each copy of a row scores on its own
            squares *= scores.weights(block) ** 2 / block.extras.get("frequencies", 1.0)
        lone_rows = [u for _, u in scores.whitening.chunks(block.take(lone))] if lone.size else []
        return _Sums(Moments.of(replace(block, weights=squares)), lone_rows)


HC0 = Heteroskedastic("HC0")
HC1 = Heteroskedastic("HC1", corrects_for_df=True)
HC2 = Heteroskedastic("HC2", leverage_power=1)
HC3 = Heteroskedastic("HC3", leverage_power=2)
