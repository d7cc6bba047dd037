"""CSV and its relatives. The model's names reveal the header and the separator."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ..errors import DataError
from ..system import Integers
from .messages import listing
from .number_text import proven_decimal_mark
from .sheets import HEADER_SEARCH_ROWS, HeaderMatch, Sheet, best_header, between, column_positions, data_rows

_OPENING_ROWS = 50  # read first, to learn the decimal mark
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(map(str.strip, lines) if separator == " " else lines, delimiter=separator, skipinitialspace=True)


def _find_header(lines: list[str], wanted: Sequence[str], separator: str | None) -> tuple[str, int]:
    """The separator and the header's line. Each line is split alone, so that a stray quote in a title is harmless."""
    head = [line[:100_000] for line in lines[:HEADER_SEARCH_ROWS]]
    matches: dict[str, HeaderMatch] = {
        mark: best_header([next(_split([line], mark)) for line in head], wanted)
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


def _records(lines: list[str], separator: str) -> tuple[list[str], Integers, Integers]:
    """The text, first line and number of cells of each record. Quoted cells may hold line breaks."""
    if separator != " " and not any('"' in line for line in lines):
        return lines, np.arange(len(lines)), np.array([line.count(separator) + 1 for line in lines], dtype=np.intp)
    if separator == " ":
        lines = [line.strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    starts, widths = [0], []
    for cells in reader:
        starts.append(reader.line_num)
        widths.append(max(1, len(cells)))
    records = ["\n".join(lines[start:end]) for start, end in pairwise(starts)]
    return records, np.array(starts[:-1], dtype=np.intp), np.array(widths, dtype=np.intp)


def read_delimited(
    text: str, columns: Sequence[str], wanted: Sequence[str], separator: str | None, decimal: str | None
) -> Sheet:
    """The `columns` come as floats if all are plain numbers with a known decimal mark. All else comes as text."""
    if "\0" in text:
        raise DataError(
            "The file has NUL characters, so it is not text in this encoding. If it is 'Unicode text', pass "
            "encoding='utf-16' (--encoding on the command line)."
        )
    if not text.strip():
        raise DataError("The file is empty.")
    lines = text.split("\n")
    try:
        mark, top = _find_header(lines, wanted, separator)
        records, starts, widths = _records(lines[top:], mark)
        header = next(_split(records, mark))
        positions = column_positions(header, wanted, "The file")
        numbers, padding = starts + top + 1, f'{mark}" \t\u00a0\x1a'
        is_filled = np.array([bool(record.strip(padding)) for record in records])
        rows = data_rows(
            np.flatnonzero(is_filled)[1:],
            lambda row: next(_split([records[row]], mark)),
            lambda row: f"file line {numbers[row]}",
        )
        _check_widths(header, records, widths, rows, numbers, mark)
        body = [records[row] for row in rows.tolist()]
        if decimal is None:
            opening = _parse(body[:_OPENING_ROWS], mark, positions)[list(columns)]
            decimal = proven_decimal_mark(opening) or (None if mark == ";" else ".")
        frame = _parse(body, mark, positions, columns if decimal not in (None, mark) else (), decimal or ".")
    except (csv.Error, pd.errors.ParserError) as error:
        line = next((k for k, line in enumerate(lines, start=1) if line.count('"') % 2), None)
        remedy = f" The quote in file line {line} is never closed. Remove it." if line else ""
        raise DataError(f"The file cannot be split into cells ({str(error).strip()}).{remedy}") from None
    # A line without separators is no record of several columns, and so no time point.
    empty = between(np.flatnonzero(~is_filled & ((widths > 1) | (len(header) == 1))), rows)
    return Sheet(frame.set_axis(pd.Index(numbers[rows], name="file line")), numbers[empty], mark != ";")


def _check_widths(
    header: list[str], records: list[str], widths: Integers, rows: Integers, numbers: Integers, mark: str
) -> None:
    """A row with too few or too many cells may have its values under the wrong names."""
    named = max(k for k, name in enumerate(header, start=1) if name.strip())
    usual = int(np.bincount(widths[rows]).argmax())
    expected = usual if named <= usual <= len(header) else len(header)
    if usual > len(header) and all(
        not "".join(cells[len(header) :]).strip() for cells in _split((records[row] for row in rows), mark)
    ):
        expected = usual  # every row ends in a separator
    odd = rows[widths[rows] != expected]
    if len(odd):
        where = listing((f"file line {numbers[row]} has {widths[row]}" for row in odd), len(odd))
        raise DataError(
            f"The header has {len(header)} cells between {_SEPARATORS.get(mark, repr(mark))}, but {where}. Give every "
            "row one cell for each name, quote cells that hold the separator (such as decimal commas), close every "
            "quote, and delete notes between the rows."
        )


def _parse(
    body: list[str], mark: str, positions: dict[str, int], plain: Sequence[str] = (), decimal: str = "."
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
