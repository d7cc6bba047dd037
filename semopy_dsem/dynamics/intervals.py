"""Labelled estimates with intervals: by the delta method, Fieller's method or a bootstrap.

A long-run effect is a ratio `r = N / D` of polynomials in the paths, where D is the determinant of the feedback that it
passes through. Near a unit root D is close to 0, and r is far from normal. Fieller's interval holds every `r0` for
which a test accepts `N - r0 D = 0`. With `d = r0 - r`, `g = log D` and the critical value c, that is

    d^2 <= c^2 (var(r) - 2 d cov(r, g) + d^2 var(g)).

It is the delta method's interval where nothing feeds back, and unbounded where D does not differ from 0. In a series,
estimating the means lowers the persistence: any estimate is biased by about its covariance with g, which for an
autoregression is the `-(1 + rho) / T` of Kendall's bias. So the interval also holds each `r0` that the test accepts
once that bias is taken off, with `d (1 - var(g)) + cov(r, g)` in place of d on the left.

References: Fieller (1954), Some problems in interval estimation. Kendall (1954), Note on bias in the estimation of
autocorrelation. Kilian (1998), Small-sample confidence intervals for impulse response functions, for the bootstrap.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..errors import LimitError, OptionError
from ..estimation import Fit
from ..options import normal_multiple, require_choice, require_jobs, require_whole_number
from ..system import Floats
from .bootstrap import bootstrap
from .quantities import CELLS, Quantity, Ratio
from .regimes import Key, Where, closed, in_words, regimes, stacked

_FAR = 1e300


@dataclass(frozen=True)
class Intervals:
    """The keywords of that name."""

    intervals: str | None = "delta"
    level: float = 0.95
    draws: int = 1000
    seed: int | None = 0
    n_jobs: int | None = None
    progress: bool | None = None
    estimated: Fit | None = field(default=None, compare=False)  # the fit to resample, if the data are now others
    _drawn: list[tuple[Floats, str]] = field(default_factory=list, compare=False)

    def bootstrap(self, fit: Fit) -> tuple[Floats, str]:
        """One set of draws serves every group and wave of a call."""
        if not self._drawn:
            self._drawn.append(bootstrap(self.estimated or fit, self.draws, self.seed, self.n_jobs, self.progress))
        return self._drawn[0]

    def __post_init__(self) -> None:
        require_choice("intervals", self.intervals, ("delta", "fieller", "bootstrap", None))
        if isinstance(self.level, int) and self.level in (1, 2):
            raise OptionError(f"level={self.level} is no coverage, such as 0.95. For level 2, pass between=True.")
        normal_multiple(self.level)
        require_whole_number("draws", self.draws, 2)
        if self.seed is not None:
            require_whole_number("seed", self.seed, 0)
        require_jobs(self.n_jobs)


class Bands(NamedTuple):
    values: Floats  # the estimate, its standard error, and the lower and upper limit, on the first axis
    level: float
    method: str


def bands(quantity: Quantity, method: Intervals) -> Bands:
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
        elif method.intervals == "fieller":
            values[1:] = _fieller(quantity, multiple)
            words = f"{percent} intervals by Fieller's method."
        elif method.intervals == "bootstrap":
            draws, words = _draws(quantity, method)
            values[1:] = _percentiles(draws, estimate, method.level)
            words = f"{percent} {words}"
    values[:, quantity.undetermined() | ~np.isfinite(estimate)] = np.nan
    return Bands(values + 0.0, method.level, words)


def _fieller(ratio: Quantity, multiple: float) -> Floats:
    """Of an unbounded set, the piece around the estimate. The other belongs to unstable dynamics."""
    if not isinstance(ratio, Ratio):
        raise OptionError("intervals='fieller' is for long_run_effects(). Here, choose 'delta' or 'bootstrap'.")
    variance, covariance, log_variance = ratio.sampling_moments()

    def distances(scale: Floats | float, shift: Floats | float) -> Floats:
        """How far d can fall and rise before `(scale d + shift)^2` passes its bound."""
        curvature, slope = scale**2 - multiple**2 * log_variance, scale * shift + multiple**2 * covariance
        spread = multiple**2 * variance - shift**2
        # The roots of `curvature d^2 + 2 slope d - spread`, in a form that stays exact as the curvature passes 0.
        root = np.sqrt(slope**2 + curvature * spread)
        return np.array([np.where(divisor > 0, spread / divisor, np.inf) for divisor in (root - slope, root + slope)])

    reach = distances(1.0, 0.0)
    if len(ratio.part.lags) > 1:
        # Where the bias is as large as D itself, the first interval is unbounded already.
        reach = np.where(log_variance < 1, np.maximum(reach, distances(1 - log_variance, covariance)), reach)
    below, above = np.where(variance == 0, 0.0, reach)
    return np.array([np.sqrt(variance), ratio.estimate - below, ratio.estimate + above])


def _draws(quantity: Quantity, method: Intervals) -> tuple[Floats, str]:
    fit, part = quantity.fit, quantity.part
    if method.draws * max(quantity.size, len(fit.theta)) > 5 * CELLS:
        raise LimitError(
            f"The draws would hold more than {5 * CELLS:,} numbers. Ask for fewer draws or steps, or choose "
            "variables with cause= and effect=."
        )
    thetas, scheme = method.bootstrap(fit)
    rows, kind = np.array([part.values(theta) for theta in thetas]), "percentile"
    if isinstance(quantity, Ratio) and len(part.lags) > 1:
        # Persistence is underestimated once in the fit and once more in each draw. Wild draws do not set the bias.
        typical = np.clip(rows, *np.quantile(rows, [0.01, 0.99], axis=0)).mean(axis=0)
        rows, kind = rows - 2 * (typical - part.values(fit.theta)), "bias-corrected percentile"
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


def tidy(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each cell of frames that share their labels. Rows lead, unless the columns have more levels."""
    first = next(iter(frames.values()))
    is_by_row = first.index.nlevels >= first.columns.nlevels
    slow, fast = (first.index, first.columns) if is_by_row else (first.columns, first.index)
    keys = slow.repeat(len(fast)), fast.take(np.tile(np.arange(len(fast)), len(slow)))
    levels = [key.get_level_values(level) for key in keys for level in range(key.nlevels)]
    columns = [
        level.to_series(index=pd.RangeIndex(first.size), name="time" if level.name is None else level.name)
        for level in levels
    ]
    columns += [
        pd.Series(frame.to_numpy().ravel("C" if is_by_row else "F"), name=name) for name, frame in frames.items()
    ]
    return pd.concat(columns, axis=1)


def titled_html(title: str, frame: pd.DataFrame) -> str:
    return f"<p>{escape(title)}</p>{frame.to_html(max_rows=60, max_cols=30)}"


@dataclass(frozen=True, eq=False, repr=False)
class Estimated:
    """Frames with the same labels. NaN marks what the fit does not determine, or what does not exist.

    Attributes
    ----------
    estimate, std_err, lower, upper : DataFrame
        The estimates, their standard errors and the limits of their intervals.
    level : float
        The coverage of each interval.
    description, method : str
        What the numbers are, and how the intervals were found.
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

    def __repr__(self) -> str:
        return f"{self.description} {self.method}\n{self.table!r}"

    def _repr_html_(self) -> str:
        return titled_html(f"{self.description} {self.method}", self.table)


def labelled(
    found: Bands, index: pd.Index, columns: pd.Index, description: str
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, pd.DataFrame, float, str, str]:
    """The fields of an Estimated."""
    values = found.values.reshape(4, len(index), len(columns))
    estimate, std_err, lower, upper = (pd.DataFrame(part, index, columns, copy=False) for part in values)
    return estimate, std_err, lower, upper, found.level, description, found.method


Found = TypeVar("Found", bound=Estimated)


def views_for(fit: Fit, where: Where, method: Intervals, kinds: Collection[str]) -> dict[Key, Fit]:
    if method.intervals == "bootstrap" and where.unit is not None and any(row.random for row in fit.table.rows):
        raise OptionError("A bootstrap draws other units, and so says nothing of this one. Use intervals='delta'.")
    return regimes(fit, where, kinds)


def joined(parts: Mapping[Key, Found]) -> Found:
    """One table of those of several groups or waves."""
    first = next(iter(parts.values()))
    if () in parts:
        return first
    frames = {
        name: stacked({key: getattr(part, name) for key, part in parts.items()})
        for name in ("estimate", "std_err", "lower", "upper")
    }
    return replace(first, **frames)


def described(found: Found, fit: Fit, where: Where) -> Found:
    """With the level, group, wave and unit that the caller named."""
    words = in_words(fit, where)
    if fit.written.has_level_blocks and not where.between:
        words += " This is level 1; between=True gives level 2."
    return replace(found, description=found.description + words) if words else found


def estimated_in_each(
    fit: Fit, where: Where, method: Intervals, compute: Callable[[Fit], Found], kinds: Collection[str] = ("path",)
) -> Found:
    views = views_for(fit, where, method, kinds)
    return described(joined({key: compute(closed(view)) for key, view in views.items()}), fit, where)
