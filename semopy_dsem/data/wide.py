"""Wide panels, with a row for each unit and columns such as x1, x2 and x3 for the waves of x."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from ..errors import DataError
from ..phrases import listed
from .columns import Header, tidy_name
from .messages import shown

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


def to_long(
    frame: pd.DataFrame,
    stubs: dict[str, dict[int, str]],
    constant: Sequence[Hashable],
    unit: Sequence[Hashable],
    time: Hashable,
) -> pd.DataFrame:
    """One row for each unit and wave, on an index of both. The `constant` columns are repeated in every wave.

    Units are named by the `unit` columns, or else by the frame's index.
    """
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named, drop=False).set_axis(frame.index) if named else frame
    header = Header(frame.columns.tolist())
    if unit:
        ids = frame.iloc[:, header.require(unit)]
        units = pd.MultiIndex.from_frame(ids).to_flat_index() if len(unit) > 1 else pd.Index(ids.iloc[:, 0])
    else:
        units = frame.index.to_flat_index() if frame.index.is_unique else pd.RangeIndex(len(frame))
    if len(repeats := units[units.duplicated() & units.notna()]):
        raise DataError(
            f"The data have no column {shown(next(iter(stubs)))}, but {listed(map(shown, next(iter(stubs.values())).values()))}, "
            f"so they were read as a wide panel. That needs one row for each unit, and {shown(repeats[0])} has several."
        )
    waves = sorted({wave for columns in stubs.values() for wave in columns})
    rows = np.tile(np.arange(len(frame)), len(waves))
    long = frame.iloc[rows, header.require(constant)].reset_index(drop=True)
    for name, columns in stubs.items():
        found = dict(zip(columns, header.require(list(columns.values())), strict=True))
        parts = {k: frame.iloc[:, found[wave]].to_frame(name) for k, wave in enumerate(waves) if wave in found}
        placed = [part.set_axis(np.arange(len(frame)) + k * len(frame)) for k, part in parts.items()]
        long[name] = pd.concat(placed)[name]
    levels = [units.take(rows), np.repeat(waves, len(frame))]
    long.index = pd.MultiIndex.from_arrays(levels, names=[units.name or "unit", time])
    return long.iloc[np.argsort(rows, kind="stable")]
