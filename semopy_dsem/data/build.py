"""From the caller's frame to a Series."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..errors import DataError, DsemError, DsemWarning, LimitError
from ..options import FitOptions
from ..syntax import Specification
from ..system import Floats, Integers
from .columns import Header, numeric_columns, tidy_name
from .grid import Grid, lay_out
from .groups import with_groups
from .keys import TIME_NAMES, Keys, column_as_index, find_keys, group_codes, is_blank, is_dated, refuse_missing
from .messages import row_name, shown
from .series import Series
from .time_labels import read_times

ABSENT_CELLS = 250_000_000  # 2 GB of NaN; docs/data.md states it


@dataclass(frozen=True)
class _Groups:
    """The rows that have keys, and the segment of each."""

    index: pd.Index
    kept: Integers | None  # None for all
    segments: Integers | None  # None for one
    segment_unit: Integers
    units: pd.Index | None
    segment_day: Integers
    days: pd.Index | None

    def name_row(self, row: int) -> str:
        name = row_name(self.index, row if self.kept is None else self.kept[row])
        if self.segments is None or self.index.nlevels > 1:
            return name
        parts = (("unit", self.units, self.segment_unit), ("day", self.days, self.segment_day))
        keys = [f"{role} {shown(key[at[self.segments[row]]])}" for role, key, at in parts if key is not None]
        return f"{name} of {', '.join(keys)}"

    def keep(self, key: pd.Index) -> pd.Index:
        return key if self.kept is None else key[self.kept]


def series_for(specification: Specification, frame: pd.DataFrame, options: FitOptions) -> Series:
    keys = {"time": options.time, "unit": options.unit, "day": options.day, "group": options.group}
    return build_series(frame, specification.observed, **keys, ordered=specification.max_lag > 0)


def build_series(
    frame: pd.DataFrame,
    columns: Sequence[str],
    *,
    time: Hashable | None = None,
    unit: Hashable | None = None,
    day: Hashable | None = None,
    group: Hashable | None = None,
    ordered: bool = True,
) -> Series:
    """Put the frame's `columns` on a regular time grid.

    `time`, `unit` and `day` name columns or index levels. With `ordered=False`, for models without lags, rows are
    only grouped by unit: times and days are not read, and may repeat.
    """
    frame = as_frame(frame)
    header = Header(frame.columns.tolist())
    cells = numeric_columns(frame, header, columns)
    if not len(frame):
        raise DataError("The data have no rows.")
    named = {
        role: name
        for role, name in (("unit", unit), ("day", day), ("time", time), ("group", group))
        if name is not None
    }
    keys = find_keys(frame, header, named, ordered=ordered)
    groups = _group(keys, cells, frame.index, ordered=ordered)
    if not ordered:
        grid = _stack(groups, len(frame))
    elif keys.by_row_number:
        grid = _by_row_number(frame, keys, groups)
    else:
        grid = lay_out(groups.keep(keys.time), groups.segments, groups.name_row)
    frame_rows = grid.rows
    if groups.kept is not None:
        frame_rows = np.full(len(frame), -1, dtype=np.intp)
        frame_rows[groups.kept] = grid.rows
    series = Series(
        tuple(columns),
        _spread(cells, frame_rows, int(grid.bounds[-1])),
        grid.bounds,
        groups.segment_unit,
        groups.units,
        frame.index.copy(),
        frame_rows,
        keys.time.copy(),
        grid.timeline,
        None if groups.days is None else groups.days[groups.segment_day],
    )
    return series if keys.group is None else with_groups(series, keys.group)


def as_frame(data: object) -> pd.DataFrame:
    if isinstance(data, pd.Series):
        return data.to_frame()
    if not isinstance(data, pd.DataFrame):
        raise DataError(
            f"The data must be a pandas DataFrame with one column for each observed variable, "
            f"not {type(data).__name__}. Convert them with pandas.DataFrame(...), or read a file with read_table."
        )
    return data


def _group(keys: Keys, cells: Floats, index: pd.Index, *, ordered: bool) -> _Groups:
    given = {"unit": keys.unit, "day": keys.day if ordered else None}
    coded = {role: group_codes(key, role) for role, key in given.items() if key is not None}
    blanks = [(role, labels.name, codes < 0) for role, (codes, labels) in coded.items()]
    if ordered:
        blanks.append(("time", keys.time.name, is_blank(keys.time)))
    kept = None
    if blanks := [blank for blank in blanks if blank[2].any()]:
        filled = ~np.isnan(cells).all(axis=1)
        for role, name, blank in blanks:
            refuse_missing(role, name, np.flatnonzero(blank & filled), index)
        kept = np.flatnonzero(~np.logical_or.reduce([blank for _, _, blank in blanks]))
        if not len(kept):
            raise DataError("The data have only empty rows.")
        coded = {role: group_codes(key[kept], role) for role, key in given.items() if key is not None}
    one = np.zeros(1, np.intp)
    segments, units = coded.get("unit", (None, None))
    if "day" not in coded:
        return _Groups(index, kept, segments, one if units is None else np.arange(len(units)), units, one, None)
    day_codes, days = coded["day"]
    segments, pairs = pd.factorize(day_codes if segments is None else segments * len(days) + day_codes, sort=True)
    return _Groups(index, kept, segments, pairs // len(days), units, pairs % len(days), days)


def _stack(groups: _Groups, count: int) -> Grid:
    if groups.segments is None:
        return Grid(np.array([0, count]), np.arange(count), None)
    rows = np.empty(len(groups.segments), dtype=np.intp)
    rows[np.argsort(groups.segments, kind="stable")] = np.arange(len(rows))
    return Grid(np.concatenate([[0], np.cumsum(np.bincount(groups.segments))]), rows, None)


def _by_row_number(frame: pd.DataFrame, keys: Keys, groups: _Groups) -> Grid:
    """An anonymous index of integers is the time only if nothing else in the frame says otherwise."""
    numbers = groups.keep(keys.time)
    taken = [key.name for key in (keys.unit, keys.day) if key is not None]
    rivals = [
        column_as_index(frame.iloc[:, position])
        for position, (name, dtype) in enumerate(zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True))
        if name not in taken and (is_dated(dtype) or tidy_name(name).casefold() in TIME_NAMES)
    ]
    remedy = f"time={rivals[0].name!r}" if rivals else "time="
    if groups.segments is not None and numbers.is_unique:
        in_order = groups.segments[numbers.argsort()]
        if np.count_nonzero(np.diff(in_order)) >= len(groups.segment_unit):
            raise DataError(
                f"The rows of different {'days' if groups.units is None else 'units'} are interleaved and the index "
                f"only numbers the rows, so nothing says when each was observed. Name the time column with {remedy}."
            )
    try:
        grid = lay_out(numbers, groups.segments, groups.name_row)
    except DataError as error:
        raise DataError(f"{error}\nThe index was read as the time. To use a column instead, pass {remedy}.") from None
    for rival in rivals:
        _compare_with_column(grid, groups.keep(rival), groups)
    return grid


def _compare_with_column(grid: Grid, column: pd.Index, groups: _Groups) -> None:
    if is_blank(column).any():
        return
    try:
        places = lay_out(column, groups.segments, groups.name_row).rows
    except DsemError:
        if is_dated(column.dtype) or tidy_name(column.name).casefold() in ("date", "year"):
            _warn_if_backwards(grid, column, groups)
        return
    if (places != grid.rows).any():
        row = int(np.argmax(places != grid.rows))
        raise DataError(
            f"Without time=, the rows are taken in the order of the index, but column {shown(column.name)} gives "
            f"another order or other gaps ({shown(column[row])} in {groups.name_row(row)}). Pass "
            f"time={column.name!r}. If the index is the time, give it a name: frame.rename_axis('step')."
        )


def _warn_if_backwards(grid: Grid, column: pd.Index, groups: _Groups) -> None:
    try:
        times = read_times(column, groups.name_row).typed
    except DataError:
        return
    order = np.argsort(grid.rows)
    backwards = np.asarray(times[order[1:]] < times[order[:-1]]) & ~np.isin(grid.rows[order[1:]], grid.bounds)
    if backwards.any():
        warnings.warn(
            f"The rows are taken as consecutive times, but column {shown(column.name)} goes backwards in "
            f"{groups.name_row(int(order[1:][backwards][0]))}. If these are several series, pass unit= and time=.",
            DsemWarning,
            stacklevel=6,
        )


def _spread(cells: Floats, rows: Integers, size: int) -> Floats:
    if size != len(cells) or rows[0] != 0 or not (rows[1:] > rows[:-1]).all():
        if (size - len(cells)) * cells.shape[1] > ABSENT_CELLS:
            raise LimitError(
                f"The gaps in time would add {size - len(cells):,} rows of {cells.shape[1]} columns, and the limit is "
                f"{ABSENT_CELLS:,} cells. If the data come in bursts, name the column that numbers them with day=."
            )
        sources = np.full(size + 1, -1, dtype=np.intp)
        sources[rows] = np.arange(len(rows))
        absent = np.flatnonzero(sources[:-1] < 0)
        cells = np.take(cells.T, sources[:-1], axis=1, mode="clip").T
        cells[absent] = np.nan
    cells.flags.writeable = False
    return cells
