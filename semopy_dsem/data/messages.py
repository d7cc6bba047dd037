"""How cells and rows are written in messages."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

SHOWN = 5
FILE_ROWS = ("file line", "sheet row")


def plain(value: Any) -> str:
    """A label as a person would write it."""
    if isinstance(value, tuple):
        return "(" + ", ".join(map(shown, value)) + ")"
    if isinstance(value, pd.Timestamp) and (value.hour, value.minute, value.second, value.microsecond) == (0, 0, 0, 0):
        return str(value).partition(" ")[0]
    text = str(value)
    return text if len(text) <= 60 else text[:57] + "..."


def shown(value: Any) -> str:
    """Like `plain`, with quotes around text."""
    return repr(plain(value)) if isinstance(value, str) else plain(value)


def lines_of(items: Iterable[str], total: int) -> str:
    """The first few items, each on an indented line."""
    rest = [f"and {total - SHOWN:,} more"] if total > SHOWN else []
    return "\n  ".join([*islice(items, SHOWN), *rest])


def row_name(index: pd.Index, position: int | np.integer[Any]) -> str:
    """A row of the caller's frame, by its label. `read_table` labels rows by their line in the file."""
    word = index.name if index.name in FILE_ROWS else "row"
    return f"{word} {shown(index[int(position)])}"


def label_text(label: Any) -> str:
    """A group or category as it is written in the names of parameters. The code 1.0 is 1."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    return plain(label) if isinstance(label, pd.Timestamp) else " ".join(str(label).split())
