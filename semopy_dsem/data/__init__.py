"""From a frame or a file to observations on a regular time grid."""

from .build import build_series, series_for
from .columns import Header, numeric_columns
from .messages import listing, plain, shown
from .reading import read_table
from .series import Series
from .writing import write_table

__all__ = [
    "Header",
    "Series",
    "build_series",
    "listing",
    "numeric_columns",
    "plain",
    "read_table",
    "series_for",
    "shown",
    "write_table",
]
