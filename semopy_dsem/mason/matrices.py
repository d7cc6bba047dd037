"""Stage 4, first half: the identifiability matrices (Section 4).

An equation becomes a binary matrix with a row for each of its monomials and a column for each unknown.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ..phrases import counted
from ..syntax import ONE
from .equations import Equations, Origin, identifiability_equations
from .network import ModelLike
from .notation import COMMA, GAP, Listing, Markup, Printable, words
from .polynomials import Polynomial, Term


@dataclass(frozen=True, repr=False)
class Matrix(Printable):
    """A row for each monomial of an equation, and a column for each unknown."""

    origin: Origin
    unknowns: tuple[Markup, ...]
    monomials: tuple[tuple[Markup, ...], ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(unknown.text for unknown in self.unknowns)

    @property
    def rows(self) -> tuple[tuple[int, ...], ...]:
        """The power of each unknown in each monomial. Only a tie makes one exceed 1."""
        return tuple(tuple(powers[unknown] for unknown in self.unknowns) for powers in map(Counter, self.monomials))

    @property
    def polynomial(self) -> Polynomial:
        """The sum of the monomials: a matrix keeps no coefficients."""
        return Polynomial(tuple(Term(0, factors, ONE) for factors in self.monomials))

    def lines(self) -> Iterable[Markup]:
        yield self.polynomial.markup() + GAP + self.origin.markup().bracketed()
        rows = [list(map(str, row)) for row in self.rows]
        # An array has no limit on its columns; amsmath's matrices stop at ten.
        body = r" \\ ".join(" & ".join(row) for row in rows)
        yield Markup(
            "\n".join(f"    [{' '.join(row)}]" for row in rows),
            rf"\quad \left[\begin{{array}}{{{'c' * len(self.unknowns)}}} {body} \end{{array}}\right]",
        )


@dataclass(frozen=True, repr=False)
class Matrices(Listing[Matrix]):
    """A sequence of Matrix, all with the same columns."""

    unknowns: tuple[Markup, ...]

    @property
    def size(self) -> str:
        return f"{counted(len(self), 'matrix', 'matrices')} in {counted(len(self.unknowns), 'unknown')}"

    def lines(self) -> Iterable[Markup]:
        yield words(f"{self.size}: ") + COMMA.join(self.unknowns)
        for matrix in self:
            yield from matrix.lines()


def identifiability_matrices(model: ModelLike | Equations) -> Matrices:
    """The matrix of each equation, in the same order and before any reduction.

    Parameters
    ----------
    model : str, Model, Specification or Equations
        A model of one series, without levels, groups or `rv()`.

    Returns
    -------
    Matrices

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    LimitError
        If the model has too many paths or loops.
    """
    equations = model if isinstance(model, Equations) else identifiability_equations(model)
    matrices = (
        Matrix(equation.origin, equations.unknowns, tuple(term.factors for term in equation.polynomial.terms))
        for equation in equations
    )
    return Matrices(tuple(matrices), equations.unknowns)
