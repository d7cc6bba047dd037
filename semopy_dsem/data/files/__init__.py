"""Data files in, and tables of results out."""

from .reading import read_table
from .writing import table_text

__all__ = ["read_table", "table_text"]
