"""From a fit to responses, effects, forecasts, residuals, networks and simulated data."""

from .covariances import centred
from .effects import ReducedForm, effects_by_lag, long_run_effects, reduced_form_tables
from .forecasting import Forecast, forecast
from .intervals import Estimated, Intervals
from .labels import Names, Tables, chosen, frame_of, name_index
from .moments import columns_of, unit_averages
from .networks import Networks, networks
from .regimes import Where, row_groups
from .residuals import disturbances, fitted_values, on_frame, outcomes, prediction_errors
from .responses import Decomposition, Impulses, Responses, impulse_responses, responses_to_draw, variance_decomposition
from .simulation.from_fit import simulate_fit
from .simulation.population import Groups, Population, population
from .simulation.study import draw_study, simulate_model
from .smoothing import Smoothed, factor_scores, imputed
from .stability import has_stable_roots, root_table
from .standardising import standardised_estimates, standardised_rows
from .trajectories import forecast_trajectory, latent_trajectory
from .units import between_covariance, level_table, means, unit_effects, unstable_share

__all__ = [
    "Decomposition",
    "Estimated",
    "Forecast",
    "Groups",
    "Impulses",
    "Intervals",
    "Names",
    "Networks",
    "Population",
    "ReducedForm",
    "Responses",
    "Smoothed",
    "Tables",
    "Where",
    "between_covariance",
    "centred",
    "chosen",
    "columns_of",
    "disturbances",
    "draw_study",
    "effects_by_lag",
    "factor_scores",
    "fitted_values",
    "forecast",
    "forecast_trajectory",
    "frame_of",
    "has_stable_roots",
    "impulse_responses",
    "imputed",
    "latent_trajectory",
    "level_table",
    "long_run_effects",
    "means",
    "name_index",
    "networks",
    "on_frame",
    "outcomes",
    "population",
    "prediction_errors",
    "reduced_form_tables",
    "responses_to_draw",
    "root_table",
    "row_groups",
    "simulate_fit",
    "simulate_model",
    "standardised_estimates",
    "standardised_rows",
    "unit_averages",
    "unit_effects",
    "unstable_share",
    "variance_decomposition",
]
