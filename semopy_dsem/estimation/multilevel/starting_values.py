"""Starting values of a panel, from its two levels taken apart.

The written rows start as they would in a pooled fit of the data less the units' means, and level 2 as in a fit of those
means. The first waves and the sources start from least squares.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import repeat

import numpy as np
import pandas as pd

from ...data import Column, Series
from ...errors import DsemError
from ...syntax import Specification, random_intercept
from ...system import Floats, Integers
from ..optimize import SearchHints
from ..prepare.pairwise import pairwise_products, unit_means
from ..search import starting_values
from .panel import ColumnMoments
from .problem import PanelProblem

_ROWS = 5000
_LATENT_VARIANCE = 0.3  # standardised
_EFFECT_VARIANCE = 0.01
_PERSISTENCES = (0.4, 0.8)  # by turns, of a source whose mean is its random intercept over one less this

Named = dict[str, float]


def _no_starts() -> Iterator[Iterator[Named]]:
    return (iter([{}]) for _ in repeat(None))


def start_with(problem: PanelProblem, values: Mapping[str, float]) -> Floats:
    """These values, and the first start's for the other parameters."""
    names = [parameter.name for parameter in problem.table.parameters]
    if all(name in values for name in names):
        return problem.internal(np.array([values[name] for name in names]))
    return PanelStarts(problem).first_with(values)


class PanelStarts:
    def __init__(self, problem: PanelProblem) -> None:
        self.problem, study, table = problem, problem.data.study, problem.table
        between = table.between.variables if table.between else ()
        self._uncentred = {random_intercept(name): name for name in study.columns if random_intercept(name) in between}
        centred = [name for name in between if name in table.observed and name in study.columns]
        values = np.column_stack(list(study.columns.values()))
        values -= ColumnMoments.of(values).means
        self._means = dict(zip(study.columns, unit_means(values, study.unit, study.units).T, strict=True))
        # A unit's mean holds some of its noise, and the more so the fewer its rows.
        self._share = 1 - min(0.7, 1.5 * study.units / max(int(problem.panel.is_seen.sum()), 1))
        self._within = dict(zip(study.columns, values.T, strict=True))
        for name in (*centred, *self._uncentred.values()):
            self._within[name] = self._within[name] - self._share * self._means[name][study.unit]
        self._searches = [self._search_within(group) for group in problem.panel.groups]
        self._searches += [self._search_between(group) for group in problem.panel.groups if table.has_level_blocks]

    @property
    def hints(self) -> SearchHints:
        own = [hints for _, hints in self._searches]
        return replace(
            own[0],
            cells=self.problem.panel.observed_cells,
            has_latents=any(hints.has_latents for hints in own),
            has_endogenous_causes=any(hints.has_endogenous_causes for hints in own),
            is_instrumented=all(hints.is_instrumented for hints in own),
            is_nonlinear=any(hints.is_nonlinear for hints in own),
            has_suggested_start=any(parameter.start is not None for parameter in self.problem.table.parameters),
        )

    def __iter__(self) -> Iterator[Iterator[Floats]]:
        """Endlessly many starts, each as ever more cautious versions of itself."""
        random = np.random.default_rng(0)
        for count, candidates in enumerate(zip(*(starts for starts, _ in self._searches), strict=False)):
            spread = random.uniform(0.2, 1.5) if count else 1.0
            yield (self._internal(self._named(versions, spread, count)) for versions in zip(*candidates, strict=False))

    def first_with(self, values: Mapping[str, float]) -> Floats:
        versions = tuple(next(next(starts)) for starts, _ in self._searches)
        return self._internal(self._named(versions, 1.0, 0) | dict(values))

    def _search(
        self, model: Specification, columns: dict[str, Floats], bounds: Integers
    ) -> tuple[Iterator[Iterator[Named]], SearchHints]:
        names, rows = [parameter.name for parameter in model.parameters], np.arange(bounds[-1])
        values = np.asfortranarray(np.column_stack([np.zeros(bounds[-1]), *(columns[name] for name in model.observed)]))
        series = Series(
            model.observed, values[:, 1:], bounds, np.zeros(len(bounds) - 1, np.intp), None, pd.Index(rows), rows
        )
        try:
            starts, hints = starting_values(model, series)
        except (DsemError, np.linalg.LinAlgError):  # too few rows for a pooled fit need not be too few for the panel's
            return _no_starts(), SearchHints(cells=values.size)

        def named(theta: Floats) -> Named:
            return {name: value for name, value in zip(names, theta.tolist(), strict=True) if not np.isnan(value)}

        return (map(named, versions) for versions in starts), hints

    def _search_within(self, group: str | None) -> tuple[Iterator[Iterator[Named]], SearchHints]:
        study, model = self.problem.data.study, self.problem.data.written.regime(1, group)
        exact = tuple(self.problem.data.redundant)  # less their means, the columns need not obey an identity
        model = replace(
            model, rows=tuple(row for row in model.rows if row.left not in exact), sources=(*model.sources, *exact)
        )
        segment = np.cumsum(study.place == 0) - 1
        rows = np.flatnonzero(segment % (len(segment) // _ROWS + 1) == 0)[: 2 * _ROWS]
        firsts = np.flatnonzero(study.place[rows] == 0) if model.max_lag else np.zeros(1, np.intp)
        return self._search(
            model, {name: self._within[name][rows] for name in model.observed}, np.append(firsts, len(rows))
        )

    def _search_between(self, group: str | None) -> tuple[Iterator[Iterator[Named]], SearchHints]:
        """Without the random effects, which have no column to start from."""
        model = self.problem.table.regime(2, group)
        measured = {row.right for row in model.paths if row.is_loading}
        kept = {name for name in model.variables if name in self._means or name in measured}
        model = replace(
            model,
            variables=tuple(name for name in model.variables if name in kept),
            latent=tuple(name for name in model.latent if name in kept),
            rows=tuple(
                row for row in model.rows if row.left in kept and (row.kind == "intercept" or row.right in kept)
            ),
        )
        if not model.rows:
            return _no_starts(), SearchHints(cells=0)
        return self._search(model, self._means, np.array([0, self.problem.data.study.units]))

    @cached_property
    def _between_covariance(self) -> dict[tuple[str, str], float]:
        names = list(self._means)
        covariance = self._share * pairwise_products(np.column_stack(list(self._means.values())))
        scale = np.array([self.problem.panel.scale[1, name] for name in names])
        covariance = 0.9 * covariance + np.diag(0.1 * covariance.diagonal() + _EFFECT_VARIANCE * scale**2)
        return {(one, other): covariance[i, j] for i, one in enumerate(names) for j, other in enumerate(names)}

    def _named(self, searched: tuple[Named, ...], spread: float, count: int) -> Named:
        table, scale, persistence = self.problem.table, self.problem.panel.scale, _PERSISTENCES[count % 2]
        values = {name: value for part in reversed(searched) for name, value in part.items()}
        for row in table.rows:
            if not isinstance(row.value, str):
                continue
            if row.is_variance and (source := self._uncentred.get(row.left)):
                values[row.value] = spread * self._between_covariance[source, source] * (1 - persistence) ** 2
            elif row.is_cross_level and self._uncentred.get(row.right) == row.left:
                values[row.value] = 1 / (1 - persistence) if row.wave == 1 else 1.0
            elif row.wave is not None and (unsplit := row.value.removesuffix(f" [wave {row.wave}]")) in values:
                if row.left not in table.start_variables or row.wave > table.start_waves:
                    values[row.value] = values[unsplit]
            elif row.level == 2 and row.kind == "covariance" and row.value not in values:
                otherwise = _EFFECT_VARIANCE * scale.get((2, row.left), 1.0) ** 2 if row.is_variance else 0.0
                values[row.value] = spread * self._between_covariance.get((row.left, row.right), otherwise)
            elif row.is_loading or (row.is_variance and not row.is_implicit):  # in case the search gave nothing
                left, right = scale[row.level, row.left], scale[row.level, row.right]
                values.setdefault(row.value, left / right if row.is_loading else _LATENT_VARIANCE * left**2)
        for row in self.problem.random_rows:
            average = values.get(str(row.value), scale[1, row.left] ** 2 if row.is_variance else 0.0)
            for mean in (one for one in table.intercepts if one.left == row.random and one.group == row.group):
                values[str(mean.value)] = float(np.log(max(average, 1e-300))) if row.is_variance else average
        return values

    @cached_property
    def _least_squares(self) -> Named:
        """For the paths and variances of the equations that the design supplies."""
        panel, table, values = self.problem.panel, self.problem.table, {}
        for regime, (group, wave) in enumerate(panel.regimes):
            rows = table.regime(1, group, wave).rows
            variances = [row for row in rows if row.is_variance and (row.is_implicit or row.wave)]
            if wave is not None and wave > table.start_waves:  # the others start as the text's rows do
                variances = [row for row in variances if row.is_implicit]
            if not variances:
                continue
            supplied = {row.left for row in variances}
            paths = [row for row in rows if row.kind == "path" and row.left in supplied and not row.is_cross_level]
            keys = [*((row.left, 0) for row in variances), *((row.right, row.lag) for row in paths)]
            column = {key: j for j, key in enumerate(dict.fromkeys(keys))}
            scale = np.array([panel.scale[1, name] for name, _ in column])
            covariance = self._standardised_covariance(list(column), panel.rows_of(regime)[:_ROWS])
            for variance in variances:
                own, i = [row for row in paths if row.left == variance.left], column[variance.left, 0]
                causes = [column[row.right, row.lag] for row in own]
                slopes = np.linalg.solve(covariance[np.ix_(causes, causes)], covariance[causes, i])
                unexplained = covariance[i, i] - slopes @ covariance[causes, i]
                share = max(unexplained, _EFFECT_VARIANCE) if variance.left in self._within else _LATENT_VARIANCE
                values[str(variance.value)] = share * scale[i] ** 2
                values |= dict(zip((str(row.value) for row in own), slopes * scale[i] / scale[causes], strict=True))
        return values

    def _standardised_covariance(self, columns: list[Column], rows: Integers) -> Floats:
        """Within units, and a little nearer to the identity."""
        table = np.full((len(rows), len(columns)), np.nan)
        for j, (name, lag) in enumerate(columns):
            if name in self._within:
                table[:, j] = self._within[name][(rows - lag).clip(0)] / self.problem.panel.scale[1, name]
        products = ColumnMoments.of(table - ColumnMoments.of(table).means).products
        return np.asarray((products + np.eye(len(columns))) / (len(rows) + 1))

    def _internal(self, values: Named) -> Floats:
        problem, values = self.problem, self._least_squares | values
        internal = problem.internal(np.array([values.get(one.name, 0.0) for one in problem.table.parameters]))
        return self._with_intercepts(internal)

    def _with_intercepts(self, internal: Floats) -> Floats:
        """Those at which the implied means are nearest to the data's."""
        problem, working = self.problem, self.problem.panel.table
        effects = {row.random for row in problem.random_rows}
        names = {row.value for row in working.intercepts if row.left not in effects}
        names -= {row.value for row in working.rows if row.kind != "intercept"}
        at = np.flatnonzero([parameter.name in names for parameter in working.parameters])
        cells, internal[at] = problem.cells, 0.0
        values = cells.without_presample(internal)
        trials = np.vstack([values, values + cells.row_slopes(internal)[:, at].T.toarray()])
        try:
            gaps = self._gaps_in_means(trials)
        except np.linalg.LinAlgError:
            return internal
        changes = (gaps[1:] - gaps[0]).T
        lengths = np.linalg.norm(changes, axis=0).clip(1e-300)
        if len(at) and np.isfinite(gaps).all() and problem.panel.observed_cells:
            internal[at] = -np.linalg.lstsq(changes / lengths, gaps[0], rcond=1e-8)[0] / lengths
        return internal

    def _gaps_in_means(self, cell_values: Floats) -> Floats:
        """The mean disturbances, with latent variables and effects at the means that their equations give them."""
        panel, (within, between, _) = self.problem.panel, self.problem.cells.split(cell_values)
        size, effects = len(panel.variables), len(panel.effects)
        columns = np.array([moments.means for moments in panel.regime_moments])
        unit_columns = np.array([moments.means for moments in panel.group_moments])
        is_used = np.array([moments.rows > 0 for moments in panel.regime_moments])
        pushes = np.einsum("tgij,gj->tgi", between[..., 2 * effects :], unit_columns[:, effects:])
        level_2 = np.linalg.solve(np.eye(effects) - between[..., effects : 2 * effects], pushes[..., None])[..., 0]
        unit_gaps = (level_2 - unit_columns[:, :effects]) * ~np.isnan(panel.unit_values).all(axis=0)
        level_2 = np.repeat(level_2, len(panel.regimes) // len(panel.groups), axis=1)
        means = np.tile(columns, (len(cell_values), 1, 1))
        means[..., : len(panel.column_variables)] -= level_2 @ (panel.column_variables @ panel.unit_means).T
        means[..., means.shape[-1] - effects :] = level_2
        gaps = means[..., :size] - np.einsum("trij,trj->tri", within[..., size:], means)
        latent, long_run = panel.latent, panel.long_run(within)[..., panel.latent]
        gaps -= (long_run @ np.linalg.pinv(long_run[0][:, latent], rcond=1e-6) @ gaps[..., latent, None])[..., 0]
        return np.hstack([(gaps * is_used[:, None]).reshape(len(gaps), -1), unit_gaps.reshape(len(gaps), -1)])
