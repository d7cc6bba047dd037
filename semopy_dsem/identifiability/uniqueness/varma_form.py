"""The equations of a district with latent variables, from its VARMA form, which has none.

Each latent variable is solved from one equation, its own or an indicator's, and substituted into the others. That
leaves `c(L) y = m(L) e` in the observed series, with coefficients that are polynomials in the parameters. Other values
have the same autocovariances exactly when their `c(L) y` is also a finite moving average of the true disturbances, and
has the covariances that their own `m(L) e` implies. The first condition is linear in c. Both involve only a variable's
neighbours, so in a sparse model there are far fewer equations than Yule and Walker's.

Reference: Zellner and Palm (1974), Time series analysis and simultaneous equation econometric models, Journal of
Econometrics 2.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product as pairs
from typing import Any, TypeAlias

from ...syntax import names_in
from ..algebra.deadline import Deadline, TooLargeError
from ..algebra.echelon import Echelon
from ..algebra.finite_field import Element
from ..algebra.polynomials import (
    Polynomial,
    Term,
    Unknowns,
    collect,
    determinant,
    product,
    scaled,
    times,
    value_at,
)
from ..local.districts import District
from .autocovariances import Autocovariances, Entry, Process

_LAG = -1  # the lag operator, as a factor of monomials
_LARGE_DISTRICT = 40
_MOST_PRODUCTS = 400_000

# A variable or a disturbance, and a lag.
_Past: TypeAlias = tuple[int, int]
_MovingAverage: TypeAlias = Iterable[tuple[_Past, Term]]


def has_varma_form(district: District) -> bool:
    """Fixed or tied lags could make a zero cancel a root in the spectrum alone, which this form would not notice."""
    uses = Counter(name for row in district.rows for name in names_in(row.value))
    is_generic = all(isinstance(row.value, str) and uses[row.value] == 1 for row in district.paths if row.lag)
    has_plain_covariances = all(row.is_variance or row.value == row.name for row in district.covariances)
    varying = {row.left for row in district.covariances if row.is_variance}
    return is_generic and has_plain_covariances and varying == set(district.variables)


def prefers_varma_form(district: District) -> bool:
    """In a large district the other methods need dense matrices, or an equation for every pair of variables."""
    return len(district.position) > _LARGE_DISTRICT and has_varma_form(district)


def varma_equations(process: Process, unknowns: Unknowns, deadline: Deadline) -> list[Polynomial]:
    """Raises TooLargeError if a variable has too many latent ancestors or neighbours."""
    return list(_VarmaForm(process, unknowns, deadline).equations())


class _VarmaForm:
    def __init__(self, process: Process, unknowns: Unknowns, deadline: Deadline) -> None:
        self._process, self._unknowns, self._deadline = process, unknowns, deadline
        self._point = point = unknowns.point
        self._observed = set(process.observed)
        # The rows of `I - C - sum(Bk L^k)`.
        self._rows: list[dict[int, Polynomial]] = [{i: {(): point.one}} for i in range(process.size)]
        for path in process.paths:
            monomial, coefficient = scaled(path.term, -1)
            self._rows[path.left].setdefault(path.right, {})[(_LAG,) * path.lag + monomial] = coefficient
        self._covarying: defaultdict[int, dict[int, Entry]] = defaultdict(dict)
        for cell in process.covariances:
            self._covarying[cell.left][cell.right] = self._covarying[cell.right][cell.left] = cell
        self._definitions: list[Polynomial] = []

    def equations(self) -> Iterator[Polynomial]:
        solved_from = self._solving_equations()
        others = set(range(self._process.size)).difference(solved_from.values())
        weights = {variable: self._eliminating_weights(variable, solved_from) for variable in sorted(others)}
        filters = {variable: _by_lag(self._combined(own)) for variable, own in weights.items()}
        longest = max((lag for own in filters.values() for _, lag in own), default=0)
        moments = Autocovariances(self._process, self._point, self._deadline)
        responses = moments.responses(longest + moments.delay + 1)
        tail = moments.free_motion(longest + max(map(len, filters.values())))
        true, implied = {}, {}
        for variable, own in filters.items():
            self._deadline.enforce()
            columns = sorted(own, key=lambda past: (len(own[past]), max(map(len, own[past]))))
            conditions = [[tail[longest + t - lag][i] for i, lag in columns] for t in range(len(columns))]
            span = Echelon({k: value for k, value in enumerate(row) if value} for row in conditions)
            basis = span.null_space(range(len(columns)), self._point.one)
            free = {k: self._as_term(own[columns[k]]) for k in basis}
            for k, combination in span.solved.items():
                yield collect([*own[columns[k]].items(), *(scaled(free[j], -w) for j, w in combination.items())])
            true[variable] = [
                (past, scaled(free[k], value))
                for k, vector in basis.items()
                for past, value in _filtered(responses, {columns[j]: w for j, w in vector.items()})
            ]
            implied[variable] = [(past, self._as_term(p)) for past, p in _by_lag(weights[variable]).items()]

        sums: defaultdict[tuple[int, int, int], list[Term]] = defaultdict(list)
        for key, cell, term in self._cross_products(true):
            sums[key].append(scaled(term, -cell.value))
        for key, cell, term in self._cross_products(implied):
            sums[key].append(times(term, cell.term))
        yield from map(collect, sums.values())
        yield from self._definitions

    def _solving_equations(self) -> dict[int, int]:
        """For each latent variable the equation that brings in the fewest others, chosen greedily."""
        latent = [i for i in range(self._process.size) if i not in self._observed]
        offers = [
            (j, i)
            for i, row in enumerate(self._rows)
            for j, entry in row.items()
            if j not in self._observed and (i == j or (i in self._observed and len(entry) == 1))
        ]
        solved_from: dict[int, int] = {}
        terms: dict[int, int] = {}  # roughly, of the latent variable written out
        while True:
            self._deadline.enforce()
            costs = {}
            for j, i in offers:
                others = [k for k in self._rows[i] if k != j and k not in self._observed]
                if all(k in terms for k in others):
                    costs[j, i] = len(self._rows[i][j]) * (len(self._rows[i]) + sum(terms[k] for k in others))
            if not costs:
                return {j: solved_from.get(j, j) for j in latent}
            chosen, equation = min(costs, key=costs.__getitem__)
            solved_from[chosen], terms[chosen] = equation, costs[chosen, equation]
            offers = [(j, i) for j, i in offers if j != chosen and i != equation]

    def _eliminating_weights(self, variable: int, solved_from: Mapping[int, int]) -> dict[int, Polynomial]:
        """By Cramer's rule, the combination of this equation and the solving ones that has no latent variable."""
        involved, place = [variable], dict[int, int]()
        for equation in involved:
            for latent in self._rows[equation]:
                if latent not in self._observed and latent not in place:
                    place[latent] = len(place)
                    involved.append(solved_from[latent])
        rows = [{place[j]: entry for j, entry in self._rows[i].items() if j in place} for i in involved]
        weights = {}
        for k, i in enumerate(involved):
            self._deadline.enforce()
            minor = determinant(rows[:k] + rows[k + 1 :], self._point.one)
            if minor is None:
                raise TooLargeError
            weights[i] = {monomial: value * (-1) ** k for monomial, value in minor.items()}
        return weights

    def _combined(self, weights: Mapping[int, Polynomial]) -> dict[int, Polynomial]:
        terms: defaultdict[int, list[Term]] = defaultdict(list)
        for i, weight in weights.items():
            for j, entry in self._rows[i].items():
                if j in self._observed:
                    terms[j] += product(weight, entry).items()
        return {j: collect(own) for j, own in terms.items()}

    def _as_term(self, polynomial: Polynomial) -> Term:
        """A long coefficient becomes an unknown of its own, which keeps the products of two short."""
        if len(polynomial) == 1:
            return next(iter(polynomial.items()))
        term = self._unknowns.auxiliary(self._point.zero + value_at(polynomial, self._unknowns.truth))
        self._definitions.append(collect([*polynomial.items(), scaled(term, -1)]))
        return term

    def _cross_products(
        self, averages: Mapping[int, _MovingAverage]
    ) -> Iterator[tuple[tuple[int, int, int], Entry, Term]]:
        """For two moving averages and the lag between them, each cell of Omega with what it is multiplied by."""
        users: defaultdict[int, list[tuple[int, int, Term]]] = defaultdict(list)
        for variable, average in averages.items():
            for (shock, lag), term in average:
                users[shock].append((variable, lag, term))
        sizes = (
            len(own) * len(users.get(other, ())) for shock, own in users.items() for other in self._covarying[shock]
        )
        if sum(sizes) > _MOST_PRODUCTS:
            raise TooLargeError
        for shock, own in users.items():
            for other_shock, cell in self._covarying[shock].items():
                self._deadline.enforce()
                for (one, lag, left), (other, other_lag, right) in pairs(own, users.get(other_shock, ())):
                    if (one, other_lag) <= (other, lag):
                        yield (one, other, lag - other_lag), cell, times(left, right)


def _by_lag(polynomials: Mapping[int, Polynomial]) -> dict[_Past, Polynomial]:
    split: defaultdict[_Past, Polynomial] = defaultdict(dict)
    for variable, polynomial in polynomials.items():
        for monomial, coefficient in polynomial.items():
            lag = monomial.count(_LAG)
            split[variable, lag][monomial[lag:]] = coefficient
    return dict(split)


def _filtered(responses: Sequence[Sequence[Any]], weights: Mapping[_Past, Element]) -> Iterator[tuple[_Past, Element]]:
    """The coefficients of the disturbances in a combination of lagged variables that is a finite moving average."""
    for time in range(len(responses)):
        rows = [responses[time - lag][i] * weight for (i, lag), weight in weights.items() if lag <= time]
        if rows and (total := sum(rows[1:], rows[0])):
            yield from (((shock, time), value) for shock, value in enumerate(total.entries()) if value)
