"""From a fit to responses, effects, forecasts, residuals and simulated data."""

from .courses import forecast_course, latent_course
from .effects import ReducedForm, effects_by_lag, long_run_effects, reduced_form
from .forecasting import Forecast, forecast
from .intervals import Estimated, Intervals
from .population import Population, population
from .replicas import simulate_fit
from .residuals import autocorrelation_tables, disturbances, fitted_values, outcomes, prediction_errors
from .responses import Decomposition, Responses, impulse_responses, responses_to_draw, variance_decomposition
from .selection import Names
from .simulation import draw_study, simulate_model
from .stability import is_stable, root_table
from .unobserved import Smoothed, between_covariance, factor_scores, imputed, unit_effects

__all__ = [
    "Decomposition",
    "Estimated",
    "Forecast",
    "Intervals",
    "Names",
    "Population",
    "ReducedForm",
    "Responses",
    "Smoothed",
    "autocorrelation_tables",
    "between_covariance",
    "disturbances",
    "draw_study",
    "effects_by_lag",
    "factor_scores",
    "fitted_values",
    "forecast",
    "forecast_course",
    "impulse_responses",
    "imputed",
    "is_stable",
    "latent_course",
    "long_run_effects",
    "outcomes",
    "population",
    "prediction_errors",
    "reduced_form",
    "responses_to_draw",
    "root_table",
    "simulate_fit",
    "simulate_model",
    "unit_effects",
    "variance_decomposition",
]
