"""One unit's course through time, as the charts show it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation import Fit
from ..options import normal_multiple, require_whole_number
from ..system import Floats
from .forecasting import forecast
from .regimes import unit_place
from .selection import Names, chosen
from .unobserved import require_determined
from .wiring import places


def forecast_course(
    fit: Fit, steps: int, future: object, variables: Names, unit: Hashable, history: int | None, level: float
) -> tuple[pd.DataFrame, list[pd.DataFrame], Hashable]:
    """The last observations, the forecast with its limits, and the unit's label."""
    course = UnitCourse(fit, unit)
    if not fit.written.max_lag and fit.series.timeline is None:
        raise OptionError("A model without lags has no course over time to draw. See forecast().")
    ahead = forecast(fit, steps, future, level, False, course.unit)
    names = list(chosen("variables", variables, list(ahead.mean.columns)))
    if history is None:
        history = max(4 * steps, 24)
    require_whole_number("history", history, 0)
    series = fit.series
    columns = dict(zip(series.columns, series.values.T, strict=True)) | dict(
        series.recipe.inputs if series.recipe else {}
    )
    past = course.past(np.column_stack([columns[name] for name in names]), names)
    return past.tail(history), [frame[names] for frame in (ahead.mean, ahead.lower, ahead.upper)], course.unit


def latent_course(fit: Fit, variables: Names, unit: Hashable, level: float) -> tuple[list[pd.DataFrame], Hashable]:
    """The smoothed mean with its limits, and the unit's label."""
    course, multiple = UnitCourse(fit, unit), normal_multiple(level)
    if not fit.written.latent:
        raise OptionError("This model has no latent variable.")
    if not fit.written.max_lag:
        raise OptionError("A model without lags has no course over time to draw. See factor_scores().")
    require_determined("Latent trajectories", fit.unidentified)
    names = chosen("variables", variables, fit.written.latent)
    mean, errors = (course.past(part[:, places(fit.written, names)], names) for part in fit.smoothed())
    return [mean, mean - multiple * errors, mean + multiple * errors], course.unit


class UnitCourse:
    """Of the unit with this label, or else of the first. `unit` is None for a single series."""

    def __init__(self, fit: Fit, unit: Hashable) -> None:
        self._series = series = fit.series
        self._place = 0 if unit is None else unit_place(fit, unit)
        self.unit: Hashable = None if series.units is None else series.units[self._place]
        self._rows = slice(*series.segment_bounds[np.searchsorted(series.segment_unit, [self._place, self._place + 1])])

    def past(self, cells: Floats, names: Sequence[str]) -> pd.DataFrame:
        """From (grid rows, names)."""
        frame = pd.DataFrame(cells[self._rows], self._series.grid_index[self._rows], list(names))
        return frame if self._series.units is None else frame.droplevel(0)
