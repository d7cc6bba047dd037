"""The covariance of the estimates, and the directions in which the data say nothing."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..system import Floats
from .algebra import Factor, diagonal_scale, is_positive_definite
from .likelihood import Point
from .maximise import Summit
from .problem import Problem
from .serial import SerialLikelihood

# Shares of the complete-data information below which a direction is flat: what rounding, and differences, leave.
_FLAT_ANALYTIC, _FLAT_NUMERIC = 1e-8, 1e-6
_MEAN_YARDSTICK = 1e4


class Uncertainty(NamedTuple):
    """In the internal parameters. The flat directions are orthonormal in units of `scales`."""

    covariance: Floats
    flat: Floats
    scales: Floats


def uncertainty(problem: Problem, summit: Summit) -> Uncertainty:
    point, kind, is_serial = summit.point, problem.options.se, isinstance(problem.likelihood, SerialLikelihood)
    yardstick, scales = summit.metric, 1 / diagonal_scale(summit.metric)
    information = point.expected_information() if kind == "expected" else summit.information
    if not len(summit.binding) and is_positive_definite(information - 10 * _FLAT_NUMERIC * yardstick):
        covariance, flat = Factor(information).inverse(), np.zeros((len(scales), 0))
    else:
        basis = Factor(yardstick).unit_directions()
        if is_serial:  # a persistent series says little about its mean, however long it is
            means = basis.T @ yardstick[:, problem.coordinates.loose_parameters]
            axes, sizes, _ = np.linalg.svd(means, full_matrices=False)
            basis = basis + basis @ axes * (np.sqrt(1 + sizes**2 / _MEAN_YARDSTICK) - 1) @ axes.T
        if len(summit.binding):
            normals = problem.restrictions.normals(point.internal, summit.binding) @ basis
            _, sizes, axes = np.linalg.svd(normals / np.linalg.norm(normals, axis=1, keepdims=True))
            basis = basis @ axes[(sizes > 1e-9).sum() :].T
        is_curved = bool((summit.binding >= 2 * len(scales)).any())
        judge = summit.information if is_serial or is_curved else point.expected_information()
        shares, axes = np.linalg.eigh(basis.T @ judge @ basis)
        is_flat = shares < (_FLAT_NUMERIC if is_serial else _FLAT_ANALYTIC)
        flat, basis = basis @ axes[:, is_flat], basis @ axes[:, ~is_flat]
        bends, axes = np.linalg.eigh(basis.T @ information @ basis)
        is_flat = bends < 0.1 * _FLAT_ANALYTIC
        flat, basis = np.hstack([flat, basis @ axes[:, is_flat]]), basis @ axes[:, ~is_flat] / np.sqrt(bends[~is_flat])
        bounded = summit.binding[summit.binding < 2 * len(scales)] % max(len(scales), 1)
        basis[bounded] = 0.0
        basis[np.linalg.norm(basis, axis=1) < 1e-12 * scales] = 0.0  # held by several limits together
        covariance = basis @ basis.T
        flat = np.linalg.qr(flat / scales[:, None])[0] * scales[:, None] if flat.size else flat

    return Uncertainty(covariance, flat, scales)


def sandwich(problem: Problem, point: Point, covariance: Floats) -> Floats:
    """Under random intercepts only whole units are independent, so robust errors are clustered too."""
    scores, correction = point.row_scores(), 1.0
    if problem.options.se == "cluster" or problem.design.random:
        firsts = np.flatnonzero(np.diff(problem.design.row_unit, prepend=-1))
        scores, correction = np.add.reduceat(scores, firsts), len(firsts) / max(len(firsts) - 1, 1)
    influence = scores @ covariance
    return correction * (influence.T @ influence)
