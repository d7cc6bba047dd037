"""The outcome of a test, which may be that the test does not apply."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pandas as pd


class InapplicableError(Exception):
    """A statistic has no valid meaning for this fit. The message becomes the note beside its NaN."""


def upper_tail(statistic: float, df: float) -> float:
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic)) if df > 0 else math.nan


@dataclass(frozen=True, repr=False, eq=False)
class ChiSquareTest:
    """If the test does not apply its numbers are NaN, and `note` says why."""

    hypothesis: str
    statistic: float = math.nan
    df: float = math.nan
    note: str = ""
    parts: tuple[tuple[str, float, float], ...] = ()  # the variable, statistic and df of each separate test

    @property
    def pvalue(self) -> float:
        return upper_tail(self.statistic, self.df)

    @property
    def by_variable(self) -> pd.DataFrame:
        """For a test of residuals, the same test of each variable alone."""
        rows = [(statistic, df, upper_tail(statistic, df)) for _, statistic, df in self.parts]
        return pd.DataFrame(rows, [name for name, _, _ in self.parts], ["statistic", "df", "pvalue"])

    def __repr__(self) -> str:
        figures = f"chi2({self.df:g}) = {self.statistic:.3f}, p = {self.pvalue:.4f}"
        lines = [f"H0: {self.hypothesis}", "Not tested." if math.isnan(self.pvalue) else figures, self.note]
        return "\n".join(filter(None, lines))
