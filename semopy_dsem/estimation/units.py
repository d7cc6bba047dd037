"""One fit for each unit of a panel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..data import Series
from ..errors import DsemError, OptionError
from ..identifiability import Verdicts
from ..options import FitOptions
from ..parallel import run_tasks
from ..system import Floats
from .fit import Fit
from .fitting import fit_series
from .table import COLUMNS, estimate_columns

Standardiser = Callable[[Fit, Floats], Floats]


def fit_each_unit(
    verdicts: Verdicts, series: Series, options: FitOptions, n_jobs: int | None, standardise: Standardiser | None = None
) -> pd.DataFrame:
    """The rows of `inspect()` for each unit. A unit that cannot be fitted has one row, with its `error`.

    `n_jobs` and the backend are joblib's. `standardise` gives `Est. Std` from a fit and its estimates.
    """
    if options.se == "cluster":
        raise OptionError("se='cluster' needs several units in one fit. For each unit alone, use se='robust'.")
    if verdicts.written.between is not None:
        raise OptionError("One unit alone has no level 2 and no rv() effects. Take them out of the text, or use `fit`.")
    if series.units is None:
        raise OptionError("There are no units to fit one by one. Pass unit=, or a frame with a MultiIndex.")
    quiet = replace(options, progress=False)
    tasks = ((verdicts, part, quiet, standardise) for _, part in series.split_units())
    parts = run_tasks(_fit_unit, tasks, n_jobs=n_jobs, progress=options.progress, unit="unit")
    counts = [len(part["op"]) for part in parts]
    table = pd.DataFrame(
        {
            name: [cell for part, count in zip(parts, counts, strict=True) for cell in part.get(name, [None] * count)]
            for name in max(parts, key=len)
        }
    )
    label = series.units.name
    table.insert(0, "unit" if label is None or label in table else label, series.units.repeat(counts))
    return table


def _fit_unit(
    verdicts: Verdicts, series: Series, options: FitOptions, standardise: Standardiser | None
) -> dict[str, Any]:
    try:
        fit = fit_series(verdicts, series, options)
        columns = estimate_columns(fit)
        standardised = standardise(fit, columns["Estimate"]) if standardise else None
        notes = {"nobs": fit.nobs, "loglik": fit.loglik, "warning": " ".join(fit.warnings) or None, "error": None}
    except DsemError as error:
        columns = {name: [None] for name in COLUMNS[:3]} | {name: [np.nan] for name in COLUMNS[3:]}
        standardised = np.array([np.nan]) if standardise else None
        notes = {"nobs": 0, "loglik": np.nan, "warning": None, "error": str(error)}
    items = list(columns.items())
    if standardised is not None:
        items.insert(list(columns).index("Estimate") + 1, ("Est. Std", standardised))
    return dict(items) | {name: [note] * len(columns["op"]) for name, note in notes.items()}
