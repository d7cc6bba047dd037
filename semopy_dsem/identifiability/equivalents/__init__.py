"""Observationally equivalent parameter values, in floating point. Only this part of the check needs numpy."""

from ...system import Floats
from ..verdicts import Verdicts
from .search import EquivalentSolutions, equivalent_solutions, find_examples

__all__ = ["EquivalentSolutions", "equivalent_solutions", "find_examples"]


def find_equivalents(verdicts: Verdicts, theta: Floats) -> list[Floats]:
    return list(equivalent_solutions(verdicts, theta).solutions)
