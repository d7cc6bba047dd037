"""Observationally equivalent parameter values, in floating point. Only this part needs numpy."""

from .search import find_equivalents, find_examples

__all__ = ["find_equivalents", "find_examples"]
