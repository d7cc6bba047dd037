"""Full-information maximum likelihood (FIML) for pieces of a panel, by pattern of missing cells.

Given the level 2 variables, a piece is normal with covariance `S` and mean `M r`. With `K` the inverse of the part of
`S` that a pattern sees, `x = [K (y - M r); r]` and `J` the derivative of `[S, M]`, its log-density has

    gradient in [S, M]:   [(K e e' K - K) / 2, K e r']
    information:          tr(J' K J (x x' - diag(K, 0) / 2)), less the gradient times the second derivative of [S, M]

(Magnus and Neudecker 2019, Matrix Differential Calculus). Both need only cross-products, and by Fisher's identity the
level 2 variables enter those through their posterior moments. `unit_integrals` supplies these, and the information that
is missing because they are not observed (Louis 1982, Journal of the Royal Statistical Society B 44).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ...graph import feedback_groups
from ...system import Floats, Integers
from ..linear_algebra import LOG_TWO_PI, masked_inverse, symmetric
from .between_level import groups_of, times
from .implied_moments import ImpliedMoments
from .likelihood import PanelLikelihood, PanelPoint, sums_by
from .matrices import Cells
from .pieces import Cuts, Pieces, unrolled_pieces
from .unit_integrals import AlikeUnits, UnitIntegrals

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_BATCH_ENTRIES = 100_000
_KRONECKER_ENTRIES = 20_000_000
_PATTERNS_AT_ONCE = 32
_CHEAP_OPERATIONS = 5e7  # for one information matrix

_PatternSlopes = tuple[Integers, Floats, Floats, Floats]


class PatternLikelihood(PanelLikelihood):
    has_analytic_information = True

    def __init__(self, cells: Cells, cuts: Cuts) -> None:
        super().__init__(cells)
        self.pieces = unrolled_pieces(cells, cuts)
        self.effects = 0 if cuts.is_wide else len(self.panel.effects)
        self.between = groups_of(cells) if self.effects else []
        self.has_exact_expectation = not (self.effects and self.panel.lagged and cuts.is_opened.any())
        self.has_cheap_information = self._is_newton_quicker()

    def _is_newton_quicker(self) -> bool:
        """Than BFGS. Without latent variables or loops the start is near, and Newton needs only a few steps."""
        table = self.panel.table
        entries = sum(one.seen.size * (one.data.shape[1] + self.effects) for one in self.pieces)
        if entries * self.effects * len(table.parameters) < _CHEAP_OPERATIONS:
            return True
        within = table.regime(1, self.panel.groups[0])
        return not within.latent and not feedback_groups(within, (row for row in within.paths if not row.lag))

    @cached_property
    def alike(self) -> AlikeUnits:
        study, random = self.panel.study, np.random.default_rng(0)
        # A sum of random 64-bit marks, one for each piece's pattern, stands for the unit's count of each.
        marks = np.column_stack([study.unit_group, np.isnan(self.panel.unit_values)])
        keys = marks @ random.integers(2**63, size=marks.shape[1])
        for pieces in self.pieces:
            np.add.at(keys, pieces.unit, random.integers(2**63, size=len(pieces.seen))[pieces.pattern])
        _, firsts, kind, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        return AlikeUnits(kind, firsts, counts)

    def _point(self, internal: Floats) -> PatternPoint:
        return PatternPoint(self, internal)


class _Density:
    """Of the pieces of one shape. Their columns are the outcomes, the regressors and the level 2 variables."""

    def __init__(self, pieces: Pieces, cell_values: Floats) -> None:
        self.pieces, self.moments = pieces, ImpliedMoments(pieces.model, cell_values)
        self.size, self.given = pieces.size, pieces.data.shape[1]
        self.precisions, log_determinants = masked_inverse(self.moments.covariance, pieces.seen)
        errors = np.hstack([np.eye(self.size), -self.moments.mean])
        self.whitening = self.precisions @ errors  # from the columns to K e
        self.products = pieces.products
        squares = np.vdot(self.whitening[:, :, : self.given], errors[:, : self.given] @ pieces.products)
        self.value = -float(pieces.counts @ (log_determinants + pieces.seen.sum(axis=1) * LOG_TWO_PI) + squares) / 2
        self.loadings = self.moments.mean[:, self.given - self.size :]

    def add_quadratic_form(self, precision: Floats, linear_term: Floats) -> None:
        """In each unit's level 2 variables."""
        pieces, units = self.pieces, len(linear_term)
        gains, sums = (self.loadings.T @ self.whitening)[pieces.cluster_pattern], pieces.cluster_sums
        linear_term += sums_by(pieces.cluster_unit, times(gains[:, :, : self.given], sums[:, :-1]), units)
        precision -= sums_by(pieces.cluster_unit, gains[:, :, self.given :] * sums[:, -1, None, None], units)

    def _with_effects(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """The clusters' sums and the cross-products, extended to level 2 variables with these moments in each unit."""
        pieces, given = self.pieces, self.given
        mean, counts = means[pieces.cluster_unit], pieces.cluster_sums[:, -1:]
        sums = np.hstack([pieces.cluster_sums[:, :-1], counts * mean])
        outer = sums[:, :, None] * mean[:, None, :]
        outer[:, given:] += counts[:, :, None] * covariances[pieces.cluster_unit]
        border = np.add.reduceat(outer, pieces.pattern_bounds[:-1])
        return sums, np.block([[pieces.products, border[:, :given]], [border.mT]])

    def fill_in(self, integrals: UnitIntegrals) -> None:
        self._sums, self.products = self._with_effects(integrals.mean, integrals.covariance)

    @cached_property
    def outer_products(self) -> Floats:
        """For each pattern, the sum of `x x' - diag(K, 0) / 2`."""
        size, half = self.size, self.whitening @ self.products
        outer = self.products.copy()
        outer[:, :size, :size] = half @ self.whitening.mT - self.pieces.counts[:, None, None] / 2 * self.precisions
        outer[:, :size, size:], outer[:, size:, :size] = half[:, :, size:], half[:, :, size:].mT
        return outer

    @cached_property
    def gradient(self) -> Floats:
        gradient = self.outer_products[:, : self.size].sum(axis=0)
        gradient[:, : self.size] -= np.tensordot(self.pieces.counts, self.precisions, 1) / 2
        gradient[:, : self.size] /= 2
        return np.asarray(gradient)

    def expected_products(self, integrals: UnitIntegrals | None) -> Floats:
        """What `outer_products` is on average."""
        size, products = self.size, self.pieces.products
        if integrals is not None:
            products = self._with_effects(integrals.prior_mean, integrals.prior_covariance)[1]
        outer = np.zeros_like(products)
        outer[:, :size, :size] = self.pieces.counts[:, None, None] / 2 * self.precisions
        outer[:, size:, size:] = products[:, size:, size:]
        return outer

    def information(self, jacobian: Floats, outer: Floats) -> Floats:
        """Without the second derivative of the moments."""
        count, size, width = jacobian.shape
        flat, patterns = jacobian.reshape(count, size * width), len(outer)
        is_shorter = (patterns + count) * size * width < 3 * patterns * count * (size + width)
        if is_shorter and (size * width) ** 2 < _KRONECKER_ENTRIES:
            kronecker = np.tensordot(self.precisions, outer, (0, 0)).transpose(0, 2, 1, 3)
            return np.asarray(flat @ kronecker.reshape(size * width, size * width) @ flat.T)
        weighted = np.zeros_like(jacobian)
        for precision, products in zip(self.precisions, outer, strict=True):
            weighted += precision @ (jacobian.reshape(-1, width) @ products).reshape(jacobian.shape)
        return np.asarray(weighted.reshape(flat.shape) @ flat.T)

    def _loaded_jacobians(self, jacobian: Floats) -> Iterator[tuple[int, slice, Floats]]:
        """For each pattern, its clusters and `M' K J` as (parameters, effects, columns), with `M` the loadings."""
        count, size, width = jacobian.shape
        by_outcome = jacobian.transpose(1, 0, 2).reshape(size, count * width)
        for pattern, precision in enumerate(self.precisions):
            loaded = ((precision @ self.loadings).T @ by_outcome).reshape(-1, count, width)
            yield pattern, slice(*self.pieces.pattern_bounds[pattern : pattern + 2]), loaded.transpose(1, 0, 2)

    def quadratic_form_slopes(self, jacobian: Floats) -> Iterator[_PatternSlopes]:
        """For each pattern: its units, their pieces' number, their `g`, and the `dL` of one piece."""
        pieces, size, given = self.pieces, self.size, self.given
        for pattern, clusters, loaded in self._loaded_jacobians(jacobian):
            gains = (jacobian[:, :, given:].mT - loaded[:, :, :size]).reshape(-1, size) @ self.whitening[pattern]
            gains[:, size:] -= loaded[:, :, size:].reshape(len(gains), -1)
            gradients = (self._sums[clusters] @ gains.T).reshape(-1, *loaded.shape[:2])
            precision = -gains[:, given:].reshape(*loaded.shape[:2], -1)
            yield pieces.cluster_unit[clusters], pieces.cluster_sums[clusters, -1], gradients, precision

    def expected_slopes(self, jacobian: Floats, integrals: UnitIntegrals, noise: Floats) -> Iterator[_PatternSlopes]:
        """The same with `f` and `F` of `UnitIntegrals.information`. Adds the part of the missing information
        that the pieces' own noise makes to `noise`."""
        pieces, size, given = self.pieces, self.size, self.given
        sums = self._with_effects(integrals.prior_mean, integrals.prior_covariance)[0][:, size:]
        for pattern, clusters, loaded in self._loaded_jacobians(jacobian):
            units, counts = pieces.cluster_unit[clusters], pieces.cluster_sums[clusters, -1]
            gains = jacobian[:, :, given:].mT - loaded[:, :, :size]
            spread = np.tensordot(counts, integrals.covariance[units], 1) @ gains @ self.precisions[pattern]
            noise += spread.reshape(len(gains), -1) @ gains.reshape(len(gains), -1).T
            yield units, counts, np.tensordot(sums[clusters], loaded[:, :, size:], (1, 2)), loaded[:, :, given:]

    def piece_scores(self, jacobian: Floats, slopes: csr_array, effects: Floats, firsts: Integers) -> Floats:
        """Summed over the pieces from each of `firsts`, with each unit's level 2 variables held at `effects`."""
        pieces, size = self.pieces, self.size
        sets = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(pieces.data)))
        traces = np.tensordot(self.precisions, jacobian[:, :, :size], ((1, 2), (1, 2)))
        scores = -np.bincount(sets)[:, None] / 2 * traces[pieces.pattern[firsts]]
        step = _BATCH_ENTRIES // len(pieces.model.free_cells) + 1
        for batch in (slice(begin, begin + step) for begin in range(0, len(sets), step)):
            columns = np.hstack([pieces.data[batch], effects[pieces.unit[batch]]])
            if len(self.whitening) == 1:
                whitened = columns @ self.whitening[0].T
            else:
                whitened = times(self.whitening[pieces.pattern[batch]], columns)
            each = self.moments.outer_scores(whitened, columns[:, size:], slopes).T
            opens = np.flatnonzero(np.diff(sets[batch], prepend=-1))
            scores[sets[batch][opens]] += each if len(opens) == len(each) else np.add.reduceat(each, opens)
        return np.asarray(scores)


class PatternPoint(PanelPoint):
    def __init__(self, likelihood: PatternLikelihood, internal: Floats) -> None:
        super().__init__(likelihood, internal)
        self._likelihood = likelihood
        self._densities = [_Density(pieces, self.cell_values) for pieces in likelihood.pieces]
        self.value = sum(density.value for density in self._densities)
        self._integrals: UnitIntegrals | None = None
        if size := likelihood.effects:
            units = likelihood.panel.study.units
            precision, linear_term = np.zeros((units, size, size)), np.zeros((units, size))
            for density in self._densities:
                density.add_quadratic_form(precision, linear_term)
            self._integrals = UnitIntegrals(likelihood.between, self.cell_values, precision, linear_term)
            self.value += float(self._integrals.values.sum())

    @cached_property
    def _filled(self) -> list[_Density]:
        if self._integrals is not None:
            for density in self._densities:
                density.fill_in(self._integrals)
        return [density for density in self._densities if len(density.pieces.model.free_cells)]

    def _cell_gradient(self) -> Floats:
        gradient = np.zeros(len(self.cell_values))
        for density in self._filled:
            density.moments.add_gradient(density.gradient, gradient)
        if self._integrals is not None:
            self._integrals.add_gradient(gradient)
        return gradient

    @cached_property
    def _slopes(self) -> csr_array:
        return self.likelihood.cells.slopes(self.internal)

    @cached_property
    def _jacobians(self) -> list[tuple[_Density, Integers, Floats]]:
        return [(density, *density.moments.jacobian(self._slopes)) for density in self._filled]

    def _by_unit(
        self, slopes_of: Callable[[_Density, Integers, Floats], Iterator[_PatternSlopes]]
    ) -> tuple[Floats, Floats]:
        """Sums the patterns' vectors for each unit, and their matrices, once for each piece, for each kind of unit."""
        units, count, size = self.likelihood.panel.study.units, len(self.internal), len(self.likelihood.panel.effects)
        firsts = self._likelihood.alike.firsts
        vectors, matrices = np.zeros((units, count, size)), np.zeros((len(firsts), count * size * size))
        patterns = (
            (active, *one)
            for density, active, jacobian in self._jacobians
            for one in slopes_of(density, active, jacobian)
        )
        while batch := list(islice(patterns, _PATTERNS_AT_ONCE)):
            pieces, of_one_piece = np.zeros((units, len(batch))), np.zeros((len(batch), count, size, size))
            for i, (active, own, counts, vector, matrix) in enumerate(batch):
                vectors[own if len(active) == count else np.ix_(own, active)] += vector
                pieces[own, i], of_one_piece[i, active] = counts, matrix
            matrices += pieces[firsts] @ of_one_piece.reshape(len(batch), -1)
        return vectors, matrices.reshape(len(firsts), count, size, size)

    def _quadratic_form_slopes(self) -> tuple[Floats, Floats]:
        return self._by_unit(lambda density, _, jacobian: density.quadratic_form_slopes(jacobian))

    def expected_information(self) -> Floats:
        """With the lags that open a piece taken as fixed regressors."""
        integrals, information = self._integrals, np.zeros((len(self.internal),) * 2)
        for density, active, jacobian in self._jacobians:
            information[np.ix_(active, active)] += density.information(jacobian, density.expected_products(integrals))
        if integrals is None:
            return information

        def less_noise(density: _Density, active: Integers, jacobian: Floats) -> Iterator[_PatternSlopes]:
            noise = np.zeros((len(active),) * 2)
            yield from density.expected_slopes(jacobian, integrals, noise)
            information[np.ix_(active, active)] -= noise

        gradients, loadings = self._by_unit(less_noise)
        return information + integrals.information(
            self._slopes, self._likelihood.alike, gradients, self._quadratic_form_slopes()[1], loadings
        )

    def observed_information(self) -> Floats:
        return self._observed_information.copy()

    @cached_property
    def _observed_information(self) -> Floats:
        cells, information = self.likelihood.cells, np.zeros((len(self.internal),) * 2)
        for density, active, jacobian in self._jacobians:
            curvature = density.moments.curvature(density.gradient, self._slopes)
            information[np.ix_(active, active)] += density.information(jacobian, density.outer_products) - curvature
        if self._integrals is not None:
            information += self._integrals.information(
                self._slopes, self._likelihood.alike, *self._quadratic_form_slopes()
            )
        if not cells.is_linear:
            information -= cells.curvature(self.internal, self.cell_values, self.cell_gradient)
        return symmetric(information)

    def scores(self, by_unit: bool = True) -> Floats:
        integrals, units = self._integrals, self.likelihood.panel.study.units
        effects = np.zeros((units, 0)) if integrals is None else integrals.mean
        by_unit = by_unit or integrals is not None
        parts = [np.zeros((units if by_unit else 0, len(self.internal)))]
        for density, active, jacobian in self._jacobians:
            pieces = density.pieces
            if by_unit:
                own = density.piece_scores(jacobian, self._slopes, effects, pieces.cluster_firsts)
                parts[0][:, active] += sums_by(pieces.cluster_unit, own, units)
            else:
                parts.append(np.zeros((len(pieces.data), len(self.internal))))
                parts[-1][:, active] = density.piece_scores(
                    jacobian, self._slopes, effects, np.arange(len(pieces.data))
                )
        if integrals is not None:
            alike, precisions = self._likelihood.alike, self._quadratic_form_slopes()[1]
            parts[0] -= np.einsum("kpij,kij->kp", precisions, integrals.covariance[alike.firsts])[alike.kind] / 2
            integrals.add_unit_scores(self._slopes, parts[0])
        return np.vstack(parts)
