"""From a specification and a series to maximum likelihood estimates."""

from .fit import FinalState, Fit, Innovations, LevelMoments, is_determined
from .fitting import design_of, fit_at, fit_series
from .likelihood.initialization import fit_drivers
from .linear_algebra import LOG_TWO_PI, diagonal_scale
from .multilevel import Study
from .prepare.sample import spans
from .prepare.scaling import unrestricted_intercepts
from .prepare.sources import covarying_sources, moment_rows
from .prepare.structure import independent_columns, unit_root_variables
from .robust_errors import default_errors, lost_cells_factor
from .table import estimate_columns, estimates_and_errors, p_values, row_function, row_names, shown_rows
from .units import fit_each_unit

__all__ = [
    "LOG_TWO_PI",
    "FinalState",
    "Fit",
    "Innovations",
    "LevelMoments",
    "Study",
    "covarying_sources",
    "default_errors",
    "design_of",
    "diagonal_scale",
    "estimate_columns",
    "estimates_and_errors",
    "fit_at",
    "fit_drivers",
    "fit_each_unit",
    "fit_series",
    "independent_columns",
    "is_determined",
    "lost_cells_factor",
    "moment_rows",
    "p_values",
    "row_function",
    "row_names",
    "shown_rows",
    "spans",
    "unit_root_variables",
    "unrestricted_intercepts",
]
