"""Rao's score test (the Lagrange multiplier test, or modification index) of one added parameter at a time.

With the score `s` and information `I` at the restricted maximum, and the old parameters `o` partialled out of the new
one `n`, the statistic is `s_n.o ** 2 / I_nn.o` and the expected change `s_n.o / I_nn.o` (Sorbom 1989).
The information is the expected one: the observed one need not be positive where an omission is large.
"""

from __future__ import annotations

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import diagonal_scale
from .constraints import Constraints
from .covariance import null_space
from .protocol import Likelihood, Point

# Shares of a parameter's information below which none is left: what rounding, and differences, can leave.
_NONE_ANALYTIC, _NONE_NUMERIC = 1e-11, 1e-7


def score_test(likelihood: Likelihood, constraints: Constraints, point: Point, new: Integers) -> tuple[Floats, Floats]:
    """The statistic and the expected change of each `new` parameter, or NaN. The others are at their maximum."""
    floor = _NONE_ANALYTIC if likelihood.has_analytic_information else _NONE_NUMERIC
    scale = diagonal_scale(point.metric())
    score, information = point.score / scale, point.expected_information() / np.outer(scale, scale)
    old = np.setdiff1d(np.arange(len(score)), new)
    known, links, slope = information[np.ix_(old, old)], information[np.ix_(old, new)], score[old]

    slack = constraints.slack(point.internal)
    finite = np.flatnonzero(np.isfinite(slack))
    normals = (constraints.normals(point.internal, finite) / scale)[:, old]
    binds = slack[finite] < 1e-6 * np.linalg.norm(normals, axis=1)
    if binds.any():
        free = null_space(normals[binds])
        known, links, slope = free.T @ known @ free, free.T @ links, free.T @ slope

    sizes, axes = np.linalg.eigh(known)
    axes = axes[:, sizes > floor / 10] / np.sqrt(sizes[sizes > floor / 10])
    links = axes.T @ links
    left, pull = information.diagonal()[new] - (links**2).sum(axis=0), score[new] - (axes.T @ slope) @ links
    left[~(left > floor) | ~np.isfinite(pull)] = np.nan
    return pull**2 / left, pull / left / scale[new]
