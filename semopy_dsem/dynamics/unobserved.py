"""Latent variables and missing cells, given all the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ..errors import OptionError, UnidentifiedError
from ..estimation import Fit
from ..phrases import listed
from .wiring import places


class Smoothed(NamedTuple):
    """Estimates given all the data, and their standard errors with the parameters taken as known."""

    mean: pd.DataFrame
    std_err: pd.DataFrame


def require_determined(what: str, open_rows: Sequence[str]) -> None:
    if open_rows:
        names = listed(open_rows, 12, "`")
        raise UnidentifiedError(f"{what} depend on what is not identified: {names}. Repair the model.")


def is_left_open_by_data(fit: Fit) -> bool:
    """Whether the law of the observed columns is itself undetermined. What the model leaves open does not change it."""
    foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived}
    if not fit.unidentified:
        return False
    return fit.flat_directions.shape[1] > fit.verdicts.missing_restrictions or not foreseen.issuperset(fit.unidentified)


def factor_scores(fit: Fit) -> Smoothed:
    if not fit.written.latent:
        elsewhere = "For those of level 2, use unit_effects()" if fit.written.between else "For gaps, use imputed()"
        raise OptionError(f"This model has no latent variable that changes from row to row. {elsewhere}.")
    # Setting a marker's intercept to zero gives a diffuse level its origin.
    levels = {row.name for row in fit.table.intercepts if fit.normalised}
    require_determined("Factor scores", [name for name in fit.unidentified if name not in levels])
    return _smoothed(fit, fit.written.latent)


def imputed(fit: Fit) -> Smoothed:
    foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived}
    require_determined("Missing cells", [name for name in fit.unidentified if name not in foreseen])
    return _smoothed(fit, fit.written.observed)


def _smoothed(fit: Fit, names: tuple[str, ...]) -> Smoothed:
    wanted = places(fit.written, names)
    return Smoothed(*(fit.series.label(part[:, wanted], names) for part in fit.smoothed()))
