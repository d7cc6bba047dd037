"""From a frame or a file to observations on a regular time grid."""

from .build import build_series, series_for
from .columns import Header, numeric_columns
from .files import read_table, write_table
from .lags import Column, centred_root, cross_product_root, lagged_columns, triangular_root
from .messages import listing, plain, shown
from .series import Series

__all__ = [
    "Column",
    "Header",
    "Series",
    "build_series",
    "centred_root",
    "cross_product_root",
    "lagged_columns",
    "listing",
    "numeric_columns",
    "plain",
    "read_table",
    "series_for",
    "shown",
    "triangular_root",
    "write_table",
]
