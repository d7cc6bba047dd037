"""Finding the table in rows as people lay them out: under a title, with empty rows, above a note."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import DataError
from ...system import Integers
from ..columns import Header, tidy_name
from ..messages import shown
from ..wide import wave_columns

HEADER_SEARCH_ROWS = 200  # docs/data.md states it
_NOTE = re.compile(r"#|\*|(sources?|notes?)\b", re.IGNORECASE)
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "mean", "average"})


class Request(NamedTuple):
    """What to read from a file."""

    columns: Sequence[str]  # these must hold numbers
    keys: Sequence[str]
    reads_all: bool  # the other columns too, against which the order of the rows is checked
    names: Sequence[str]  # of all columns, if the file has no header
    skipped: Container[int]  # line numbers, from 1
    allow_absent: bool

    @property
    def wanted(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *self.keys]))


class Sheet(NamedTuple):
    """The wanted columns of a file, labelled by the number of their line or row."""

    frame: pd.DataFrame
    numeric: list[str]  # the columns that must hold numbers
    empty_rows: Integers  # numbers of the empty rows between the data that could stand for a time point
    point_is_usual: bool = True


class HeaderMatch(NamedTuple):
    """A larger one is likelier to be the header."""

    names: int
    names_in_any_case: int
    is_as_wide_as_next: bool
    width: int
    minus_row: int


def best_header(rows: Sequence[Sequence[object]], request: Request) -> HeaderMatch:
    names = set(map(tidy_name, request.wanted))
    folded = {name.casefold() for name in names}
    filled = [(k, row) for k, row in enumerate(rows) if any(map(tidy_name, row))]
    best = HeaderMatch(0, 0, False, 0, 0)
    for (k, row), (_, following) in zip(filled, filled[1:] + filled[-1:], strict=True):
        cells = set(map(tidy_name, row)) - {""}
        any_case = len(folded & {cell.casefold() for cell in cells})
        words = sum(cell[0].isalpha() for cell in cells)
        found = len(names & cells) + (len(wave_columns(cells, request.wanted)) if words > 1 else 0)
        best = max(best, HeaderMatch(found, any_case, len(row) == len(following) > 1, words, -k))
    return best


def column_positions(
    header_row: Sequence[object], request: Request, source: str
) -> tuple[dict[str, int], dict[str, int]]:
    """Where the numeric columns stand, and the others to read. A wide file gives the waves of a variable."""
    labels = [tidy_name(cell) for cell in header_row]
    header, stubs = Header(labels), wave_columns(labels, request.wanted)

    def waves_of(names: Sequence[str]) -> list[str]:
        return [label for name in names for label in (stubs[name].values() if name in stubs else [name])]

    numeric = [name for name in waves_of(request.columns) if not request.allow_absent or header.find(name) is not None]
    # The long form of a wide file gains a time column, so a key may name one that the file lacks.
    keys = [
        key for key in waves_of(request.keys) if not (stubs or request.allow_absent) or header.find(key) is not None
    ]
    try:
        positions = dict(zip([*numeric, *keys], header.require([*numeric, *keys], f"{source} has"), strict=True))
    except DataError as error:
        if request.names or any(label[:1].isalpha() for label in labels):
            raise
        raise DataError(f"{error} If the file has no header, give names= (--names on the command line).") from None
    if request.reads_all and not stubs:
        taken, repeats = set(positions.values()), Counter(labels)
        positions |= {label: k for k, label in enumerate(labels) if label and k not in taken and repeats[label] == 1}
    return {name: positions.pop(name) for name in dict.fromkeys(numeric)}, positions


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
        raise DataError("The file has no data below its header.")
    last = texts(int(filled[end - 1]))
    if end > 1 and last and last[0].casefold().rstrip(":") in _TOTALS and last[0] not in texts(int(filled[end - 2])):
        raise DataError(
            f"The last row, {name_row(int(filled[end - 1]))}, holds the {shown(last[0])}. Delete it, or name "
            "it in skip_lines= (--skip-lines on the command line)."
        )
    return filled[:end]


def between(rows: Integers, data: Integers) -> Integers:
    return rows[slice(*np.searchsorted(rows, data[[0, -1]]).tolist())]
