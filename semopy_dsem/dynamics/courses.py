"""One unit's course through time, as the charts show it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..data import listing, shown
from ..errors import OptionError
from ..estimation import Fit, Smoother
from ..options import normal_multiple, require_whole_number
from ..system import Floats
from .forecasting import forecast
from .levels import observed_cells, places
from .residuals import outcomes
from .selection import Names, chosen
from .unobserved import require_determined


def forecast_course(
    fit: Fit, steps: int, future: object, variables: Names, unit: Hashable, history: int | None, level: float
) -> tuple[pd.DataFrame, list[pd.DataFrame], Hashable]:
    """The last observations, the forecast with its limits, and the unit's label."""
    course = UnitCourse(fit, unit)
    if not fit.specification.max_lag:
        raise OptionError("A model without lags has no course over time to draw. See forecast().")
    names = chosen("variables", variables, outcomes(fit))
    ahead = forecast(fit, steps, future, level, latent=False)
    if history is None:
        history = max(4 * steps, 24)
    require_whole_number("history", history, 0)
    parts = [course.future(frame) for frame in (ahead.mean, ahead.lower, ahead.upper)]
    return course.past(observed_cells(fit), names).tail(history), parts, course.unit


def latent_course(fit: Fit, variables: Names, unit: Hashable, level: float) -> tuple[list[pd.DataFrame], Hashable]:
    """The smoothed mean with its limits, and the unit's label."""
    course, multiple = UnitCourse(fit, unit), normal_multiple(level)
    if not fit.specification.latent:
        raise OptionError("This model has no latent variable.")
    if not fit.specification.max_lag:
        raise OptionError("A model without lags has no course over time to draw. See factor_scores().")
    require_determined("Latent trajectories", fit.unidentified)
    names = chosen("variables", variables, fit.specification.latent)
    mean, errors = (course.past(part, names) for part in Smoother(fit).cells)
    return [mean, mean - multiple * errors, mean + multiple * errors], course.unit


class UnitCourse:
    """Of the unit with this label, or else of the first. `unit` is None for a single series."""

    def __init__(self, fit: Fit, unit: Hashable) -> None:
        self._specification, self._series, series = fit.specification, fit.series, fit.series
        units = series.units
        if units is None and unit is not None:
            raise OptionError(f"unit={unit!r} does not apply: the model was fitted to a single series.")
        self._place = 0
        if units is not None and unit is not None:
            matches = units.get_indexer(pd.Index([unit], tupleize_cols=False)) if isinstance(unit, Hashable) else [-1]
            if (place := int(matches[0])) < 0:
                raise OptionError(f"unit={unit!r} is not among the units: {listing(map(shown, units), len(units))}.")
            self._place = place
        self.unit: Hashable = None if units is None else units[self._place]
        self._rows = slice(*series.segment_bounds[np.searchsorted(series.segment_unit, [self._place, self._place + 1])])

    def past(self, cells: Floats, names: Sequence[str]) -> pd.DataFrame:
        """From (grid rows, specification.variables)."""
        values = cells[self._rows, places(self._specification, names)]
        return self._without_unit(pd.DataFrame(values, self._series.grid_index[self._rows], list(names)))

    def future(self, forecast: pd.DataFrame) -> pd.DataFrame:
        steps = len(forecast) // len(self._series.last_segments)
        return self._without_unit(forecast.iloc[self._place * steps : (self._place + 1) * steps])

    def _without_unit(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame if self._series.units is None else frame.droplevel(0)
