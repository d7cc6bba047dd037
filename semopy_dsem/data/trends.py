"""What `trend()` and `season()` are at any time: in the data, in the future, or in new data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..errors import DataError
from ..system import Floats, Integers
from .keys import is_row_numbers
from .times import Timeline, looks_dated, read_times

if TYPE_CHECKING:
    from .series import Series

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Trend:
    """Counts steps from 1 at the earliest time of the data, for all units alike.

    Where times restart each day, it counts on through the days. Where only row numbers tell the time, each unit
    starts at 1.
    """

    timeline: Timeline
    restarts: bool
    days: pd.Index | None  # if times restart each day
    steps_per_day: float

    @classmethod
    def of(cls, series: Series) -> Trend:
        timeline = series.timeline
        if timeline is None:
            raise DataError("trend() and season() follow time, but no unit has two rows. Check time= and unit=.")
        restarts = len(timeline.first) > 1 and series.frame_times is not None and is_row_numbers(series.frame_times)
        next_day = np.flatnonzero(np.diff(series.segment_unit) == 0)
        is_daily = len(next_day) > 0 and (restarts or (timeline.first[next_day + 1] <= timeline.last[next_day]).any())
        span = (timeline.last - (timeline.first if restarts else timeline.first.min())).max() / timeline.step + 1
        return cls(timeline, restarts, series.segment_days if is_daily else None, float(span))

    def starts(self, series: Series) -> Floats:
        """Its value in the first row of each segment of this series, which may be another than its own."""
        own = self.timeline
        if self.restarts:
            starts = np.ones(len(series.segment_unit))
        else:
            starts = (self.first_ticks(series) - own.first.min()) / own.step + 1
        if self.days is not None and series.segment_days is not None:
            numbers = _day_numbers(self.days.append(series.segment_days))
            starts = starts + self.steps_per_day * (numbers[len(self.days) :] - numbers[: len(self.days)].min())
        return np.asarray(starts, dtype=np.float64)

    def first_ticks(self, series: Series) -> Integers:
        """Where each segment of the series starts on this trend's clock."""
        if series.timeline is not None and series.timeline.clock.plain == self.timeline.clock.plain:
            return series.timeline.first
        return self.timeline.ticks_of(series.grid_index.get_level_values(-1)[series.segment_bounds[:-1]])

    def calendar_seasons(self, series: Series, segments: Integers, places: Integers) -> Floats:
        """The quarter, month, week, weekday (Monday is 1) or hour of the day, whichever one step is."""
        timeline = self.timeline
        if self.days is not None:
            return (self.starts(series)[segments] + places - 1) % self.steps_per_day + 1
        codes, ticks = pd.factorize(self.first_ticks(series)[segments] + places * timeline.step)
        times = timeline.clock.plain.labels(np.append(ticks, [ticks[0], ticks[0] + timeline.step]))
        if isinstance(times, pd.PeriodIndex):
            times = times.to_timestamp()
        seasons = _seasons(times[:-2], times[-1] - times[-2])
        if seasons is None:
            raise DataError(
                f"season() takes its period from the calendar, and times with steps of {series.step} have none. Give "
                "the period in steps, as in season(4) or season(12), or name a column of dates with time=."
            )
        return np.asarray(seasons, dtype=np.float64)[codes]


def _seasons(times: pd.Index, step: pd.Timedelta | float) -> pd.Index | Floats | None:
    if not isinstance(step, pd.Timedelta):  # fractional years, such as 1980.25
        per_year = round(1 / step)
        is_part = per_year > 1 and abs(per_year * step - 1) < 0.02 and times.min() >= 1000
        return np.floor(times.to_numpy() * per_year + 0.25) % per_year + 1 if is_part else None
    stamps = pd.DatetimeIndex(pd.Timestamp(0) + times if isinstance(times, pd.TimedeltaIndex) else times)
    days = step / _DAY
    if days < 0.9:
        return stamps.hour
    if days < 6:
        return stamps.day_of_week + 1
    if days < 12:
        return np.asarray((stamps.day_of_year - 1) // 7 + 1, dtype=np.float64).clip(max=52)
    if days < 85:
        return stamps.month
    return stamps.quarter if days < 300 else None


def _day_numbers(days: pd.Index) -> Floats:
    """Numbers and dates keep their distances, and other labels are counted."""
    if days.dtype.kind in "iuf" or looks_dated(days):
        days = read_times(days, str).typed
    if isinstance(days, pd.DatetimeIndex):
        return np.asarray((days - days.min()) / _DAY, dtype=np.float64).round()
    return np.asarray(days if days.dtype.kind in "iuf" else days.factorize(sort=True)[0], dtype=np.float64)
