"""Finding the table in rows as people lay them out: under a title, with empty rows, above a note."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import DataError
from ..system import Integers
from .columns import Header, tidy_name
from .keys import TIME_NAMES
from .messages import shown

HEADER_SEARCH_ROWS = 200  # docs/data.md states it
_NOTE = re.compile(r"#|\*|(sources?|notes?)\b", re.IGNORECASE)
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


class Sheet(NamedTuple):
    """The wanted columns of a file, labelled by the number of their line or row."""

    frame: pd.DataFrame
    empty_rows: Integers  # numbers of the empty rows between the data that could stand for a time point
    point_is_usual: bool = True


class HeaderMatch(NamedTuple):
    """A larger one is likelier to be the header."""

    names: int
    names_in_any_case: int
    is_as_wide_as_next: bool
    width: int
    minus_row: int


def best_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> HeaderMatch:
    names = set(map(tidy_name, wanted))
    folded = {name.casefold() for name in names}
    filled = [(k, row) for k, row in enumerate(rows) if any(map(tidy_name, row))]
    best = HeaderMatch(0, 0, False, 0, 0)
    for (k, row), (_, following) in zip(filled, filled[1:] + filled[-1:], strict=True):
        cells = set(map(tidy_name, row)) - {""}
        any_case = len(folded & {cell.casefold() for cell in cells})
        words = sum(cell[0].isalpha() for cell in cells)
        best = max(best, HeaderMatch(len(names & cells), any_case, len(row) == len(following) > 1, words, -k))
    return best


def column_positions(header_row: Sequence[object], wanted: Sequence[str], source: str) -> dict[str, int]:
    """The wanted columns, and any that looks like a time, against which the row order is checked later."""
    labels = [tidy_name(cell) for cell in header_row]
    positions = dict(zip(wanted, Header(labels).require(wanted, f"{source} has"), strict=True))
    unused = {label: k for k, label in enumerate(labels) if k not in positions.values()}
    return positions | {label: k for label, k in unused.items() if label.casefold() in TIME_NAMES}


def data_rows(
    filled: Integers, cells_of: Callable[[int], Sequence[object]], name_row: Callable[[int], str]
) -> Integers:
    """The filled rows below the header, less the notes that end the sheet."""

    def texts(row: int) -> list[str]:
        return [text for text in map(tidy_name, cells_of(row)) if text]

    def is_prose(cells: list[str]) -> bool:
        return bool(_NOTE.match(cells[0])) or (len(cells) == 1 and len(re.findall(r"[^\W\d]{2,}", cells[0])) > 1)

    end = len(filled)
    for k in range(len(filled) - 1, max(0, len(filled) - HEADER_SEARCH_ROWS), -1):
        cells = texts(int(filled[k]))
        if not cells or not is_prose(cells) or any(re.fullmatch(r"[-+]?\d+[.,]?\d*", cell) for cell in cells[1:]):
            break
        if _NOTE.match(cells[0]) or filled[k] > filled[k - 1] + 1:
            end = k
    if not end:
        raise DataError("The file has a header but no data below it.")
    last = texts(int(filled[end - 1]))
    if end > 1 and last and last[0].casefold().rstrip(":") in _TOTALS and last[0] not in texts(int(filled[end - 2])):
        raise DataError(f"The last row, {name_row(int(filled[end - 1]))}, holds the {shown(last[0])}. Delete it.")
    return filled[:end]


def between(rows: Integers, data: Integers) -> Integers:
    return rows[slice(*np.searchsorted(rows, data[[0, -1]]).tolist())]


def read_workbook(sheets: dict[str, pd.DataFrame], wanted: Sequence[str]) -> Sheet:
    """`sheets` hold every cell, with "" for an empty one."""
    matches = {
        name: best_header(cells.head(HEADER_SEARCH_ROWS).to_numpy().tolist(), wanted) for name, cells in sheets.items()
    }
    complete = [name for name, match in matches.items() if match.names == len(wanted)]
    if len(complete) > 1:
        raise DataError(
            f"The sheets {', '.join(map(shown, complete))} all have the model's columns. "
            "Choose one with sheet= (--sheet on the command line)."
        )
    name = max(matches, key=matches.__getitem__)
    cells, top = sheets[name].to_numpy(), -matches[name].minus_row
    positions = column_positions(list(cells[top]) if len(cells) else [], wanted, f"Sheet {shown(name)}")
    is_filled = np.array([any(not isinstance(cell, str) or cell.strip() for cell in row) for row in cells], bool)
    filled = np.flatnonzero(is_filled)
    rows = data_rows(filled[filled > top], lambda row: list(cells[row]), lambda row: f"sheet row {row + 1}")
    chosen = cells[rows][:, list(positions.values())]
    frame = pd.DataFrame(chosen, index=pd.Index(rows + 1, name="sheet row"), columns=list(positions), dtype=object)
    return Sheet(frame, between(np.flatnonzero(~is_filled), rows) + 1)
