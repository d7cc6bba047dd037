"""Observationally equivalent parameter values, in floating point. Only this part of the check needs numpy."""

from .search import EquivalentSolutions, equivalent_solutions, find_examples

__all__ = ["EquivalentSolutions", "equivalent_solutions", "find_examples"]
