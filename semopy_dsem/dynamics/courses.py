"""One unit's course through time, as the charts show it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ..data import listing, shown
from ..errors import OptionError
from ..estimation import Fit
from ..system import Floats
from .levels import places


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
