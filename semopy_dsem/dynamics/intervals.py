"""Labelled estimates with intervals: by Monte Carlo, the delta method, Fieller's method or a bootstrap.

A bootstrap through lagged paths takes their estimated bias off each draw, after Kilian (1998), Small-sample confidence
intervals for impulse response functions.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..errors import LimitError, OptionError
from ..estimation import Fit
from ..options import normal_multiple, require_choice, require_jobs, require_whole_number
from ..system import Floats
from .bootstrap import Draws, bootstrap
from .delta_method import CELLS, Quantity
from .labels import Tables, tidy
from .long_run import LongRun
from .monte_carlo import monte_carlo_limits
from .regimes import Key, Where, in_levels, in_words, regimes, stacked

_FAR = 1e300


@dataclass(frozen=True)
class Intervals:
    """The keywords of that name."""

    intervals: str | None = "montecarlo"
    level: float = 0.95
    draws: int | None = None
    seed: int | None = 0
    n_jobs: int | None = None
    progress: bool | None = None
    _drawn: list[Draws] = field(default_factory=list, compare=False)

    @property
    def draw_count(self) -> int:
        """A control variate makes up for some Monte Carlo draws."""
        return self.draws or (400 if self.intervals == "montecarlo" else 1000)

    def bootstrap(self, fit: Fit) -> Draws:
        """One set of draws serves every group and wave of a call."""
        if not self._drawn:
            self._drawn.append(
                bootstrap(fit.applied_from or fit, self.draw_count, self.seed, self.n_jobs, self.progress)
            )
        return self._drawn[0]

    def __post_init__(self) -> None:
        require_choice("intervals", self.intervals, ("montecarlo", "delta", "fieller", "bootstrap", None))
        if isinstance(self.level, int) and self.level in (1, 2):
            raise OptionError(f"level={self.level} is no coverage, such as 0.95. For level 2, pass between=True.")
        normal_multiple(self.level)
        if self.draws is not None:
            require_whole_number("draws", self.draws, 2)
        if self.seed is not None:
            require_whole_number("seed", self.seed, 0)
        require_jobs(self.n_jobs)


@dataclass(frozen=True, eq=False, repr=False)
class Estimated(Tables):
    """Frames with the same labels. NaN marks what the fit does not determine, or what does not exist.

    Attributes
    ----------
    estimate, std_err, lower, upper : DataFrame
        The estimates, their standard errors and the limits of their intervals.
    level : float
        The coverage of each interval.
    description, method : str
        What the numbers are, and how the intervals were found.
    warnings : tuple of str
        Those that the call gave.
    """

    estimate: pd.DataFrame
    std_err: pd.DataFrame
    lower: pd.DataFrame
    upper: pd.DataFrame
    level: float
    description: str
    method: str

    @property
    def table(self) -> pd.DataFrame:
        """One row for each number, with its labels as columns."""
        return tidy({"estimate": self.estimate, "std_err": self.std_err, "lower": self.lower, "upper": self.upper})

    def _contents(self) -> tuple[str, dict[str, pd.DataFrame]]:
        return f"{self.description} {self.method}", {"": self.table}


Found = TypeVar("Found", bound=Estimated)


class Bands(NamedTuple):
    values: Floats  # the estimate, its standard error, and the lower and upper limit, on the first axis
    level: float
    method: str
    warnings: tuple[str, ...]

    def labelled(self, kind: type[Found], index: pd.Index, columns: pd.Index, description: str, *more: Any) -> Found:
        """`more` are the fields that this kind adds."""
        values = self.values.reshape(4, len(index), len(columns))
        estimate, std_err, lower, upper = (pd.DataFrame(part, index, columns, copy=False) for part in values)
        return kind(
            estimate, std_err, lower, upper, self.level, description, self.method, *more, warnings=self.warnings
        )


def bands(quantity: Quantity, method: Intervals, warnings: tuple[str, ...] = ()) -> Bands:
    """NaN for whatever the fit does not determine."""
    estimate, percent = quantity.estimate, f"{100 * method.level:g}%"
    values = np.full((4, *quantity.shape), np.nan)
    values[0], words = estimate, "No intervals."
    multiple = quantity.fit.critical_value(method.level)
    with np.errstate(all="ignore"):
        if method.intervals == "delta":
            errors = quantity.delta_errors()
            values[1:] = errors, estimate - multiple * errors, estimate + multiple * errors
            words = f"{percent} intervals by the delta method."
        elif method.intervals == "montecarlo":
            values[1] = quantity.delta_errors()
            values[2:] = monte_carlo_limits(quantity, values[1], method.level, method.draw_count, method.seed)
            words = f"{percent} Monte Carlo intervals, with standard errors by the delta method."
        elif method.intervals == "fieller":
            if not isinstance(quantity, LongRun):
                raise OptionError(
                    "intervals='fieller' is for long_run_effects(). Here, choose 'montecarlo', 'delta' or 'bootstrap'."
                )
            values[1:], words = quantity.fieller(multiple), f"{percent} intervals by Fieller's method."
        elif method.intervals == "bootstrap":
            draws, words = _draws(quantity, method)
            values[1:], words = _percentiles(draws, estimate, method.level), f"{percent} {words}"
            warnings += method.bootstrap(quantity.fit).warnings
    values[:, quantity.undetermined() | ~np.isfinite(estimate)] = np.nan
    return Bands(values + 0.0, method.level, words, warnings)


def _draws(quantity: Quantity, method: Intervals) -> tuple[Floats, str]:
    fit, submodel = quantity.fit, quantity.submodel
    if method.draw_count * max(quantity.size, len(fit.theta)) > 5 * CELLS:
        raise LimitError(
            f"The draws would hold more than {5 * CELLS:,} numbers. Ask for fewer draws or steps, or choose "
            "variables with cause= and effect=."
        )
    thetas, scheme, _ = method.bootstrap(fit)
    rows, kind = np.array([submodel.values(theta) for theta in thetas]), "percentile"
    if len(submodel.lags) > 1:
        # Persistence is underestimated once in the fit and once more in each draw. Wild draws do not set the bias.
        typical = np.clip(rows, *np.quantile(rows, [0.01, 0.99], axis=0)).mean(axis=0)
        rows, kind = rows - 2 * (typical - submodel.values(fit.theta)) * submodel.is_path, "bias-corrected percentile"
    return quantity.draws(rows), f"{kind} intervals from {len(rows):,} bootstrap draws of {scheme}."


def _percentiles(draws: Floats, estimate: Floats, level: float) -> Floats:
    """A draw without a value counts as infinitely far out."""
    draws = np.where(np.isnan(draws), np.copysign(np.inf, estimate), draws)
    errors = np.where(np.isfinite(draws).all(axis=0), (draws - estimate).std(axis=0, ddof=1), np.inf)
    ranked = np.sort(draws.clip(-_FAR, _FAR).reshape(len(draws), -1).T.copy())
    ranks = np.clip(np.array([1 - level, 1 + level]) / 2 * (len(draws) + 1) - 1, 0, len(draws) - 1)
    below, above = ranked[:, np.floor(ranks).astype(np.intp)], ranked[:, np.ceil(ranks).astype(np.intp)]
    limits = (below + (above - below) * (ranks % 1)).T.reshape(2, *estimate.shape)
    return np.array([errors, *np.where(np.abs(limits) > _FAR**0.9, limits * np.inf, limits)])


def views_for(fit: Fit, where: Where, method: Intervals, kinds: Collection[str]) -> dict[Key, Fit]:
    if method.intervals == "bootstrap" and where.unit is not None and any(row.random for row in fit.table.rows):
        raise OptionError("A bootstrap draws other units, and so says nothing of this one. Leave out intervals=.")
    return regimes(fit, where, kinds)


def joined(parts: Mapping[Key, Found], fit: Fit, where: Where) -> Found:
    """One table of those of the groups or waves, whose description names what the caller asked about."""
    found, words = next(iter(parts.values())), in_words(fit, where)
    if () not in parts:
        names = "estimate", "std_err", "lower", "upper"
        frames = {name: stacked({key: getattr(part, name) for key, part in parts.items()}) for name in names}
        warnings = tuple(dict.fromkeys(warning for part in parts.values() for warning in part.warnings))
        found = replace(found, **frames, warnings=warnings)
    if fit.written.has_level_blocks and not where.between:
        words += " This is level 1; between=True gives level 2."
    return replace(found, description=found.description + words) if words else found


def estimated_in_each(
    fit: Fit, where: Where, method: Intervals, compute: Callable[[Fit], Found], kinds: Collection[str] = ("path",)
) -> Found:
    views = views_for(fit, where, method, kinds)
    return joined({key: compute(in_levels(view)) for key, view in views.items()}, fit, where)
