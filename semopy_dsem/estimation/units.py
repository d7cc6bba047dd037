"""One fit for each unit of a panel."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data import Series, series_for
from ..errors import DsemError, OptionError
from ..identifiability import Verdicts
from ..options import FitOptions
from ..parallel import run_tasks
from .fitting import fit_series
from .table import COLUMNS, estimate_columns

_NOTES = ("nobs", "loglik", "warning", "error")


def fit_units(
    verdicts: Verdicts,
    frame: pd.DataFrame,
    options: FitOptions,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The rows of `inspect()` for each unit. A unit that cannot be fitted has one row, with its `error`.

    `n_jobs` and the backend are joblib's. The bar is shown on a terminal unless `progress` says otherwise.
    """
    if options.se == "cluster":
        raise OptionError("se='cluster' needs several units in one fit. For each unit alone, use se='robust'.")
    series = series_for(verdicts.specification, frame, options)
    if series.units is None:
        raise OptionError("There are no units to fit one by one. Pass unit=, or a frame with a MultiIndex.")
    tasks = ((verdicts, part, replace(options, progress=False)) for _, part in series.split_units())
    parts = run_tasks(_fit_unit, tasks, n_jobs=n_jobs, progress=progress, unit="unit")
    table = pd.DataFrame({name: [cell for part in parts for cell in part[name]] for name in (*COLUMNS, *_NOTES)})
    label = series.units.name if options.unit is None else options.unit
    table.insert(
        0, "unit" if label is None or label in table else label, series.units.repeat([len(p["op"]) for p in parts])
    )
    return table


def _fit_unit(verdicts: Verdicts, series: Series, options: FitOptions) -> dict[str, Any]:
    try:
        fit = fit_series(verdicts, series, options)
    except DsemError as error:
        cells = (None, None, None, np.nan, np.nan, np.nan, np.nan, 0, np.nan, None, str(error))
        return {name: [cell] for name, cell in zip((*COLUMNS, *_NOTES), cells, strict=True)}
    columns, notes = estimate_columns(fit), (fit.nobs, fit.loglik, " ".join(fit.warnings) or None, None)
    return columns | {name: [note] * len(columns["op"]) for name, note in zip(_NOTES, notes, strict=True)}
