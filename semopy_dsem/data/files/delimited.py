"""CSV and its relatives. The model's names reveal the header and the separator."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ...errors import DataError
from ...phrases import listed
from ...system import Integers
from ..keys import names_a_time
from .number_text import proven_decimal_mark
from .sheets import HEADER_SEARCH_ROWS, HeaderMatch, Request, Sheet, best_header, between, column_positions, data_rows

_OPENING_ROWS = 50  # read first, to learn the decimal mark
_MEASURE = re.compile(r"-?\d{0,3}[.,]\d*[1-9]\d*(?:[eE][-+]?\d+)?")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: list[str], request: Request, separator: str | None) -> tuple[str, int]:
    """The separator and the header's line. Each line is split alone, so that a stray quote in a title is harmless."""
    head = [line[:100_000] for line in lines[:HEADER_SEARCH_ROWS]]
    matches: dict[str, HeaderMatch] = {
        mark: best_header([next(_split([line], mark)) for line in head], request)
        for mark in ([separator] if separator else _SEPARATORS)
    }
    # Any title has words, so spaces must find more names than the others.
    if not separator and matches[" "].names <= max(match.names for mark, match in matches.items() if mark != " "):
        del matches[" "]
    mark = max(matches, key=matches.__getitem__)
    row = -matches[mark].minus_row
    if not separator and len(next(_split([lines[row]], mark))) == 1:
        mark = "\t"  # one column, whose commas are not separators
    return mark, row


def _separator_for(line: str, count: int) -> str:
    """For a file without a header: the one that gives a cell for each name, or comes nearest to it."""
    widths = {mark: len(next(_split([line], mark))) for mark in ("\t", ";", "|", ",")} | {" ": len(line.split())}
    return min(widths, key=lambda mark: (widths[mark] != count, widths[mark] == 1, abs(widths[mark] - count)))


def _records(lines: list[str], separator: str) -> tuple[list[str], Integers, Integers]:
    """The text, first line and number of cells of each record. Quoted cells may hold line breaks."""
    if separator != " " and not any('"' in line for line in lines):
        return lines, np.arange(len(lines)), np.array([line.count(separator) + 1 for line in lines], dtype=np.intp)
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    starts, widths = [0], []
    for cells in reader:
        starts.append(reader.line_num)
        widths.append(max(1, len(cells)))
    records = ["\n".join(lines[start:end]) for start, end in pairwise(starts)]
    return records, np.array(starts[:-1], dtype=np.intp), np.array(widths, dtype=np.intp)


def read_delimited(text: str, request: Request, separator: str | None, decimal: str | None) -> Sheet:
    """The `columns` come as floats if all are plain numbers with a known decimal mark. All else comes as text."""
    if "\0" in text:
        raise DataError(
            "The file has NUL characters, so it is not text in this encoding. If it is 'Unicode text', pass "
            "encoding='utf-16' (--encoding on the command line)."
        )
    all_lines = text.split("\n")
    line_numbers = np.arange(1, len(all_lines) + 1)
    lines = all_lines
    if request.skipped:
        line_numbers = np.array([k for k in line_numbers.tolist() if k not in request.skipped], dtype=np.intp)
        lines = [all_lines[number - 1] for number in line_numbers]
    first = next((k for k, line in enumerate(lines) if line.strip()), None)
    if first is None:
        raise DataError("The file is empty.")
    try:
        if request.names:
            mark, top = separator or _separator_for(lines[first], len(request.names)), first
        else:
            mark, top = _find_header(lines, request, separator)
        records, starts, widths = _records(lines[top:], mark)
        numbers, padding = line_numbers[starts + top], f'{mark}" \t\u00a0\x1a'
        is_filled = np.array([bool(record.strip(padding)) for record in records])
        header = list(request.names) or next(_split(records, mark))
        column_positions(header, request, "The file")
        rows = data_rows(
            np.flatnonzero(is_filled)[0 if request.names else 1 :],
            lambda row: next(_split([records[row]], mark)),
            lambda row: f"file line {numbers[row]}",
        )
        body = [records[row] for row in rows.tolist()]
        if not request.names and (widths[rows] == len(header) + 1).all() and _has_row_names(body, mark):
            header = ["", *header]
        _check_widths(header, body, widths[rows], numbers[rows], mark)
        numeric, others = column_positions(header, request, "The file")
        opening = _parse(body[:_OPENING_ROWS], mark, numeric | others)
        decimal = decimal or proven_decimal_mark(opening[list(numeric)]) or (None if mark == ";" else ".")
        others = {name: k for name, k in others.items() if name in request.keys or not _are_measures(opening[name])}
        frame = _parse(body, mark, numeric | others, numeric if decimal not in (None, mark) else (), decimal or ".")
    except (csv.Error, pd.errors.ParserError) as error:
        line = next((k for k, line in enumerate(all_lines, start=1) if line.count('"') % 2), None)
        remedy = f" The quote in file line {line} is never closed. Remove it." if line else ""
        raise DataError(f"The file cannot be split into cells ({str(error).strip()}).{remedy}") from None
    # A line without separators is no record of several columns, and so no time point.
    empty = between(np.flatnonzero(~is_filled & ((widths > 1) | (len(header) == 1))), rows)
    return Sheet(frame.set_axis(pd.Index(numbers[rows], name="file line")), list(numeric), numbers[empty], mark != ";")


def _are_measures(cells: pd.Series) -> bool:
    """Distinct decimals that are no years say nothing about the order of the rows, and need not be read."""
    return cells.is_unique and not names_a_time(cells.name) and any(map(_MEASURE.fullmatch, map(str, cells.tolist())))


def _has_row_names(body: list[str], mark: str) -> bool:
    """R's write.table leaves the column of row names out of the header. Decimal commas also give one cell more."""
    rows = list(_split(body, mark))
    labels = [cells[0] for cells in rows]
    if len(set(labels)) < len(labels) or not any(cells[-1].strip() for cells in rows):
        return False
    is_numbered = labels == [str(number) for number in range(1, len(labels) + 1)]
    return is_numbered or all(record.startswith('"') or record[:1].isalpha() for record in body)


def _check_widths(header: list[str], body: list[str], widths: Integers, numbers: Integers, mark: str) -> None:
    """A row with too few or too many cells may have its values under the wrong names."""
    named = max((k for k, name in enumerate(header, start=1) if name.strip()), default=0)
    usual = int(np.bincount(widths).argmax())
    expected = usual if named <= usual <= len(header) else len(header)
    if usual > len(header) and all(not "".join(cells[len(header) :]).strip() for cells in _split(body, mark)):
        expected = usual  # every row ends in a separator
    odd = np.flatnonzero(widths != expected)
    if len(odd):
        where = listed((f"file line {numbers[row]} has {widths[row]}" for row in odd), total=len(odd))
        raise DataError(
            f"There are {len(header)} names, but between {_SEPARATORS.get(mark, repr(mark))} {where} cells. Give every "
            "row one cell for each name, quote cells that hold the separator (such as decimal commas), and close "
            "every quote. Leave out lines of notes with skip_lines= (--skip-lines on the command line)."
        )


def _parse(
    body: list[str], mark: str, positions: dict[str, int], plain: Collection[str] = (), decimal: str = "."
) -> pd.DataFrame:
    missing: Any = {positions[name]: ["", "NA", "N/A", "NaN", "nan", "."] for name in plain}
    try:
        frame = pd.read_csv(
            io.BytesIO("\n".join(body).encode()),
            sep=mark,
            decimal=decimal if plain else ".",
            header=None,
            usecols=list(positions.values()),
            dtype={position: np.float64 if name in plain else object for name, position in positions.items()},
            keep_default_na=False,
            na_values=missing,
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except ValueError:
        if not plain:
            raise
        return _parse(body, mark, positions)
    return frame[list(positions.values())].set_axis(list(positions), axis=1)
