"""Latent variables, missing cells and the units' effects, given all the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..errors import OptionError, UnidentifiedError
from ..estimation import Fit, Smoother
from ..phrases import listed
from .levels import places


class Smoothed(NamedTuple):
    """Estimates given all the data, and their standard errors with the parameters taken as known."""

    mean: pd.DataFrame
    std_err: pd.DataFrame


def require_determined(what: str, open_rows: Sequence[str]) -> None:
    if open_rows:
        names = listed(open_rows, 12, "`")
        raise UnidentifiedError(f"{what} depend on what is not identified: {names}. Repair the model.")


def factor_scores(fit: Fit) -> Smoothed:
    if not fit.specification.latent:
        raise OptionError("This model has no latent variable. For missing cells, use imputed().")
    # Setting a marker's intercept to zero gives a diffuse level its origin.
    levels = {row.name for row in fit.specification.intercepts if fit.normalised}
    require_determined("Factor scores", [name for name in fit.unidentified if name not in levels])
    return _smoothed(fit, fit.specification.latent)


def imputed(fit: Fit) -> Smoothed:
    # What the model itself leaves open does not change the law of the observed columns.
    foreseen = {*fit.verdicts.unidentifiable, *fit.verdicts.derived}
    require_determined("Missing cells", [name for name in fit.unidentified if name not in foreseen])
    return _smoothed(fit, fit.specification.observed)


def _smoothed(fit: Fit, names: tuple[str, ...]) -> Smoothed:
    wanted = places(fit.specification, names)
    return Smoothed(*(fit.series.label(part[:, wanted], names) for part in Smoother(fit).cells))


def between_covariance(fit: Fit) -> pd.DataFrame | None:
    effects = fit.unit_effects
    return effects and pd.DataFrame(effects.covariance.copy(), list(effects.variables), list(effects.variables))


def unit_effects(fit: Fit) -> Smoothed:
    if fit.unit_effects is None:
        raise OptionError("This fit has no random intercepts. Pass unit=, and leave intercepts='random'.")
    require_determined("The units' effects", fit.unidentified)
    if np.isnan(fit.unit_effects.covariance).any():
        raise UnidentifiedError("The units' effects cannot be told from the diffuse level of a latent variable.")
    names = list(fit.unit_effects.variables)
    return Smoothed(*(pd.DataFrame(part.copy(), fit.series.units, names) for part in Smoother(fit).unit_effects))
