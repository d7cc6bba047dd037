"""Signs that rows taken for one series are a panel: columns that cross as units and waves do, and jumps in level.

All columns and cells are in the order of the frame's index.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np
import pandas as pd

from ..errors import DataError
from ..system import Floats, Integers
from .keys import names_a_time, names_a_unit
from .messages import shown
from .times import are_years, looks_dated, named_part

INSIST = (
    "If the rows are consecutive times as they stand, say so by naming their index: "
    "frame.reset_index(drop=True).rename_axis('step') (--consecutive on the command line)."
)
_CALENDAR_CYCLES = (2, 4, 5, 7, 12, 24, 48, 52, 53, 60, 96, 365, 366)
_SURPRISE = 20  # repeats that two unrelated columns would be expected to share
_LEAST_RISES = 8
_MOSTLY = 0.7


def refuse_panel(columns: list[pd.Index], cells: Floats) -> None:
    labels = [_Labels(column) for column in columns]
    labels = [column for column in labels if 1 < len(column.counts) <= len(cells) / 1.5]
    for pair in combinations(labels, 2):
        slow, fast = sorted(pair, key=lambda column: len(column.changes))
        if _are_unit_and_wave(slow, fast):
            is_swapped = names_a_unit(fast.name) or (slow.is_time and not names_a_unit(slow.name))
            unit, time = (fast, slow) if is_swapped else (slow, fast)
            raise DataError(
                f"The rows look like a panel: the values of {shown(time.name)} recur for each {shown(unit.name)}. "
                f"As one series, lags would run from one unit into another. Pass unit={unit.name!r} and "
                f"time={time.name!r}. If the two columns together count the time of one series, pass "
                f"time={[slow.name, fast.name]!r}. {INSIST}"
            )
    for column in labels:
        if not column.is_in_blocks and (ends := column.cycle_ends()) is not None and _jumps(cells, ends):
            raise DataError(
                f"The rows look like a panel: column {shown(column.name)} starts again {len(ends):,} times, and "
                "the values jump there. Add a column of units, and pass it as unit=, with "
                f"time={column.name!r}. {INSIST}"
            )
        is_block = column.is_in_blocks and not column.is_time
        if names_a_unit(column.name) or (is_block and column.holds_labels and _jumps(cells, column.changes)):
            raise DataError(
                f"The rows look like a panel of {len(column.counts):,} units, named in column "
                f"{shown(column.name)}. As one series, lags would run from one unit into another. Pass "
                f"unit={column.name!r}, and time= if a column has the times. {INSIST}"
            )


def runs_on(cells: Floats, years: pd.Index, part: pd.Index) -> bool:
    """Whether the values, less their seasonal means, carry on from row to row and from year to year.

    They would not if the parts were units, or the years were ids.
    """
    table = pd.DataFrame(cells)
    table -= table.groupby(np.asarray(part)).transform("mean")
    correlations = (table * table.shift()).mean() / table.var()
    new_years = np.flatnonzero(np.diff(years))
    return bool((correlations.abs() * len(table) ** 0.5 > 2.5).any()) and not _jumps(table.to_numpy(), new_years)


class _Labels:
    """A column seen as labels."""

    def __init__(self, column: pd.Index) -> None:
        self.name, self._column = column.name, column
        self.codes, distinct = pd.factorize(column, use_na_sentinel=False)
        self.counts = np.bincount(self.codes)
        self.changes = np.flatnonzero(np.diff(self.codes))  # the last row of each run but the last
        self.is_in_blocks = len(self.changes) == len(self.counts) - 1
        known = pd.Index(distinct).dropna()
        self.holds_labels = known.dtype.kind != "f" or bool((known.to_numpy(np.float64) % 1 == 0).all())
        self.is_plainly_time = names_a_time(self.name) or looks_dated(known)
        self.is_time = self.is_plainly_time or (are_years(known) and not names_a_unit(self.name))

    def crosses(self, other: _Labels) -> bool:
        """Whether each pair of labels occurs once at most, and many do, beyond what chance would bring."""
        rows = len(self.codes)
        if self.counts.max() > len(other.counts) or other.counts.max() > len(self.counts):
            return False
        pairs = len(self.counts) * len(other.counts)
        expected_repeats = (self.counts @ self.counts) * (other.counts @ other.counts / rows**2) / 2
        if self.is_in_blocks and (other.codes == np.arange(rows) % len(other.counts)).all():
            return rows == pairs  # or else a cycle, such as weekdays, runs on through unrelated blocks
        if rows < 0.4 * pairs or expected_repeats < _SURPRISE:
            return False
        return len(pd.unique(self.codes * len(other.counts) + other.codes)) == rows

    def restarts(self, other: _Labels) -> bool:
        """Whether the other column rises within each of these blocks, and falls between them."""
        if not self.is_in_blocks or other._column.dtype.kind not in "iuf":
            return False
        steps = np.diff(other._column.to_numpy(np.float64, na_value=np.nan))
        within = np.delete(steps, self.changes)
        is_rising = (within >= 0).all() and np.count_nonzero(within) >= _LEAST_RISES
        return bool(is_rising and (steps[self.changes] < 0).mean() > _MOSTLY)

    def cycle_ends(self) -> Integers | None:
        """The rows after which this column counts from the start again, unless it is a cycle of the calendar."""
        steps = np.diff(self.codes)
        is_count = ((steps == 1) | (self.codes[1:] == 0)).all() and len(self.counts) not in _CALENDAR_CYCLES
        return np.flatnonzero(steps < 0) if is_count and not named_part(self.name) else None


def _are_unit_and_wave(slow: _Labels, fast: _Labels) -> bool:
    """In either order. A day beside its hours, or a yearly figure beside its months, is one series."""
    if fast.is_time and (not slow.holds_labels or (slow.is_in_blocks and slow.is_plainly_time)):
        return False
    return slow.crosses(fast) or (not slow.is_time and slow.restarts(fast))


def _jumps(cells: Floats, changes: Integers) -> bool:
    """Whether some variable changes far more after these rows than after the others."""
    if len(changes) < 3:
        return False
    with np.errstate(over="ignore"):
        squares = pd.DataFrame(np.diff(cells, axis=0) ** 2)
    between, within = squares.iloc[changes].median(), squares.drop(index=pd.Index(changes)).median()
    least_ratio = np.exp(8 / np.sqrt(len(changes)))  # about 3.5 standard errors of the log of a median square
    return bool(((between > least_ratio * within) & (within > 0)).any())
