"""A plain, slow check to compare with: one Groebner basis of the unreduced Yule-Walker equations of a whole model."""

import random
from itertools import combinations_with_replacement, product

from flint import nmod, nmod_mat, nmod_mpoly_ctx

from semopy_dsem.identifiability.algebra.deadline import Deadline
from semopy_dsem.identifiability.algebra.groebner import groebner_basis
from semopy_dsem.syntax import read_model
from semopy_dsem.syntax.expressions import evaluate

PRIME = 2_147_483_629  # the largest that Singular takes is near 2^31


class UnreducedSystem:
    """Sources are white noise with free moments. Handles polynomial constraints and stationary models only."""

    def __init__(self, text, seed=0):
        self.specification = specification = read_model(text)
        self.random = random.Random(seed)
        self.n, self.p = len(specification.variables), specification.max_lag
        self.cells = {(row.kind, row.left, row.right, row.lag): row.value for row in specification.rows}
        for a, b in combinations_with_replacement(sorted(specification.sources), 2):
            self.cells.setdefault(("covariance", a, b, 0), f"{a} ~~ {b}")
        self.cells |= {("intercept", name, "1", 0): f"{name} ~ 1" for name in specification.sources}
        names = [*(p.name for p in specification.parameters), *(v for v in self.cells.values() if isinstance(v, str))]
        self.truth = {name: nmod(self.random.randrange(1, PRIME), PRIME) for name in dict.fromkeys(names)}
        self.horizon = 2 * self.n * self.p if specification.latent else self.p
        self.equations = self._equations(*self._moments())
        self.unidentifiable = self._cut()

    def _matrices(self, values, number):
        position, n = self.specification.position, self.n
        operator = [[[number(int(k == 0 and i == j)) for j in range(n)] for i in range(n)] for k in range(self.p + 1)]
        omega, intercepts = [[number(0)] * n for _ in range(n)], [number(0)] * n
        for (kind, left, right, lag), expression in self.cells.items():
            value = evaluate(expression, values, lambda q: number(int(nmod(q.numerator, PRIME) / q.denominator)), None)
            if kind == "path":
                operator[lag][position[left]][position[right]] -= value
            elif kind == "covariance":
                omega[position[left]][position[right]] = omega[position[right]][position[left]] = value
            else:
                intercepts[position[left]] = value
        return operator, omega, intercepts

    def _moments(self):
        """By solving the Yule-Walker equations, which are linear in the autocovariances."""
        operator, omega, intercepts = self._matrices(self.truth, lambda k: nmod(k, PRIME))
        operator, n, p = [nmod_mat(matrix, PRIME) for matrix in operator], self.n, self.p
        impact = operator[0].inv()
        reduced, noise = [impact * matrix for matrix in operator], nmod_mat(omega, PRIME)
        noise = impact * noise * impact.transpose()
        place = {key: i for i, key in enumerate(product(range(p + 1), range(n), range(n)))}
        system, right = nmod_mat(len(place), len(place), PRIME), nmod_mat(len(place), 1, PRIME)
        for (h, i, j), row in place.items():
            right[row, 0] = 0 if h else noise[i, j]
            for k, m in product(range(p + 1), range(n)):
                system[row, place[(h - k, m, j) if h >= k else (k - h, j, m)]] += reduced[k][i, m]
        entries = system.solve(right).entries()
        moments = [nmod_mat(n, n, entries[h * n * n : (h + 1) * n * n], PRIME) for h in range(p + 1)]
        for _ in range(self.horizon - p):
            moments.append(-sum((reduced[k] * moments[-k] for k in range(2, p + 1)), reduced[1] * moments[-1]))
        return moments, sum(operator[1:], operator[0]).solve(nmod_mat(n, 1, intercepts, PRIME)).entries()

    def _equations(self, moments, means):
        n, p = self.n, self.p
        latent = {self.specification.position[name] for name in self.specification.latent}
        keys = [key for key in product(range(self.horizon + 1), range(n), range(n)) if key[0] or key[1] <= key[2]]
        self.truth |= {(h, i, j): moments[h][i, j] for h, i, j in keys if i in latent or j in latent}
        self.truth |= {("mean", i): means[i] for i in latent}
        self.truth = dict(reversed({**self.truth, ("inverse",): None}.items()))
        self.ring = nmod_mpoly_ctx.get(("x", len(self.truth)), modulus=PRIME, ordering="degrevlex")
        self.unknown = unknown = dict(zip(self.truth, self.ring.gens(), strict=True))
        operator, omega, intercepts = self._matrices(unknown, self.ring.constant)

        def moment(h, i, j):
            key = (-h, j, i) if h < 0 or (h == 0 and i > j) else (h, i, j)
            return unknown.get(key, int(moments[key[0]][key[1], key[2]]))

        def residual(h, i, j):
            return sum(operator[k][i][m] * moment(h - k, m, j) for k in range(p + 1) for m in range(n))

        equations = [residual(h, i, j) for h, i, j in keys if h]
        for i, j in product(range(n), repeat=2):
            equations.append(sum(residual(0, i, m) * operator[0][j][m] for m in range(n)) - omega[i][j])
        for i in range(n):
            terms = (matrix[i][m] * unknown.get(("mean", m), int(means[m])) for matrix in operator for m in range(n))
            equations.append(sum(terms) - intercepts[i])
        determinant = _determinant(operator[0])
        self.truth["inverse",] = 1 / nmod(determinant(*(int(value or 0) for value in self.truth.values())), PRIME)
        return [e for e in (*equations, determinant * unknown["inverse",] - 1) if not e.is_zero()]

    def _cut(self):
        """Adds a random hyperplane through the point for each null direction, and returns what they move."""
        at = [int(value) for value in self.truth.values()]
        assert all(equation(*at) == 0 for equation in self.equations)
        jacobian = nmod_mat(len(self.equations), len(at), PRIME)
        for row, equation in enumerate(self.equations):
            for column, degree in enumerate(equation.degrees()):
                if degree:
                    jacobian[row, column] = equation.derivative(column)(*at)
        null_space, nullity = jacobian.nullspace()
        parameters = [name for name in self.truth if isinstance(name, str)]
        for _ in range(nullity):
            shifts = (self.unknown[name] - int(self.truth[name]) for name in parameters)
            self.equations.append(sum(self.random.randrange(PRIME) * shift for shift in shifts))
        return {name for i, name in enumerate(self.truth) if any(null_space[i, j] for j in range(nullity))}

    def verdicts(self, constants):
        """Of the rows that are plain parameters, given the unknowns that the Groebner basis makes constant."""
        names = list(self.truth)
        fixed = {names[i] for i in constants}
        return {
            row.name: "unidentifiable"
            if row.value in self.unidentifiable
            else "global"
            if row.value in fixed
            else "local"
            for row in self.specification.rows
            if isinstance(row.value, str)
        }


def _determinant(matrix):
    if len(matrix) == 1:
        return matrix[0][0]
    minors = ((j, entry) for j, entry in enumerate(matrix[0]) if not entry.is_zero())
    terms = ((-1) ** j * entry * _determinant([row[:j] + row[j + 1 :] for row in matrix[1:]]) for j, entry in minors)
    return sum(terms, 0 * matrix[0][0])


def reference_verdicts(text, seconds):
    """Raises OutOfTimeError if the basis takes longer."""
    system = UnreducedSystem(text)
    dense = [{tuple(map(int, powers)): int(c) for powers, c in equation.terms()} for equation in system.equations]
    basis = groebner_basis(dense, len(system.truth), PRIME, Deadline(seconds))
    varying = ([powers for powers in polynomial if any(powers)] for polynomial in basis)
    return system.verdicts(terms[0].index(1) for terms in varying if len(terms) == 1 and sum(terms[0]) == 1)
