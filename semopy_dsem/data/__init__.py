"""From a frame or a file to observations on a regular time grid."""

from .build import build_series
from .columns import Header, numeric_columns
from .files import read_table, table_text
from .lags import Column, centred_root, cross_product_root, lagged_columns, triangular_root
from .messages import plain, shown
from .preparing import needs_times, prepare, series_for
from .series import Series
from .terms import raw_columns

__all__ = [
    "Column",
    "Header",
    "Series",
    "build_series",
    "centred_root",
    "cross_product_root",
    "lagged_columns",
    "needs_times",
    "numeric_columns",
    "plain",
    "prepare",
    "raw_columns",
    "read_table",
    "series_for",
    "shown",
    "table_text",
    "triangular_root",
]
