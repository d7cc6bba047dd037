"""Tables of estimates as CSV or JSON."""

from __future__ import annotations

import json
import math

import pandas as pd


def table_text(frame: pd.DataFrame, suffix: str) -> str:
    """As a ".csv", ".tsv" or ".json" file. An index is written unless it only numbers the rows."""
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(object)
    if suffix == ".json":
        records = [dict(zip(map(str, frame.columns), map(_for_json, row), strict=True)) for row in cells.to_numpy()]
        return json.dumps(records, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    inert = pd.DataFrame([[_inert(cell) for cell in row] for row in cells.to_numpy()], dtype=object)
    inert = inert.reindex(columns=range(frame.shape[1])).set_axis(list(map(_inert, frame.columns)), axis=1)
    text = inert.to_csv(index=False, sep="," if suffix == ".csv" else "\t", lineterminator="\n")
    return text if text.isascii() else "\ufeff" + text  # without the mark, Excel garbles accents


def _inert(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _for_json(cell: object) -> object:
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return None
    return cell if isinstance(cell, str | int) else str(cell)
