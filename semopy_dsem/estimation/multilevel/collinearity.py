"""Supplied paths whose cause says nothing new in these data, such as a treatment that nobody has had at the start."""

from __future__ import annotations

import numpy as np

from ...syntax import Row, Specification
from ...system import Integers
from ..prepare.structure import independent_columns
from .study import Study


def _rows_of(table: Specification, study: Study, group: str | None, wave: int | None) -> Integers:
    holds = study.place >= table.start_waves if wave is None else study.place == wave - 1
    return np.flatnonzero(holds if group is None else holds & (study.group == table.groups.index(group)))


def _into_constants(table: Specification, study: Study) -> set[str]:
    """A source without a unit mean that is the same for all units in some wave has no causes there."""
    centred, constant = table.between.variables if table.between else (), set()
    for row in table.covariances:
        if row.is_variance and row.is_implicit and row.wave and row.left in study.columns and row.left not in centred:
            values = study.columns[row.left][_rows_of(table, study, row.group, row.wave)]
            if not np.fmin.reduce(values, initial=np.inf) < np.fmax.reduce(values, initial=-np.inf):
                constant.add((row.left, row.group, row.wave))
    return {str(row.value) for row in table.paths if (row.left, row.group, row.wave) in constant}


def redundant_paths(table: Specification, study: Study) -> set[str]:
    """The parameters of implicit paths whose cause is constant, or a combination of earlier ones, where they hold."""
    regimes: dict[tuple[str | None, int | None], list[Row]] = {}
    for row in table.paths:
        is_observed = row.right in (study.person_level if row.is_cross_level else study.columns)
        if row.is_implicit and row.level == 1 and is_observed and isinstance(row.value, str):
            regimes.setdefault((row.group, row.wave), []).append(row)
    order, redundant = {name: i for i, name in enumerate(table.start_variables)}, _into_constants(table, study)
    for (group, wave), rows in regimes.items():
        at = _rows_of(table, study, group, wave)
        causes = sorted(
            {(row.right, row.lag) for row in rows},
            key=lambda one: (one[0] in order, -one[1], order.get(one[0], 0), one[0]),
        )
        columns = np.column_stack([study.columns[name][(at - lag).clip(0)] for name, lag in causes])
        complete = columns[~np.isnan(columns).any(axis=1)]
        if len(complete) > 2 * len(causes) + 2:
            kept = np.array(independent_columns(np.column_stack([np.ones(len(complete)), complete - complete[0]]))) - 1
        else:
            kept = np.flatnonzero(np.fmin.reduce(columns, initial=np.inf) < np.fmax.reduce(columns, initial=-np.inf))
        informative = {causes[j] for j in kept if j >= 0}
        redundant.update(str(row.value) for row in rows if (row.right, row.lag) not in informative)
    return redundant
