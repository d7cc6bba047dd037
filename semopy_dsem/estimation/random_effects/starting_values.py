"""The start of a fit with random effects: the maximum of the same model with common slopes and variances."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...syntax import Level, Row, Specification, names_in
from ...system import Floats
from ..multilevel import PanelData, PanelProblem, PanelStarts, has_lost_a_unit_mean, search
from ..optimize import NewtonOptimizer, OptimizeResult
from .first_waves import steepest_paths

# Of a standardised slope, and of a log variance.
_SLOPE_VARIANCE, _LOG_VARIANCE_VARIANCE = 0.015, 0.5
_NEWTON_STEPS = 2
_MARGIN = 0.01  # a standardised variance
_OUTLYING_VARIANCE = 25.0  # as a multiple of the upper quartile of the units' variances


class Start(NamedTuple):
    internal: Floats
    information: Floats | None = None  # the common model's; zero for what it lacks


def _without_effects(table: Specification) -> Specification:
    """Factors that the effects measure go too."""
    between = table.between or Level()
    gone = {row.random for row in table.rows if row.random is not None}
    while more := {row.right for row in table.paths if row.level == 2 and row.is_loading and row.left in gone} - gone:
        gone |= more
    rows = tuple(
        row._replace(random=None) for row in table.rows if row.level == 1 or gone.isdisjoint((row.left, row.right))
    )
    used = {name for row in rows for name in names_in(row.value)}
    return replace(
        table,
        rows=rows,
        parameters=tuple(parameter for parameter in table.parameters if parameter.name in used),
        derived=(),
        inequalities=tuple(rule for rule in table.inequalities if used.issuperset(names_in(rule.expression))),
        between=Level(*(tuple(name for name in names if name not in gone) for names in between)),
    )


def _common_maximum(common: PanelProblem) -> OptimizeResult | None:
    """Regressions mostly have one maximum, and need not be followed to its top."""
    starts = PanelStarts(common)
    if not starts.hints.has_latents and not starts.hints.has_endogenous_causes:
        point = common.likelihood.at(
            np.clip(next(next(iter(starts))), common.constraints.lower, common.constraints.upper)
        )
        if point is not None and not common.table.inequalities:
            optimizer = NewtonOptimizer(common.likelihood, common.constraints, point)
            optimizer.approach()
            if not has_lost_a_unit_mean(common, optimum := optimizer.finish(_NEWTON_STEPS)):
                return optimum
    return search(common).optimum


def _guess(row: Row, problem: PanelProblem) -> float:
    """For a row of level 2 that the common model lacks."""
    scale = problem.panel.scale
    if row.is_variance:
        is_log = any(one.is_variance for one in problem.random_rows if one.random == row.left)
        return _LOG_VARIANCE_VARIANCE if is_log else _SLOPE_VARIANCE * scale[2, row.left] ** 2
    return scale[2, row.left] / scale[2, row.right] if row.is_loading else 0.0


def _log_variance(variance: float, scale: float) -> float:
    return float(np.log(variance if variance > 0 else _MARGIN * scale**2))


def _without_outlying_units(problem: PanelProblem) -> PanelData:
    """One explosive unit can pull a common autoregression to 1, where the unit means are lost."""
    data, study, series = problem.data, problem.data.study, problem.data.series
    variances = pd.DataFrame(problem.panel.values).groupby(study.unit).var()
    usual = variances.groupby(study.unit_group).transform("quantile", 0.75)
    is_outlying = ((variances > _OUTLYING_VARIANCE * usual) & (usual > 0)).any(axis=1).to_numpy()
    if not is_outlying.any():
        return data
    rows = ~is_outlying[series.row_unit]
    return PanelData(
        data.written, series, data.options, rows if data.rows is None else rows & data.rows, problem.design
    )


def _made_definite(problem: PanelProblem, internal: Floats) -> Floats:
    """The common model's level 2 may be indefinite. Then the variances of the effects that covary are raised."""
    panel, internal = problem.panel, internal.copy()
    omegas = problem.cells.split(problem.cells(internal)).between[:, :, : len(panel.effects)]
    covaries = (np.triu(omegas, 1) != 0).any(axis=0)
    at = np.flatnonzero(covaries.any(axis=0) | covaries.any(axis=1))
    if (least := np.linalg.eigvalsh(omegas[:, at][:, :, at]).min(initial=0.0)) < 0:
        raised = {row.value: row.left for row in panel.table.covariances if row.level == 2 and row.is_variance}
        for value, name in raised.items():
            if value in panel.parameter_place and name in panel.effects and panel.effects.index(name) in at:
                internal[panel.parameter_place[value]] += (_MARGIN - least) * panel.scale[2, name] ** 2
    return internal


def _common_start(problem: PanelProblem) -> Start | None:
    """None if the common model gives the data no density."""
    table = problem.table
    common = PanelProblem(_without_outlying_units(problem), problem.design, _without_effects(table))
    steepest, limits = steepest_paths(common.panel) / 2, common.constraints
    limits.lower, limits.upper = np.maximum(limits.lower, -steepest), np.minimum(limits.upper, steepest)
    names, common_names = ([parameter.name for parameter in one.parameters] for one in (table, common.table))
    optimum = _common_maximum(common)
    if optimum is None:
        return None
    fitted = dict(zip(common_names, common.theta(optimum.point.internal).tolist(), strict=True))
    values = {row.value: _guess(row, problem) for row in table.rows if row.level == 2 and isinstance(row.value, str)}
    for row in problem.random_rows:
        average, scale = fitted[str(row.value)], common.panel.scale[1, row.left]
        for mean in table.intercepts:
            if (mean.left, mean.group) == (row.random, row.group) and isinstance(mean.value, str):
                values[mean.value] = _log_variance(average, scale) if row.is_variance else average
    values |= {parameter.name: parameter.start for parameter in table.parameters if parameter.start is not None}
    values |= fitted
    internal = _made_definite(problem, problem.internal(np.array([values.get(name, 0.0) for name in names])))
    internal = np.clip(internal, problem.constraints.lower, problem.constraints.upper)

    changes = problem.theta_jacobian(internal)[[names.index(name) for name in common_names]]
    to_common = np.linalg.solve(common.theta_jacobian(optimum.point.internal)[common.free], changes[common.free])
    return Start(internal, to_common.T @ optimum.information @ to_common)


def starts(problem: PanelProblem, given: Mapping[str, float]) -> Iterator[Start]:
    """The given values if they are complete, and then the common model's maximum."""
    names = [parameter.name for parameter in problem.table.parameters]
    if all(name in given for name in names):
        yield Start(problem.internal(np.array([given[name] for name in names])))
    if common := _common_start(problem):
        yield common
