"""Which columns or index levels say the unit, day and time of a row."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import DataError, OptionError
from ..system import Integers
from .columns import Header, tidy_name
from .messages import FILE_ROWS, listing, row_name, shown

TIME_NAMES = frozenset(
    {"time", "t", "date", "datetime", "timestamp", "period", "year", "quarter", "month", "week", "day", "wave"}
    | {"occasion", "beep"}
)


@dataclass(frozen=True)
class Keys:
    """One entry for each row of the frame."""

    unit: pd.Index | None
    day: pd.Index | None
    time: pd.Index
    by_row_number: bool  # nothing names the time: it is an anonymous index of integers
    group: pd.Index | None = None


def is_dated(dtype: Any) -> bool:
    return dtype.kind == "M" or isinstance(dtype, pd.PeriodDtype)


def find_keys(frame: pd.DataFrame, header: Header, named: dict[str, Hashable], *, ordered: bool) -> Keys:
    """`named` maps the roles that the caller gave ("unit", "day", "time") to names."""
    index = frame.index
    found: dict[str, pd.Index] = {}
    spare = list(range(index.nlevels))
    for role, name in named.items():
        if not isinstance(name, str | int | np.integer) or isinstance(name, bool):
            raise OptionError(f"{role}= takes the name of one column or index level, not a {type(name).__name__}.")
        if twin := next((other for other in found if named[other] == name), None):
            raise OptionError(f"{twin}= and {role}= both name {shown(name)}. Each needs a column of its own.")
        position = header.find(name)
        if name in index.names:
            level = list(index.names).index(name)
            spare.remove(level)
            if position is None:
                found[role] = index.get_level_values(level)
                continue
        if position is None:
            levels = [label for label in index.names if label is not None]
            Header([*frame.columns, *levels]).require([name], f"{role}={shown(name)}, but the data have")
            raise DataError(f"{role}={shown(name)} must be spelt exactly as the index level is: {levels}.")
        found[role] = column_as_index(frame.iloc[:, position])
    if index.nlevels > 1:
        found |= _default_levels(index, spare, found, ordered=ordered)
    if "time" in found:
        return Keys(found.get("unit"), found.get("day"), found["time"], False, found.get("group"))
    if index.nlevels == 1 and spare:
        time = index.get_level_values(0)
        return Keys(
            found.get("unit"),
            found.get("day"),
            time,
            time.name in (None, *FILE_ROWS) and time.dtype.kind in "iu",
            found.get("group"),
        )
    if ordered:
        raise DataError("Nothing says when each row was observed. Name the column of times with time=.")
    return Keys(found.get("unit"), found.get("day"), pd.RangeIndex(len(frame)), True, found.get("group"))


def column_as_index(column: pd.Series) -> pd.Index:
    if column.dtype == np.float16:  # pandas has no such index
        column = column.astype(np.float32)
    index: pd.Index = pd.Index(column.copy(), dtype=column.dtype, tupleize_cols=False)
    return index


def _default_levels(
    index: pd.Index, spare: list[int], found: dict[str, pd.Index], *, ordered: bool
) -> dict[str, pd.Index]:
    if index.nlevels > 3:
        if ordered and "time" not in found:
            raise DataError(
                f"The index has {index.nlevels} levels, but only (unit, time) and (unit, day, time) are understood. "
                "Name the levels to use with unit=, day= and time=."
            )
        return {}
    roles = ("unit", "time") if index.nlevels == 2 else ("unit", "day", "time")
    wanted = [role for role in roles if role not in found]
    if len(wanted) == len(spare):
        levels = dict(zip(wanted, spare, strict=True))
    else:
        levels = {role: roles.index(role) for role in wanted if roles.index(role) in spare}
    taken = {role: index.get_level_values(level) for role, level in levels.items()}
    if "unit" in taken and (is_dated(taken["unit"].dtype) or str(taken["unit"].name).casefold() in TIME_NAMES):
        if not ordered:
            del taken["unit"]
            return taken
        raise DataError(
            f"A MultiIndex is read as ({', '.join(roles)}), but level {levels['unit']} of {list(index.names)} looks "
            "like a time, not a unit. Name the levels with unit=, day= and time=. If the levels together give "
            "one time, as a year and a quarter do, combine them with pandas.PeriodIndex.from_fields."
        )
    return taken


def factorize(key: pd.Index) -> tuple[Integers, pd.Index]:
    """Each entry's position among the distinct entries, and those."""
    return cast("tuple[Integers, pd.Index]", key.factorize())


def group_codes(key: pd.Index, role: str) -> tuple[Integers, pd.Index]:
    """The sorted distinct labels of a unit or day key, and each row's position among them (-1 if it has none)."""
    try:
        codes, labels = factorize(key)
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"The {role} column must hold plain labels such as numbers or names ({error}).") from None
    if isinstance(labels, pd.CategoricalIndex) and not labels.ordered:
        labels = labels.astype(labels.categories.dtype)
    try:
        order = labels.argsort()
    except (TypeError, ValueError):
        order = np.argsort([repr(label) for label in labels])
    if labels.dtype.kind in "OU":
        order = _without_blanks(labels, order, role)
    rank = np.full(len(labels) + 1, -1, dtype=np.intp)
    rank[order] = np.arange(len(order))
    return rank[codes], labels[order].set_names([key.name] * labels.nlevels)


def _without_blanks(labels: pd.Index, order: Integers, role: str) -> Integers:
    """Blank text is no label. Labels that differ only in spacing or type would split a unit silently."""
    texts = pd.Index(list(map(tidy_name, labels.tolist())), dtype=object)
    blank = np.asarray(texts == "")
    if (twins := texts.duplicated(keep=False) & ~blank).any():
        pair = labels[texts == texts[twins][0]]
        raise DataError(
            f"The {role} labels {shown(pair[0])} and {shown(pair[1])} differ only in spacing or type. "
            "Spell them alike, for example with .astype(str).str.strip()."
        )
    return order[~blank[order]]


def refuse_missing(role: str, name: Hashable, rows: Integers, index: pd.Index) -> None:
    if len(rows):
        where = listing((row_name(index, row) for row in rows), len(rows))
        if pd.isna(index[rows[:1]].to_flat_index()).any():
            where = "the rows at positions " + listing(map(str, rows), len(rows))
        raise DataError(
            f"The {role}{'' if name is None else f' ({shown(name)})'} is missing where there are data: {where}. "
            f"Fill in the {role}, or drop these rows."
        )


def is_blank(key: pd.Index) -> NDArray[np.bool_]:
    blank = np.asarray(key.isna())
    if key.dtype.kind in "OU" and not is_dated(key.dtype):
        blank = blank | np.array([isinstance(label, str) and not label.strip() for label in key.tolist()])
    return blank
