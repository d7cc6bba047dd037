"""Another maximum of a likelihood that has a ridge.

A search often ends where the ridge is symmetric, or where two open parameters are both 0. There a quantity can be level
along the ridge without being constant, so its slope alone does not show that it is determined.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..data import Series
from ..errors import DsemError
from ..estimation import Fit, fit_series, same_start
from ..system import Floats

# In standard deviations of the variables, roughly.
_STEPS = (0.15, -0.15, 0.03, -0.03)


def refitted(fit: Fit, start: Floats, series: Series | None = None) -> Fit:
    """The same model with the same kind of start, on `series` or else on the fit's own rows."""
    options = replace(same_start(fit), allow_unidentified=True)
    return fit_series(fit.verdicts, series or fit.series, options, start, None if series else fit.rows)


def elsewhere_on_ridge(fit: Fit) -> Fit | None:
    """None if no other point with all of the model's flat directions is found."""
    flat, needed = fit.flat_directions, max(fit.flat_directions.shape[1], fit.verdicts.missing_restrictions)
    direction = flat @ np.random.default_rng(0).uniform(0.5, 1.0, flat.shape[1])
    for step in _STEPS if flat.size else ():
        with suppress(DsemError):
            other = refitted(fit, fit.theta + step * fit.nobs**0.5 * direction)
            if abs(other.loglik - fit.loglik) < 1e-4 and other.flat_directions.shape[1] >= needed:
                return other
    return None
