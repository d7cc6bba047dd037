"""From a fit to statistics and tests of how well the model suits the data."""

from .comparison import compare_fits
from .granger import granger_table, granger_test
from .indices import MAX_PARAMETERS, FitStatistics, aic, bic, fit_statistics, r_squared
from .lag_orders import LagOrders, select_order
from .lagged import fit_lagged_columns
from .modifications import modification_indices
from .outcome import ChiSquareTest
from .residual_tests import normality as normality_test
from .residual_tests import whiteness as whiteness_test
from .wald import wald_test

__all__ = [
    "MAX_PARAMETERS",
    "ChiSquareTest",
    "FitStatistics",
    "LagOrders",
    "aic",
    "bic",
    "compare_fits",
    "fit_lagged_columns",
    "fit_statistics",
    "granger_table",
    "granger_test",
    "modification_indices",
    "normality_test",
    "r_squared",
    "select_order",
    "wald_test",
    "whiteness_test",
]
