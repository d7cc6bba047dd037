"""Tables of estimates as CSV or JSON."""

from __future__ import annotations

import json
import math
import os
from pathlib import Path

import pandas as pd

from ...errors import OptionError
from ...files import write_atomically

TABLE_SUFFIXES = (".csv", ".tsv", ".json")


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """The suffix chooses the format. An index is written unless it only numbers the rows."""
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise OptionError(f"Cannot tell the format of '{path}'. End the name in {', '.join(TABLE_SUFFIXES)}.")
    if frame.index.names != [None] or frame.index.dtype.kind not in "iu":
        frame = frame.reset_index(allow_duplicates=True)
    cells = frame.astype(object)
    if suffix == ".json":
        records = [dict(zip(map(str, frame.columns), map(_for_json, row), strict=True)) for row in cells.to_numpy()]
        text = json.dumps(records, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    else:
        inert = pd.DataFrame([[_inert(cell) for cell in row] for row in cells.to_numpy()], dtype=object)
        inert = inert.reindex(columns=range(frame.shape[1])).set_axis(list(map(_inert, frame.columns)), axis=1)
        text = inert.to_csv(index=False, sep="," if suffix == ".csv" else "\t", lineterminator="\n")
        if not text.isascii():  # without the mark, Excel garbles accents
            text = "\ufeff" + text
    write_atomically(path, text)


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
