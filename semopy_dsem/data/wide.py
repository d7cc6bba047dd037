"""Wide panels, with a row for each unit and columns such as x1, x2 and x3 for the waves of x."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ..errors import DataError
from ..options import FitOptions
from ..phrases import listed
from .columns import Header, tidy_name
from .keys import key_names, names_a_time, require_column
from .messages import FILE_ROWS, shown
from .times import joint_name

_MARK = r"(?i:t|w|v|wave|time)"
_SEPARATOR = r"[ _.]?"


def wave_columns(labels: Iterable[Hashable], names: Collection[str]) -> dict[str, dict[int, str]]:
    """For each of the `names` that is no column, the columns that hold its waves, by their number.

    Empty unless some name has two waves.
    """
    present = dict.fromkeys(map(tidy_name, labels))
    absent = [name for name in names if tidy_name(name) not in present]
    unused = [label for label in present if label not in names and any(map(str.isdigit, label))] if absent else []
    found: dict[str, dict[int, str]] = {}
    owners: dict[str, str] = {}
    for name in absent:
        stub = tidy_name(name)
        for label in (label for label in unused if stub in label):
            if (wave := _wave(label, stub)) is None:
                continue
            if owners.setdefault(label, name) != name:
                raise DataError(
                    f"Column {shown(label)} could be a wave of {shown(owners[label])} or of {shown(name)}. Set the "
                    f"wave apart in the names of the columns, as in '{name}_1'."
                )
            if found.setdefault(name, {}).setdefault(wave, label) != label:
                raise DataError(
                    f"Columns {shown(found[name][wave])} and {shown(label)} could both be wave {wave} of "
                    f"{shown(name)}. Rename or drop one."
                )
    return found if any(len(waves) > 1 for waves in found.values()) else {}


def _wave(label: str, stub: str) -> int | None:
    after = rf"{re.escape(stub)}{_SEPARATOR}(?:{_MARK}{_SEPARATOR})?(\d{{1,9}})"
    before = rf"{_MARK}(\d{{1,9}}){_SEPARATOR}{re.escape(stub)}"
    match = re.fullmatch(after, label, re.ASCII) or re.fullmatch(before, label, re.ASCII)
    return None if match is None else int(match[1])


def as_long(
    frame: pd.DataFrame, columns: Sequence[str], outcomes: Collection[str], options: FitOptions
) -> tuple[pd.DataFrame, FitOptions]:
    """A wide frame with one row for each unit and wave, on an index of both, and the options that read it.

    A frame is wide if it has no times, and one of the model's `outcomes` has waves instead of a column. Its other
    `columns` are repeated in every wave. Any other frame is returned as it is.
    """
    if frame.columns.nlevels == 2 and frame.columns.get_level_values(1).dtype.kind in "iu":  # as unstack leaves them
        frame = frame.set_axis(["_".join(map(str, pair)) for pair in frame.columns], axis=1)
    labels = [*frame.columns.tolist(), *(name for name in frame.index.names if name is not None)]
    if set(columns).issubset(labels) or options.day is not None or isinstance(options.time, tuple):
        return frame, options
    read = list(dict.fromkeys([*columns, *map(str, key_names(options.group))]))
    stubs, header = wave_columns(labels, read), Header(frame.columns.tolist())
    has_times = options.time in labels or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    if has_times or stubs.keys().isdisjoint(outcomes):
        return frame, options

    def column(name: Hashable) -> pd.Index:
        return require_column(frame, header, name, "The data have")

    ids = [column(name) for name in key_names(options.unit)]
    units = _units(ids, frame.index, next(iter(stubs.items())))
    waves = sorted({wave for found in stubs.values() for wave in found})
    rows = np.repeat(np.arange(len(frame)), len(waves))
    long = pd.DataFrame({name: column(name).take(rows) for name in read if name not in stubs}, range(len(rows)))
    for name, found in stubs.items():
        places = {label: np.arange(waves.index(wave), len(rows), len(waves)) for wave, label in found.items()}
        parts = [pd.Series(column(label), at) for label, at in places.items()]
        long[name] = pd.concat(parts)
        if any(isinstance(part.dtype, pd.CategoricalDtype) and not part.dtype.ordered for part in parts):
            long[name] = long[name].astype("category")  # which concat forgets if the waves' categories differ
    unit, time = str(units.name or "unit"), options.time or "wave"
    long.index = pd.MultiIndex.from_arrays([units.take(rows), np.tile(waves, len(frame))], names=[unit, time])
    return long, replace(options, unit=None, time=None)


def _units(ids: list[pd.Index], index: pd.Index, stub: tuple[str, dict[int, str]]) -> pd.Index:
    if not ids:
        is_label = (
            index.is_unique and index.nlevels == 1 and index.name not in FILE_ROWS and not names_a_time(index.name)
        )
        return index if is_label else pd.RangeIndex(len(index))
    units = ids[0] if len(ids) == 1 else pd.MultiIndex.from_arrays(ids).to_flat_index().rename(joint_name(ids))
    if len(repeats := units[units.duplicated() & units.notna()]):
        name, waves = stub
        raise DataError(
            f"The data have no column {shown(name)}, but they have {listed(map(shown, waves.values()))}, as a wide "
            f"panel does. That needs one row for each unit, and {shown(repeats[0])} has several."
        )
    return units
