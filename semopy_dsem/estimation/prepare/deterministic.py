"""Sources whose missing cells follow exactly from the others: traits of a unit, trends, seasons."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...system import Flags, Floats, Integers

_LONGEST_SEASON = 366
_EXACT = 1e-9
_EVIDENCE = 5  # windows beyond the number of coefficients


def fill_exact_sources(values: Floats, slots: list[int], bounds: Integers, is_ordered: bool) -> Floats:
    """Only between the first and the last row of a segment that has any value, so absent rows equal empty ones."""
    gappy = [slot for slot in slots if np.isnan(values[:, slot]).any()]
    if not gappy:
        return values
    place, lengths, is_present = np.arange(len(values)), np.diff(bounds), ~np.isnan(values).all(axis=1)
    first = np.repeat(np.minimum.reduceat(np.where(is_present, place, len(values)), bounds[:-1]), lengths)
    last = np.repeat(np.maximum.reduceat(np.where(is_present, place, -1), bounds[:-1]), lengths)
    age = np.where(place <= last if is_ordered else is_present, place - first, -1)
    values = values.copy()
    for slot in gappy:
        column = values[:, slot]
        if np.fmin.reduce(column) == np.fmax.reduce(column):
            column[age >= 0] = np.fmax.reduce(column)
        elif is_ordered and not np.isnan(column).all():
            filled = (_filled(column, np.array(lags), age) for lags in _candidate_lags(column, age))
            column[:] = next((one for one in filled if one is not None), column)
    return values


def _candidate_lags(column: Floats, age: Integers) -> Iterator[tuple[int, ...]]:
    yield from ((0, 1), (0, 1, 2))
    head, ages = column[:5000], age[:5000]
    for season in range(3, min(_LONGEST_SEASON, int(ages.max())) + 1):
        if not (np.abs(head[season:] - head[:-season])[ages[season:] >= season] > 0).any():
            yield 0, season


def _filled(column: Floats, lags: Integers, age: Integers) -> Floats | None:
    """The column completed by a linear recurrence on these lags, if one holds without error."""
    origin, cells = np.fmax.reduce(column), np.flatnonzero(age >= lags[-1])[:, None] - lags
    spread = origin - np.fmin.reduce(column)
    scaled = (column - origin) / spread
    windows = scaled[cells][_is_whole(scaled, cells)]
    if len(windows) < len(lags) + _EVIDENCE or not np.ptp(windows[:, 0]):
        return None
    design = np.column_stack([windows[:, 1:], np.ones(len(windows))])
    coefficients = np.linalg.lstsq(design, windows[:, 0], rcond=None)[0]
    weights, constant = np.append(1.0, -coefficients[:-1]), coefficients[-1]
    if np.abs(windows @ weights - constant).max() > _EXACT:
        return None
    waiting = cells
    while True:
        waiting = waiting[~_is_whole(scaled, waiting)]
        unknown = np.isnan(scaled[waiting])
        rows, terms = np.nonzero(unknown & (unknown.sum(axis=1) == 1)[:, None] & (np.abs(weights) > 1e-3))
        if not len(rows):
            break
        scaled[waiting[rows, terms]] = (constant - np.nan_to_num(scaled[waiting[rows]]) @ weights) / weights[terms]
    # A step that falls inside a gap obeys the recurrence on both sides of it, but not across.
    if (np.abs(scaled[cells] @ weights - constant) > 100 * _EXACT).any():
        return None
    return np.where(np.isnan(column), origin + spread * scaled, column)


def _is_whole(column: Floats, cells: Integers) -> Flags:
    return np.asarray(~np.isnan(column[cells]).any(axis=1))
