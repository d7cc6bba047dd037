"""One-step-ahead errors over their own standard deviations, which vary with gaps and with what is known of a unit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..dynamics.levels import places
from ..estimation import (
    DIFFUSE_VARIANCE,
    Fit,
    Flags,
    IndependentPoint,
    SerialPoint,
    fitted_point,
    observed_values,
    predictions,
)
from ..system import Floats, Integers
from .columns import outcome_names, problem_of


class Innovations(NamedTuple):
    """(rows of the fit, outcomes), centred and of variance 1. Zero where not `seen`."""

    names: list[str]
    seen: Flags
    separate: Floats  # each given the past and this row's sources
    joint: Floats  # `joint @ whiten.T` is also given the outcomes before it, so uncorrelated within a row
    whiten: Floats


class _Errors(NamedTuple):
    rows: Integers | slice
    seen: Flags
    errors: Floats
    covariance: Floats


def innovations(fit: Fit) -> Innovations:
    names = outcome_names(fit.specification)
    with np.errstate(all="ignore"):
        if fit.is_complete and not fit.nuisance and (found := _of_complete_rows(fit, names)):
            return found
        problem = problem_of(fit)
        point, equations = fitted_point(fit, problem), problem.main.names
        place = np.array([names.index(name) if name in names else -1 for name in equations])
        separate, joint = np.full((2, len(names), len(problem.design.rows)), np.nan)
        for rows, seen, errors, covariance in _serial(point) if isinstance(point, SerialPoint) else _independent(point):
            order = np.argsort(place[seen], kind="stable")  # sources that have equations come first
            columns, given = place[seen][order], int((place[seen] < 0).sum())
            root = np.linalg.cholesky(covariance[np.ix_(order, order)])
            whitened = np.linalg.inv(root)[given:, np.argsort(order)] @ errors.T
            own = root[given:, given:] / np.linalg.norm(root[given:, given:], axis=1, keepdims=True)
            at = (columns[given:], rows) if isinstance(rows, slice) else np.ix_(columns[given:], rows)
            joint[at], separate[at] = whitened, own @ whitened
        if len(problem.design.rows) > fit.nobs:
            separate, joint = (part[:, fit.rows[problem.design.rows]] for part in (separate, joint))
        seen = ~np.isnan(joint.T)
        kept = seen.sum(axis=0) > 2
        seen = seen[:, kept]
        # The sample's own correlations are taken out as well: to misjudge them is not a fault over time.
        once = _standardised(joint[kept].T, seen)
        sizes = np.sqrt(seen.sum(axis=0))
        whiten = np.linalg.inv(np.linalg.cholesky(once.T @ once / np.outer(sizes, sizes)))
        twice = _standardised((whiten @ once.T).T, seen)
        names = [name for name, is_kept in zip(names, kept, strict=True) if is_kept]
        return Innovations(names, seen, _standardised(separate[kept].T, seen), twice, np.eye(len(names)))


def _of_complete_rows(fit: Fit, names: list[str]) -> Innovations | None:
    """The errors then have one covariance, and the sample's serves. None if the fit filled in a cell."""
    specification, system, series = fit.specification, fit.system, fit.series
    rows, outcomes = np.flatnonzero(fit.rows), places(specification, names)
    response = np.linalg.inv(np.eye(len(system.omega)) - system.paths[0])[outcomes]
    weights = -response @ system.paths
    weights[0], sources = np.eye(len(system.omega))[outcomes], places(specification, specification.sources)
    weights[0][:, sources] = -response[:, sources]
    values, errors = observed_values(specification, series).T, np.zeros((len(names), len(rows)))
    for lag, matrix in zip(system.lags, weights, strict=True):
        cells = (
            values[:, rows[0] - lag : rows[-1] + 1 - lag] if rows[-1] - rows[0] < len(rows) else values[:, rows - lag]
        )
        read = matrix.any(axis=0)
        errors += matrix @ cells if read.all() else matrix[:, read] @ cells[read]
    errors -= errors.mean(axis=1, keepdims=True)
    covariance = errors @ errors.T / len(rows)
    if not np.isfinite(covariance).all():
        return None
    spread = np.sqrt(covariance.diagonal())[:, None]
    errors *= 1 / spread
    whiten, separate = np.linalg.inv(np.linalg.cholesky(covariance / spread / spread.T)), errors.T
    return Innovations(names, np.ones(separate.shape, dtype=np.bool_, order="F"), separate, separate, whiten)


def _standardised(values: Floats, seen: Flags) -> Floats:
    """Overwrites `values`."""
    counts, unseen = seen.sum(axis=0), ~seen
    values[unseen] = 0.0
    values -= values.sum(axis=0) / counts
    values[unseen] = 0.0
    values *= np.sqrt(counts / np.einsum("ij,ij->j", values, values))
    return values


def _independent(point: IndependentPoint) -> Iterator[_Errors]:
    likelihood, reduced = point.likelihood, point.response @ point.weights
    covariance = point.response @ point.omega @ point.response.T
    for seen, members in zip(likelihood.patterns, likelihood.members, strict=True):
        if seen.any():
            errors = (reduced[seen] @ likelihood.windows.read(members).T).T
            yield _Errors(members, seen, errors, covariance[np.ix_(seen, seen)])


def _serial(point: SerialPoint) -> Iterator[_Errors]:
    for one in predictions(point.runs, [point.laws]):
        if one.block == 0 and one.errors.size and (covariance := one.seen_covariance[0]).max() < DIFFUSE_VARIANCE**0.5:
            yield _Errors(one.rows, one.seen, one.errors[0], covariance)
