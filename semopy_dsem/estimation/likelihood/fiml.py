"""Full information maximum likelihood (FIML), for rows that are independent given their observed lags and sources.

Each row adds the normal log-density of the cells that it has, under the reduced form (Arbuckle 1996, in Advanced
Structural Equation Modeling). Each pattern of missing cells is reduced to a triangular root of its cross-products, and
the search never reads the rows again. With `T` the table of `prepare.equations`, `x` the solution of its system (scaled
disturbances, then filled-in columns) and `Z` its inverse, the score is a gather from `sum(x x') - n Z`, and the
information is a trace of the same two matrices.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...system import Flags, Floats, Integers
from ..linear_algebra import LOG_TWO_PI, inverse_and_log_determinant, invert, masked_inverse, product
from ..points import point_if_any
from ..prepare.equations import Equations, Slopes, term_traces
from .windows import Windows

Places: TypeAlias = Integers | slice

_BATCH_CELLS, _CACHED_CELLS = 2_000_000, 30_000


class Patterns(NamedTuple):
    seen: Flags  # (patterns, equations)
    counts: Floats
    roots: Floats  # (patterns, rows, columns), and zero where not seen


class _Solution(NamedTuple):
    value: float
    x: Floats  # (patterns, rows, table)
    inverse: Floats  # (patterns, leading block of the table, the same)


class FimlLikelihood:
    has_analytic_information = True

    def __init__(self, equations: Equations, windows: Windows, sources: FimlLikelihood | None) -> None:
        """`sources` is the marginal likelihood of those sources that have equations here."""
        self.equations, self.windows, self.sources = equations, windows, sources
        size, terms = equations.size, max(len(equations.a), 2 * equations.size + len(equations.columns))
        seen = windows.seen(size)
        if (seen == seen[0]).all():
            self.members: list[Places] = [slice(None)]
            patterns, counts = seen[:1], np.array([len(windows.rows)])
        else:
            keys = np.ascontiguousarray(np.packbits(seen, axis=1))
            flat_keys = keys.view(f"V{keys.shape[1]}").ravel()
            _, first, pattern, counts = np.unique(flat_keys, return_index=True, return_inverse=True, return_counts=True)
            members, order = np.split(np.argsort(pattern, kind="stable"), np.cumsum(counts)[:-1]), np.argsort(-counts)
            self.members, patterns, counts = [members[i] for i in order], seen[first[order]], counts[order]
        self.patterns, self.rows = patterns, len(windows.rows)
        self.cells_seen = counts @ patterns
        self.constant = -LOG_TWO_PI / 2 * float(self.cells_seen.sum())
        self.is_complete = len(patterns) == 1 and bool(patterns.all())
        self.has_cheap_information = len(patterns) == 1 or len(patterns) * terms**2 < 3e5
        self.batches = []
        step = max(1, _BATCH_CELLS // terms**2)
        for first_pattern in range(0, len(patterns), step):
            batch = slice(first_pattern, first_pattern + step)
            parts = [windows.root(members) for members in self.members[batch]]
            roots = np.zeros((len(parts), max(map(len, parts)), len(equations.columns)))
            for root, part in zip(roots, parts, strict=True):
                root[: len(part)] = part
            self.batches.append(Patterns(patterns[batch], counts[batch].astype(np.float64), roots))
        self.variance_floor = np.zeros(size)

    @cached_property
    def column_products(self) -> Floats:
        """Of complete data."""
        root = self.batches[0].roots[0]
        return np.asarray(root.T @ root)

    def at(self, internal: Floats) -> FimlPoint | None:
        return point_if_any(lambda: FimlPoint(self, internal))


class FimlPoint:
    def __init__(self, likelihood: FimlLikelihood, internal: Floats) -> None:
        self.likelihood, self.equations, self.internal = likelihood, likelihood.equations, internal
        self.weights, self.omega = self.equations.matrices(internal)
        self.size = self.equations.size
        self.response = invert(self.weights[:, : self.size])
        self.solutions = [self._solve(batch) for batch in likelihood.batches]
        self.value = sum(one.value for one in self.solutions) + likelihood.constant

    def _solve(self, batch: Patterns) -> _Solution:
        size, counts, roots = self.size, batch.counts, batch.roots
        if self.likelihood.is_complete:
            precision, log_determinant = inverse_and_log_determinant(self.omega)
            log_determinant = log_determinant / 2 - np.linalg.slogdet(self.weights[:, :size])[1]
            residuals = product(self.weights, roots[0].T)
            scaled = product(precision, residuals)
            value = -counts[0] * log_determinant - np.vdot(scaled, residuals) / 2
            return _Solution(float(value), np.vstack([scaled, roots[0].T]).T[None], precision[None])

        total = self.response @ self.omega @ self.response.T
        (precisions, log_determinants), means = masked_inverse(total, batch.seen), self._means(roots)
        residuals = roots[..., :size] - means
        links = np.concatenate([self.response.T, total])  # of the entries of x with the variables
        gains = precisions @ links.T
        inverse, x = links @ gains, np.concatenate([residuals @ gains, roots[..., size:]], axis=2)
        inverse[:, :, size:] -= links
        inverse[:, size:, :size] -= self.response
        x[..., size : 2 * size] += means
        value = -(counts @ log_determinants + np.vdot(residuals @ precisions, residuals)) / 2
        return _Solution(float(value), x, inverse)

    def _means(self, roots: Floats) -> Floats:
        return roots[..., self.size :] @ (-self.response @ self.weights[:, self.size :]).T

    def _offset(self, inverse: Floats, count: float) -> Floats:
        """What the determinants add to the gradient, given the table's inverse summed over `count` rows."""
        size = self.size
        offset = np.zeros((size, size + len(self.equations.columns)))
        offset[:, : len(inverse)] = -inverse[:size]
        offset[:, size : 2 * size] -= count * self.response.T
        return offset

    @cached_property
    def _sums(self) -> tuple[Floats, Floats]:
        """Over all rows: the cross-products of x, and the table's inverse."""
        products, inverses = [], []
        for batch, (_, x, inverse) in zip(self.likelihood.batches, self.solutions, strict=True):
            x = x.reshape(-1, x.shape[-1])
            products.append(x.T @ x)
            inverses.append((batch.counts @ inverse.reshape(len(inverse), -1)).reshape(inverse.shape[1:]))
        return reduce(np.add, products), reduce(np.add, inverses)

    @cached_property
    def _gradient(self) -> Floats:
        """In the entries of the table that are terms, at least."""
        if not self.likelihood.is_complete:
            products, inverse = self._sums
            return products[: self.size] + self._offset(inverse, self.likelihood.rows)
        (_, x, inverse), a, b = self.solutions[0], self.equations.a, self.equations.b
        gradient = self._offset(self.likelihood.rows * inverse[0], self.likelihood.rows)
        step = _CACHED_CELLS // len(x[0]) + 1
        for at in (slice(first, first + step) for first in range(0, len(a), step)):
            gradient[a[at], b[at]] += np.einsum("ij,ij->i", x[0].T[a[at]], x[0].T[b[at]])
        return gradient

    @cached_property
    def score(self) -> Floats:
        return self.equations.score(self.internal, self._gradient)

    def metric(self) -> Floats:
        if self.likelihood.is_complete:
            products = self.likelihood.column_products
        else:
            size, (products, inverse) = self.size, self._sums
            products = products[size:, size:].copy()
            products[:size, :size] -= inverse[size:, size:]
        variances = np.maximum(self.omega.diagonal(), self.likelihood.variance_floor)
        return self.equations.metric(self.internal, variances, products, self.likelihood.rows)

    def _information(self, tables: Iterable[Floats], carried: Floats | None = None) -> Floats:
        """`tables` are x for each batch, or its mean, to which the scaled disturbances add through `carried`."""
        size, slopes = self.size, self.equations.slopes(self.internal)
        traces = np.zeros((len(slopes.a),) * 2)
        for batch, (_, _, inverse), table in zip(self.likelihood.batches, self.solutions, tables, strict=True):
            for cells, entries, a, b in self._independent_terms(slopes):
                leading = entries if isinstance(entries, slice) else entries[entries < size]
                inner, x, counts = inverse[:, leading][:, :, leading], table[..., entries], batch.counts[:, None, None]
                outer = x.mT @ x
                if carried is not None:
                    outer += counts * (carried[entries] @ inverse[:, :size, :size] @ carried[entries].T)
                outer[:, : inner.shape[1], : inner.shape[1]] -= counts / 2 * inner
                traces[cells] += term_traces(a, b, inner, outer)
        if self.equations.has_loops:
            within = ((slopes.b >= size) & (slopes.b < 2 * size)).nonzero()[0]
            round_trip = self.response[slopes.b[within, None] - size, slopes.a[within]]
            traces[within[:, None], within] += self.likelihood.rows * round_trip * round_trip.T
        return self.equations.between_parameters(slopes, traces)

    def _independent_terms(self, slopes: Slopes) -> Iterator[tuple[Any, Places, Integers, Integers]]:
        """With complete data, equations whose disturbances do not covary share no trace, and are taken apart.

        For each group: its block of the traces, the entries of x that it reads, and its terms' places among those.
        """
        groups = self.equations.independent_groups[slopes.a] if self.likelihood.is_complete else None
        if groups is None or not groups.any():
            yield ..., slice(None), slopes.a, slopes.b
            return
        for terms in (np.flatnonzero(groups == group) for group in np.unique(groups)):
            entries, places = np.unique([slopes.a[terms], slopes.b[terms]], return_inverse=True)
            yield np.ix_(terms, terms), entries, places[0], places[1]

    def observed_information(self) -> Floats:
        information = self._information(one.x for one in self.solutions)
        if not self.equations.is_linear:
            information -= self.equations.curvature(self.internal, self._gradient)
        return information

    def expected_information(self) -> Floats:
        size, tables = self.size, (batch.roots for batch in self.likelihood.batches)
        means = (np.concatenate([0 * one[..., :size], self._means(one), one[..., size:]], axis=2) for one in tables)
        carried = np.eye(size + len(self.equations.columns), size)
        carried[size : 2 * size] = self.response @ self.omega
        return self._information(means, carried)

    def row_scores(self) -> Floats:
        likelihood, (a, b, parameter, slope) = self.likelihood, self.equations.slopes(self.internal)
        scores = np.zeros((len(likelihood.windows.rows), len(self.internal)))
        firsts = np.flatnonzero(np.diff(parameter, prepend=-1))
        for seen, members in zip(likelihood.patterns, likelihood.members, strict=True):
            places = np.arange(len(scores))[members]
            for part in np.array_split(places, len(places) * len(a) // _BATCH_CELLS + 1):
                _, x, inverse = self._solve(Patterns(seen[None], np.ones(1), likelihood.windows.read(part)[None]))
                terms = (x[0][:, a] * x[0][:, b] + self._offset(inverse[0], 1.0)[a, b]) * slope
                scores[np.ix_(part, parameter[firsts])] = np.add.reduceat(terms, firsts, axis=1)
        return scores

    def predicted_means(self, given: Flags) -> Floats:
        """For each row, the mean of the equations' variables given its lags, sources and the `given` ones it has."""
        likelihood = self.likelihood
        means = np.empty((len(likelihood.windows.rows), self.size))
        for seen, members in zip(likelihood.patterns, likelihood.members, strict=True):
            table, at = likelihood.windows.read(members), np.flatnonzero(seen & given)
            cross = self.response[at] @ self.omega @ self.response.T
            mean = self._means(table)
            means[members] = mean + (table[:, at] - mean[:, at]) @ np.linalg.solve(cross[:, at], cross)
        return means

    def prediction_errors(self) -> Iterator[tuple[Places, Flags, Floats, Floats]]:
        """For each pattern: its rows, the equations seen, their reduced-form errors, and the covariance of those."""
        likelihood, reduced = self.likelihood, self.response @ self.weights
        covariance = self.response @ self.omega @ self.response.T
        for seen, members in zip(likelihood.patterns, likelihood.members, strict=True):
            if seen.any():
                errors = (reduced[seen] @ likelihood.windows.read(members).T).T
                yield members, seen, errors, covariance[np.ix_(seen, seen)]

    def logliks(self) -> tuple[float, float]:
        """In the user's units: conditional on all sources, and joint with those that have equations."""
        likelihood = self.likelihood
        scales = self.equations.scaling.scale[self.equations.variables]
        joint = self.value - float(likelihood.cells_seen @ np.log(scales))
        if likelihood.sources is None:
            return joint, joint
        return joint - FimlPoint(likelihood.sources, self.internal).logliks()[1], joint
