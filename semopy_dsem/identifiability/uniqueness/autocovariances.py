"""The impulse responses and autocovariances of all variables of a district, latent ones included, in a prime field.

With d(z) the polynomial of its roots, the process is a finite moving average of copies of the scalar autoregression
`d(L) x = e`, whose autocovariances solve one small linear system.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from flint import nmod_mat, nmod_poly

from ...syntax import Row
from ..algebra.deadline import Deadline
from ..algebra.finite_field import Element, Point
from ..algebra.polynomials import Term, Unknowns
from ..local.districts import District


class Entry(NamedTuple):
    left: int
    right: int
    lag: int
    value: Element
    term: Term


class Process(NamedTuple):
    """A closed linear system in numbered variables. Covariances are listed once a pair."""

    size: int
    observed: Sequence[int]
    paths: Sequence[Entry]
    covariances: Sequence[Entry]

    @classmethod
    def of(cls, district: District, unknowns: Unknowns) -> Process:
        """A district, with its outside causes as white noise."""
        point, position = unknowns.point, district.position

        def entry(row: Row) -> Entry:
            return Entry(
                position[row.left], position[row.right], row.lag, point.of(row.value), unknowns.cell(row.value)
            )

        outside = range(len(district.variables), len(position))
        return cls(
            len(position),
            [*district.observed, *outside],
            list(map(entry, district.paths)),
            [*map(entry, district.covariances), *(Entry(i, i, 0, point.one, ((), point.one)) for i in outside)],
        )

    @property
    def state(self) -> list[tuple[int, int]]:
        """The variables and lags that the future depends on."""
        longest = [0] * self.size
        for path in self.paths:
            longest[path.right] = max(longest[path.right], path.lag)
        return [(variable, lag) for variable in range(self.size) for lag in range(1, longest[variable] + 1)]

    def filtered(self, coefficients: Sequence[Element]) -> Process:
        """The process after a lag polynomial is applied to every variable: the disturbances become latent variables."""
        shocks = sorted({side for cell in self.covariances for side in (cell.left, cell.right)})
        number = {variable: self.size + i for i, variable in enumerate(shocks)}
        caused = {path.left for path in self.paths}
        moving_average = [
            Entry(variable, shock, lag, weight, ((), weight))
            for variable, shock in number.items()
            for lag, weight in enumerate(coefficients)
            if weight
        ]
        return Process(
            self.size + len(shocks),
            [*self.observed, *(number[i] for i in self.observed if i not in caused and i in number)],
            [*self.paths, *moving_average],
            [cell._replace(left=number[cell.left], right=number[cell.right]) for cell in self.covariances],
        )


class Autocovariances:
    """`self[h][i][j]` is the covariance of variable i now with variable j at lag h."""

    def __init__(self, process: Process, point: Point, deadline: Deadline) -> None:
        self._size, self._prime, self._deadline = process.size, point.prime, deadline
        self._point = point
        matrices = {lag: self._zeros() for lag in {0, *(path.lag for path in process.paths)}}
        for path in process.paths:
            matrices[path.lag][path.left, path.right] = path.value
        self._omega = self._zeros()
        for cell in process.covariances:
            self._omega[cell.left, cell.right] = self._omega[cell.right, cell.left] = cell.value
        self._impact = (self._zeros() ** 0 - matrices.pop(0)).inv()
        self._reduced = {lag: self._impact * matrix for lag, matrix in matrices.items()}
        self._poles, self._order = self._pole_polynomial(process.state)
        self.unit_roots = self._poles.gcd(self._poles.reverse())
        self.unit_roots *= 1 / self.unit_roots[0]
        self._matrices: list[Any] = []
        self._tables: list[list[list[Element]]] = []

    def _zeros(self) -> Any:
        return nmod_mat(self._size, self._size, self._prime)

    def _pole_polynomial(self, state: Sequence[tuple[int, int]]) -> tuple[Any, int]:
        """The least d(z) with d(0) = 1 that makes `d(z) A(z)^-1` a polynomial, and a bound on the degree of that."""
        place = {entry: i for i, entry in enumerate(state)}
        transition = nmod_mat(len(state), len(state), self._prime)
        for (variable, lag), i in place.items():
            if lag > 1:
                transition[i, place[variable, lag - 1]] = 1
                continue
            for (cause, delay), j in place.items():
                if delay in self._reduced:
                    transition[i, j] = self._reduced[delay][variable, cause]
        minimal = transition.minpoly() if state else nmod_poly([1], self._prime)
        return minimal.reverse(), minimal.degree()

    @property
    def delay(self) -> int:
        """The steps after which the response to a disturbance is made of the roots alone."""
        return int(self._order - self._poles.degree())

    def _moving_average(self, first: Any, count: int) -> list[Any]:
        """What follows from this impulse at each of `count` steps."""
        found = [self._impact * first]
        for step in range(1, count):
            self._deadline.enforce()
            found.append(sum((phi * found[step - k] for k, phi in self._reduced.items() if k <= step), first * 0))
        return found

    def responses(self, count: int) -> list[list[Any]]:
        """By step and variable, the row of its responses to the disturbances."""
        matrices = self._moving_average(self._zeros() ** 0, count)
        return [[nmod_mat([row], self._prime) for row in matrix.tolist()] for matrix in matrices]

    def free_motion(self, count: int) -> list[list[Element]]:
        """The values of all variables in `count` steps, once the delay after a generic impulse has passed."""
        impulse = nmod_mat(self._size, 1, [self._point.random() for _ in range(self._size)], self._prime)
        return [column.entries() for column in self._moving_average(impulse, self.delay + 1 + count)[-count:]]

    def disturbance_table(self) -> list[list[Element]]:
        """The covariance of each disturbance with each variable at the same time."""
        table: list[list[Element]] = (self._omega * self._impact.transpose()).tolist()
        return table

    def __getitem__(self, lag: int) -> list[list[Element]]:
        matrices = self._matrices = self._matrices or self._first_matrices()
        while len(matrices) <= lag:
            h = len(matrices)
            past = ((k, matrices[h - k] if k <= h else matrices[k - h].transpose()) for k in self._reduced)
            matrices.append(sum((self._reduced[k] * matrix for k, matrix in past), self._zeros()))
        self._tables += [matrix.tolist() for matrix in matrices[len(self._tables) : lag + 1]]
        return self._tables[lag]

    def _first_matrices(self) -> list[Any]:
        """The process is `N(L) x` for copies x of one scalar autoregression, which spares a Lyapunov solve."""
        poles = (self._poles // self.unit_roots).coeffs()
        lags = max(self._reduced, default=1)
        responses = self._moving_average(self._zeros() ** 0, self._order + 1)
        numerator = [
            self._combine((responses[m - k], weight) for k, weight in enumerate(poles[: m + 1]))
            for m in range(len(responses))
        ]
        scalar = self._scalar_autocovariances(poles, len(numerator) + lags)
        smoothed = [
            self._combine((matrix, scalar[abs(m - i)]) for i, matrix in enumerate(numerator))
            for m in range(len(numerator) + lags - 1)
        ]
        weighted = [(matrix * self._omega).transpose() for matrix in numerator]
        return [self._combine(zip(smoothed[h:], weighted, strict=False)) for h in range(lags)]

    def _combine(self, pairs: Any) -> Any:
        self._deadline.enforce()
        return sum((left * right for left, right in pairs), self._zeros())

    def _scalar_autocovariances(self, poles: Sequence[Element], count: int) -> list[Element]:
        system, right = nmod_mat(len(poles), len(poles), self._prime), nmod_mat(len(poles), 1, self._prime)
        right[0, 0] = 1
        for h in range(len(poles)):
            for k, weight in enumerate(poles):
                system[h, abs(h - k)] += weight
        values: list[Element] = system.solve(right).entries()
        while len(values) < count:
            values.append(-sum(weight * values[-k] for k, weight in enumerate(poles) if k))
        return values
