"""Labelled estimates with intervals, by the delta method or a bootstrap."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from ..errors import LimitError
from ..options import normal_multiple, require_choice, require_jobs, require_whole_number
from ..system import Floats
from .bootstrap import bootstrap
from .quantities import CELLS, Quantity
from .simulation import require_seed

_FAR = 1e300


class IntervalOptions(TypedDict, total=False):
    intervals: str | None
    level: float
    draws: int
    seed: int | None
    n_jobs: int | None
    progress: bool | None


@dataclass(frozen=True)
class Method:
    intervals: str | None = "delta"
    level: float = 0.95
    draws: int = 1000
    seed: int | None = 0
    n_jobs: int | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        require_choice("intervals", self.intervals, ("delta", "bootstrap", None))
        normal_multiple(self.level)
        require_whole_number("draws", self.draws, 2)
        require_seed(self.seed)
        require_jobs(self.n_jobs)

    @classmethod
    def of(cls, options: IntervalOptions) -> Method:
        for name in options:
            require_choice("keyword", name, list(IntervalOptions.__annotations__))
        return cls(**options)


class Bands(NamedTuple):
    values: Floats  # the estimate, its standard error, and the lower and upper limit, on the first axis
    level: float
    method: str


def bands(quantity: Quantity, method: Method) -> Bands:
    """NaN for whatever the fit does not determine."""
    estimate, level = quantity.estimate, f"{100 * method.level:g}%"
    values = np.full((4, *quantity.shape), np.nan)
    values[0], words = estimate, "No intervals."
    with np.errstate(all="ignore"):
        if method.intervals == "delta":
            errors, multiple = quantity.delta_errors(), normal_multiple(method.level)
            values[1:] = errors, estimate - multiple * errors, estimate + multiple * errors
            words = f"{level} intervals by the delta method."
        elif method.intervals == "bootstrap":
            if method.draws * max(quantity.size, len(quantity.fit.theta)) > 5 * CELLS:
                raise LimitError(
                    f"The draws would hold more than {5 * CELLS:,} numbers. Ask for fewer draws or steps, or choose "
                    "variables with cause= and effect=."
                )
            thetas, scheme = bootstrap(quantity.fit, method.draws, method.seed, method.n_jobs, method.progress)
            draws = np.concatenate(list(quantity.at(np.array([quantity.part.values(theta) for theta in thetas]))))
            values[1:] = _percentiles(draws, estimate, method.level)
            words = f"{level} percentile intervals from {len(draws):,} bootstrap draws of {scheme}."
    values[:, quantity.undetermined() | ~np.isfinite(estimate)] = np.nan
    return Bands(values + 0.0, method.level, words)


def _percentiles(draws: Floats, estimate: Floats, level: float) -> Floats:
    """A draw without a value, such as a long-run effect of unstable dynamics, counts as infinitely large."""
    is_finite = np.isfinite(draws)
    errors = np.where(is_finite.all(axis=0), (draws - estimate).std(axis=0, ddof=1), np.inf)
    ranked = np.sort(np.where(is_finite, draws, np.copysign(_FAR, estimate)).reshape(len(draws), -1).T.copy())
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
    """Four frames with the same labels. NaN marks what the fit does not determine, or what does not exist."""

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
