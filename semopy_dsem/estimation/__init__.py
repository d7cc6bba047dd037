"""From a specification and a series to maximum likelihood estimates."""

from ..options import FitOptions
from ..system import Flags
from .fit import FinalState, Fit, Innovations, LevelMoments, is_determined
from .fitting import design_of, fit_at, fit_frame, fit_series
from .likelihood.fiml import FimlPoint as IndependentPoint
from .likelihood.kalman_filter import DIFFUSE_VARIANCE, predictions
from .likelihood.state_space import StateSpacePoint as SerialPoint
from .linear_algebra import LOG_TWO_PI, diagonal_scale, triangular_root
from .multilevel import Study
from .prepare.sample import observed_values, spans
from .prepare.scaling import loose_intercepts
from .prepare.sources import OWN, covarying_sources, moment_rows, pairwise_products, unit_means
from .prepare.structure import depths, independent_columns, reachable, unit_root_variables
from .problem import Problem
from .refitting import fit_on_same_rows, refit_many, same_start
from .search import starting_values
from .smoothing import Smoother, fitted_point, one_step_predictions
from .standardising import standardised_estimates
from .table import estimate_columns, estimates_and_errors, p_values, row_function, row_names, shown_rows
from .troubleshooting import listing
from .units import fit_units

__all__ = [
    "DIFFUSE_VARIANCE",
    "LOG_TWO_PI",
    "OWN",
    "FinalState",
    "Fit",
    "FitOptions",
    "Flags",
    "IndependentPoint",
    "Innovations",
    "LevelMoments",
    "Problem",
    "SerialPoint",
    "Smoother",
    "Study",
    "covarying_sources",
    "depths",
    "design_of",
    "diagonal_scale",
    "estimate_columns",
    "estimates_and_errors",
    "fit_at",
    "fit_frame",
    "fit_on_same_rows",
    "fit_series",
    "fit_units",
    "fitted_point",
    "independent_columns",
    "is_determined",
    "listing",
    "loose_intercepts",
    "moment_rows",
    "observed_values",
    "one_step_predictions",
    "p_values",
    "pairwise_products",
    "predictions",
    "reachable",
    "refit_many",
    "row_function",
    "row_names",
    "same_start",
    "shown_rows",
    "spans",
    "standardised_estimates",
    "starting_values",
    "triangular_root",
    "unit_means",
    "unit_root_variables",
]
