"""The likelihood when unobserved cells link the rows: lagged latent variables, gaps, or random unit means."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...system import Flags, Floats, Integers
from ..linear_algebra import Factor, regularised, semidefinite
from ..optimize import DIFFERENCE_STEP, information_by_differences
from .kalman_filter import DIFFUSE_VARIANCE, innovation_information, predictions, row_logliks
from .precision import Density
from .state_layout import StateLayout


class StateSpaceLikelihood:
    has_cheap_information = has_analytic_information = False

    def __init__(self, runs: StateLayout) -> None:
        self.runs, self.rows, main = runs, len(runs.rows), runs.main
        coordinates = main.coordinates
        self._anchored = np.flatnonzero(np.isin(main.variables, coordinates.loose[coordinates.is_anchored]))
        self._lag_sums = np.equal.outer(main.column_variable, main.variables[self._anchored]).astype(np.float64)

    def at(self, internal: Floats) -> StateSpacePoint | None:
        try:
            point = StateSpacePoint(self, internal)
        except np.linalg.LinAlgError:
            return None
        return point if np.isfinite(point.value) else None

    def laws(self, internal: Floats) -> tuple[list[Density], Callable[[list[Density]], Floats]]:
        """The law of each block, and the map from gradients in them to the score."""
        runs, main, anchored = self.runs, self.runs.main, self._anchored
        own, coefficients = internal[: main.parameters], runs.effects.coefficients(internal)
        weights, omega = main.matrices(own)
        means, totals = weights[anchored, -1], weights[anchored] @ self._lag_sums
        weights[anchored, -1] = totals @ means
        plain, presample_gradient = [Density(weights, omega)], None
        if runs.presample:
            law, presample_gradient = runs.presample.law(weights, omega)
            plain.append(law)
        if runs.source_equations:
            plain.append(Density(*runs.source_equations.matrices(own)))
        plain += runs.priors
        loadings = [-law.weights @ selection for law, selection in zip(plain, runs.selections, strict=True)]
        laws = [
            Density(np.hstack([law.weights, loading @ coefficients]), law.omega)
            for law, loading in zip(plain, loadings, strict=True)
        ]

        def score(gradients: list[Density]) -> Floats:
            by_coefficients, inner = np.zeros_like(coefficients), []
            for (by_weights, by_omega), loading, selection in zip(gradients, loadings, runs.selections, strict=True):
                by_columns, by_effects = by_weights[:, : len(selection)], by_weights[:, len(selection) :]
                by_coefficients += loading.T @ by_effects
                inner.append(Density(by_columns - by_effects @ coefficients.T @ selection.T, by_omega))
            by_weights, by_omega = inner.pop(0)
            if presample_gradient:
                through = presample_gradient(inner.pop(0))
                by_weights, by_omega = by_weights + through.weights, by_omega + through.omega
            by_constants = by_weights[anchored, -1]
            by_weights[anchored, -1] = totals.T @ by_constants
            by_weights[anchored] += np.outer(by_constants, self._lag_sums @ means)
            score = main.score(own, np.hstack([2 * by_omega, -by_weights]))
            if runs.source_equations:
                score += runs.source_equations.score(own, np.hstack([2 * inner[0].omega, -inner[0].weights]))
            return np.concatenate([score, by_coefficients[runs.effects.free]])

        return laws, score


class StateSpacePoint:
    def __init__(self, likelihood: StateSpaceLikelihood, internal: Floats) -> None:
        self.likelihood, self.runs, self.internal = likelihood, likelihood.runs, internal
        self.laws, self._score = likelihood.laws(internal)
        self.integral = self.runs.grid.integrate(self.laws)
        self.value = self.integral.value

    @cached_property
    def score(self) -> Floats:
        return self._score(self.integral.gradients())

    def metric(self) -> Floats:
        runs, effects, own = self.runs, self.runs.effects, self.runs.main.parameters
        metric = np.zeros((len(self.internal),) * 2)
        for block, equations in runs.equation_blocks:
            shift = -runs.selections[block] @ effects.coefficients(self.internal)
            centred = np.hstack([np.eye(len(shift)), shift])
            products, rows = semidefinite(centred @ self.integral.products(block) @ centred.T), runs.grid.blocks[block]
            variances = np.maximum(self.laws[block].omega.diagonal(), 0.1 * rows.typical)
            metric[:own, :own] += equations.metric(self.internal[:own], variances, products, len(rows.cells))
        if effects.size:
            typical = runs.grid.blocks[0].typical @ runs.selections[0][: runs.main.size]
            units = len(np.unique(runs.design.unit))
            metric[own:, own:] = effects.metric(self.internal, typical * units / len(runs.design.rows), units)
        return metric

    def observed_information(self) -> Floats:
        return information_by_differences(self.likelihood, self)

    def _nearby_laws(self) -> tuple[list[list[Density]], Floats]:
        """The laws here and a step along each direction, and the map from those differences to derivatives."""
        metric = regularised(self.metric())
        directions = Factor(metric).unit_directions()
        nearby = [self.likelihood.laws(self.internal + DIFFERENCE_STEP * direction)[0] for direction in directions.T]
        return [self.laws, *nearby], metric @ directions / DIFFERENCE_STEP

    def expected_information(self) -> Floats:
        laws, back = self._nearby_laws()
        return np.asarray(back @ innovation_information(self.runs, laws) @ back.T)

    def row_scores(self) -> Floats:
        laws, back = self._nearby_laws()
        logliks = row_logliks(self.runs, laws)
        return np.asarray((logliks[1:] - logliks[0]).T @ back.T)

    def predicted_means(self, given: Flags) -> Floats:
        """For each row, the mean of the equations' variables given the earlier rows and its sources."""
        means = np.full((len(self.runs.rows), self.runs.main.size), np.nan)
        for one in predictions(self.runs, [self.laws]):
            if one.block == 0:
                means[one.rows] = np.where(one.covariance[0].diagonal() < DIFFUSE_VARIANCE**0.5, one.mean[0], np.nan)
        return means

    def prediction_errors(self) -> Iterator[tuple[Integers, Flags, Floats, Floats]]:
        """For each step of the Kalman filter: its rows, the equations seen, their errors and their covariance."""
        for one in predictions(self.runs, [self.laws]):
            if one.block == 0 and one.errors.size and one.seen_covariance[0].max() < DIFFUSE_VARIANCE**0.5:
                yield one.rows, one.seen, one.errors[0], one.seen_covariance[0]

    def logliks(self) -> tuple[float, float]:
        """In the user's units: conditional on all sources, and joint with those that have equations."""
        runs = self.runs
        loglik = joint = self.value - runs.log_scale(runs.grid, self.integral)
        if given := runs.given_grid(self.integral):
            laws = self.laws[-len(given.blocks) :]
            if runs.joint_sources:
                laws = [Density(*runs.joint_sources.matrices(self.internal[: runs.main.parameters])), *laws[1:]]
            widths = [block.cells.shape[1] + block.known.shape[1] for block in given.blocks]
            marginal = given.integrate(
                [Density(w[:, :width], omega) for (w, omega), width in zip(laws, widths, strict=True)]
            )
            loglik -= marginal.value - runs.log_scale(given, marginal)
        return loglik, joint
