"""The caller's choice of variables, and the pandas labels of the tables that answer it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..options import require_choice

Names: TypeAlias = str | Iterable[str] | None
TEXT: Any = pd.Index(["text"]).dtype  # the type that this version of pandas gives to names


def chosen(
    argument: str, names: Names, offered: Sequence[str], default: Sequence[str] | None = None
) -> tuple[str, ...]:
    if names is None:
        return tuple(offered if default is None else default)
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in listed:
        require_choice(argument, name, offered)
    if not listed or len(set(listed)) < len(listed):
        raise OptionError(f"{argument}={names!r} cannot be used. Give one or more variables, each once.")
    # A set has no order of its own.
    return tuple(sorted(listed, key=offered.index) if isinstance(names, set | frozenset) else map(str, listed))


def name_index(names: Sequence[str], name: str | None = None) -> pd.Index:
    """With their type given, which pandas takes twice as long to infer."""
    index: pd.Index = pd.Index(list(names), dtype=TEXT, name=name)
    return index


def frame_of(columns: dict[str, Any], texts: Sequence[str]) -> pd.DataFrame:
    """`texts` names the columns that are lists of names. Left to infer their type, pandas takes three times as long."""
    count = len(columns[texts[0]])
    cells = pd.array(np.array([cell for name in texts for cell in columns[name]], dtype=object), dtype=TEXT)
    typed = columns | {name: cells[i * count : (i + 1) * count] for i, name in enumerate(texts)}
    frame = pd.DataFrame(dict(enumerate(typed.values())), pd.RangeIndex(count), copy=False)
    frame.columns = _header(tuple(typed)).view()
    return frame


_header = lru_cache(maxsize=16)(name_index)


def product_index(**levels: Sequence[str] | range) -> pd.MultiIndex:
    """Every combination. Unlike pandas' own product it keeps the order of each level, so look-ups never warn."""
    indexes: Any = [pd.Index(level) if isinstance(level, range) else name_index(level) for level in levels.values()]
    codes = np.indices([len(index) for index in indexes]).reshape(len(indexes), -1)
    return pd.MultiIndex(indexes, list(codes), names=list(levels), verify_integrity=False)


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


@dataclass(frozen=True, eq=False, repr=False)
class Tables(ABC):
    """What a call on a result returns. It prints as a title, its tables and the warnings that the call gave."""

    warnings: tuple[str, ...] = field(default=(), kw_only=True)

    @abstractmethod
    def _contents(self) -> tuple[str, dict[str, pd.DataFrame]]:
        """The title, and each table by its heading, which may be empty."""

    def __repr__(self) -> str:
        title, tables = self._contents()
        parts = (f"\n{heading}\n{table!r}" if heading else repr(table) for heading, table in tables.items())
        return "\n".join([title, *parts, *(f"Warning: {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        title, tables = self._contents()
        parts = [f"<p>{escape(title)}</p>"]
        for heading, table in tables.items():
            parts.append(f"<h4>{heading}</h4>{table.to_html()}" if heading else table.to_html(max_rows=60, max_cols=30))
        return "".join([*parts, *(f"<p>Warning: {escape(warning)}</p>" for warning in self.warnings)])
