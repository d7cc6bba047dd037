"""Workbooks, with error cells and formulas that were never calculated kept as text, so that they are refused."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import DataError
from ...options import require_choice
from ...phrases import listed
from ..messages import shown
from .sheets import HEADER_SEARCH_ROWS, Request, Sheet, best_header, between, column_positions, data_rows


def load_sheets(file: Path, sheet: str | int | None) -> dict[str, pd.DataFrame]:
    """Every cell, with "" for an empty one."""
    with warnings.catch_warnings(action="ignore", category=UserWarning), pd.ExcelFile(file) as book:  # about styles
        names = _chosen(list(map(str, book.sheet_names)), sheet)
        sheets = {name: pd.read_excel(book, name, header=None, dtype=object, na_filter=False) for name in names}
        if not type(book.book).__module__.startswith("openpyxl"):
            return {name: cells.fillna("#ERROR") for name, cells in sheets.items()}
        from openpyxl import load_workbook

        with closing(load_workbook(file, read_only=True)) as formulas:
            return {name: _marked(cells, formulas[name], book.book[name]) for name, cells in sheets.items()}


def _chosen(names: list[str], sheet: str | int | None) -> list[str]:
    """A sheet is chosen by its name, or else by its number from 1."""
    if sheet is None:
        return names
    by_number = {str(number): name for number, name in enumerate(names, start=1)}
    chosen = str(sheet) if str(sheet) in names else by_number.get(str(sheet), str(sheet))
    require_choice("sheet", chosen, names)
    return [chosen]


def _marked(cells: pd.DataFrame, formulas: Any, values: Any) -> pd.DataFrame:
    """pandas reads an error as NaN, and a formula without a value as an empty cell."""
    formulas.reset_dimensions()
    special = [cell for row in formulas.iter_rows() for cell in row if cell.data_type in ("e", "f")]
    if not special:
        return cells
    saved = {(cell.row, cell.column): cell for row in values.iter_rows() for cell in row if hasattr(cell, "row")}
    results = [saved[cell.row, cell.column] for cell in special]
    are_placeholders = all(result.value == 0 for result in results)  # some writers save 0 for every formula
    height = max(len(cells), *(cell.row for cell in special))
    width = max(cells.shape[1], *(cell.column for cell in special))
    table = cells.reindex(index=range(height), columns=range(width), fill_value="").to_numpy(dtype=object, copy=True)
    for cell, result in zip(special, results, strict=True):
        if result.data_type == "e":
            table[cell.row - 1, cell.column - 1] = result.value
        elif are_placeholders or (result.value is None and result.data_type == "n"):
            table[cell.row - 1, cell.column - 1] = str(getattr(cell.value, "text", cell.value))
    return pd.DataFrame(table, dtype=object)


def read_workbook(sheets: dict[str, pd.DataFrame], request: Request) -> Sheet:
    rows_of = {name: _kept_rows(cells, request) for name, cells in sheets.items()}
    if request.names:
        name, top = _only([name for name, cells in sheets.items() if len(cells)] or list(sheets)), -1
    else:
        heads = {name: cells.to_numpy()[rows_of[name][:HEADER_SEARCH_ROWS]].tolist() for name, cells in sheets.items()}
        matches = {name: best_header(head, request) for name, head in heads.items()}
        complete = [name for name, match in matches.items() if match.names == len(request.wanted)]
        name = _only(complete or [max(matches, key=matches.__getitem__)])
        top = -matches[name].minus_row
    numbers = rows_of[name] + 1
    cells = sheets[name].to_numpy()[numbers - 1]
    header = request.names or (list(cells[top]) if len(cells) else [])
    if request.names and len(header) != cells.shape[1]:
        raise DataError(f"Sheet {shown(name)} has {cells.shape[1]} columns, but {len(header)} names were given.")
    numeric, others = column_positions(header, request, f"Sheet {shown(name)}")
    is_filled = np.array([any(not isinstance(cell, str) or cell.strip() for cell in row) for row in cells], bool)
    filled = np.flatnonzero(is_filled)
    rows = data_rows(filled[filled > top], lambda row: list(cells[row]), lambda row: f"sheet row {numbers[row]}")
    positions = numeric | others
    chosen = cells[rows][:, list(positions.values())]
    frame = pd.DataFrame(chosen, pd.Index(numbers[rows], name="sheet row"), list(positions), dtype=object)
    return Sheet(frame, list(numeric), numbers[between(np.flatnonzero(~is_filled), rows)])


def _kept_rows(cells: pd.DataFrame, request: Request) -> Any:
    return np.array([row for row in range(len(cells)) if row + 1 not in request.skipped], dtype=np.intp)


def _only(names: Sequence[str]) -> str:
    if len(names) > 1:
        raise DataError(
            f"The sheets {listed(map(shown, names))} could each hold the data. "
            "Choose one with sheet= (--sheet on the command line)."
        )
    return names[0]
