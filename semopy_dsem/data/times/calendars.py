"""The clocks by which a column of times might be regular, most telling first."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...system import Floats
from .clocks import (
    Amended,
    BusinessDays,
    Clock,
    Counter,
    Days,
    Durations,
    Fractions,
    HalfMonths,
    Instants,
    Months,
    Periods,
    Ticks,
    YearWeeks,
    Zone,
    first_days,
)

_LAST_DAY = 30
_ROUNDING = 0.07  # of a step: months written as 1980.08, 1980.17 are 0.04 off


class Reading(NamedTuple):
    ticks: Ticks
    clock: Clock


class WeekendStrays(Exception):
    """Its argument holds the positions of a few weekend dates among business days."""


def counts_of(times: pd.Index) -> Ticks:
    """Numbers that sort as the times do."""
    if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return times.array.view("i8")  # type: ignore[return-value]
    return times.to_numpy()


def readings(times: pd.Index) -> Iterator[Reading]:
    counts = counts_of(times)
    if isinstance(times, pd.DatetimeIndex):
        yield from _of_timestamps(times)
    elif isinstance(times.dtype, pd.PeriodDtype):
        yield Reading(counts, Periods(times.dtype))
    elif isinstance(times, pd.TimedeltaIndex):
        yield Reading(counts, Durations(times.unit))
    elif times.dtype.kind == "f":
        yield from _of_reals(times.to_numpy())
    else:
        yield Reading(counts, Counter())


def _of_reals(times: Floats) -> Iterator[Reading]:
    distinct = np.unique(times)
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-12 * np.abs(distinct).max()]
    if not len(gaps) or np.ptp(distinct) > 1e15 * gaps.min():
        return
    rough = gaps[gaps < 1.5 * gaps.min()].mean()
    measured = gaps.sum() / np.rint(gaps / rough).sum()
    simple = [float(Fraction(rough).limit_denominator(most)) for most in (12, 52, 366)]
    for tick in [*(tick for tick in simple if abs(tick - rough) < 0.1 * rough), measured]:
        ticks = np.rint((times - distinct[0]) / tick)
        origins = times - ticks * tick
        if np.ptp(origins) <= 2 * _ROUNDING * tick:
            origin = float(np.median(origins))
            aligned = round(2 * origin / tick) * tick / 2
            clock = Fractions(aligned if np.abs(origins - aligned).max() <= _ROUNDING * tick else origin, float(tick))
            whole = ticks.astype(np.int64)
            yield Reading(whole, _amended(clock, whole, pd.Index(times)))
            return


def _amended(clock: Clock, ticks: Ticks, labels: pd.Index) -> Clock:
    """A clock that gives back the caller's own labels where they are a little off its own."""
    distinct, first = np.unique(ticks, return_index=True)
    differs = np.asarray(clock.labels(distinct) != labels[first])
    return Amended(clock, distinct[differs], labels[first[differs]]) if differs.any() else clock


def _of_timestamps(times: pd.DatetimeIndex) -> Iterator[Reading]:
    utc = (counts_of(times), Zone(times.unit, times.tz, local=False))
    opening = np.diff(utc[0][:10])
    within_days = len(opening) == 9 and opening.min() > 0 and opening.max() < utc[1].day // 2
    if within_days:
        yield Reading(utc[0], Instants(utc[1]))
    local = (counts_of(times.tz_localize(None)), Zone(times.unit, times.tz, local=True))
    views = [utc] if times.tz is None else [local, utc]
    for counts, zone in views:
        yield from _of_calendar(times, counts, zone)
    for counts, zone in reversed(views):
        yield Reading(counts, Instants(zone))


def _of_calendar(times: pd.DatetimeIndex, counts: Ticks, zone: Zone) -> Iterator[Reading]:
    days = counts // zone.day
    times_of_day = counts - days * zone.day
    time_of_day = int(times_of_day.min())
    spread = int(times_of_day.max()) - time_of_day
    # Where clocks go forward at midnight, that day starts at one o'clock.
    same_time = spread == 0 or (spread == zone.day // 24 and Days(zone, time_of_day).labels(days).equals(times))
    opening = np.diff(days[:50])
    if (opening == 1).sum() <= len(opening) / 2:
        yield from _of_months(times, days, zone, time_of_day, same_time=same_time)
        years = days.view("M8[D]").astype("M8[Y]").view(np.int64)
        weeks, days_over = np.divmod(days - first_days(12 * years), 7)
        if same_time and np.ptp(years) and not days_over.any():
            per_year = max(52, int(weeks.max()) + 1)
            yield Reading(years * per_year + weeks, YearWeeks(zone, time_of_day, per_year))
    if same_time:
        if _are_business_days(days):
            yield Reading((days + 3) // 7 * 5 + (days + 3) % 7, BusinessDays(zone, time_of_day))
        yield Reading(days, Days(zone, time_of_day))


def _of_months(times: pd.Index, days: Ticks, zone: Zone, time_of_day: int, *, same_time: bool) -> Iterator[Reading]:
    codes, distinct = pd.factorize(days)
    months = distinct.view("M8[D]").astype("M8[M]").view(np.int64)
    in_month = distinct - first_days(months)
    usual = int(np.bincount(in_month).argmax())
    anchors = [Months(zone, time_of_day, day) for day in (_LAST_DAY, int(in_month.max()))]
    business = [Months(zone, time_of_day, _LAST_DAY, "backward"), Months(zone, time_of_day, 0, "forward")]
    rolled = [Months(zone, time_of_day, usual, roll) for roll in ("forward", "backward")]
    if same_time:
        for clock in anchors + business + rolled:
            if (clock.days(months) == distinct).all():
                yield Reading(months[codes], clock)
                return
    near = [Months(zone, time_of_day, usual)] if in_month.min() >= 13 and in_month.max() <= 15 else []
    if same_time and np.is_busday(distinct.view("M8[D]")).all():  # a market's first or last open day
        offsets = {clock: np.abs(clock.days(months) - distinct) for clock in business}
        near += [clock for clock, offset in offsets.items() if offset.max() <= 5 and (offset == 0).mean() >= 0.7]
    for clock in near:
        yield Reading(months[codes], _amended(clock, months[codes], times))
    for pair in ((0, 14), (0, 15), (14, _LAST_DAY)) if same_time else ():
        halves = months * 2 + (in_month > pair[0])
        if (HalfMonths(zone, time_of_day, pair).days(halves) == distinct).all():
            yield Reading(halves[codes], HalfMonths(zone, time_of_day, pair))


def _are_business_days(days: Ticks) -> bool:
    if ((days[:700] + 3) % 7 >= 5).sum() >= 100:
        return False
    weekdays = (days + 3) % 7  # Monday is 0
    seen = np.bincount(weekdays, minlength=7)
    weekend = seen[5:].sum()
    if weekend and weekend * 10 <= seen[:5].min():
        raise WeekendStrays(np.flatnonzero(weekdays >= 5))
    if weekend:
        return False
    # Mondays, Wednesdays and Fridays are no business calendar, but a short series may lack a weekday by chance.
    return bool(seen[:5].all() or (len(days) < 10 and seen[0] and seen[4] and np.count_nonzero(seen) == 4))
