"""A specification and a series, made ready for the maximiser."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..data import Series
from ..options import FitOptions
from ..syntax import Row, Specification
from ..system import Flags, Floats, Integers
from .likelihood.fiml import FimlLikelihood, FimlPoint
from .likelihood.state_layout import StateLayout
from .likelihood.state_space import StateSpaceLikelihood, StateSpacePoint
from .likelihood.windows import Windows
from .optimize import Constraints, Point
from .prepare.effects import Effects
from .prepare.equations import Equations
from .prepare.identities import resolve_identities
from .prepare.overlap import unbridged_rows
from .prepare.sample import Sample, observed_columns, observed_values, plan, spans
from .prepare.scaling import Scaling, loose_intercepts
from .prepare.sources import SourceModel, covarying_sources, model_sources, moment_rows, sample_moments, unit_means
from .prepare.starting_values import StartingValues
from .prepare.structure import generic_system, independent_columns, unit_root_variables, with_values

_UNITS_PER_COVARIATE = 30


class Problem:
    """The internal parameters are the user's, less those `pinned` beforehand, then those of incomplete sources, then
    those of the unit effects. With `whole`, every row that can be smoothed is laid out, observed or not."""

    def __init__(
        self,
        specification: Specification,
        series: Series,
        options: FitOptions,
        rows: Flags | None = None,
        *,
        whole: bool = False,
        effect_order: Integers | None = None,
    ) -> None:
        self.specification, self.series, self.options = specification, series, options
        self.rows = rows
        values, self.redundant, solved = resolve_identities(
            specification, series, observed_values(specification, series)
        )
        self.design = design = plan(specification, series, values, options, rows, whole)
        self.moments, self.moment_covariance = sample_moments(specification, design)
        self.normalised = _absorbed_intercepts(specification, design)
        self.unbridged = unbridged_rows(specification, design)
        zeros = [*self.normalised, *(str(row.value) for row in self.unbridged)]
        self.pinned = solved | self.moments | dict.fromkeys(zeros, 0.0)
        is_serial = whole or _is_serial(specification, design)
        self._grid_unit = np.repeat(series.segment_unit, np.diff(series.segment_bounds))
        sources = SourceModel(specification, design.values)
        if is_serial or design.is_static or covarying_sources(specification):
            sources = model_sources(specification, design, self._grid_unit, options.feedback)
        self.table = _without_repeats(sources.specification)
        self.working = working = _pin(sources.specification, self.pinned, moment_rows(specification))
        sources = sources._replace(specification=working)

        anchored = specification.modelled if design.initial in ("stationary", "zero") else ()
        rooted = unit_root_variables(specification) if anchored else ()
        self.coordinates = Scaling(working, sources.values, tuple(name for name in anchored if name not in rooted))
        source_equations = Equations(self.coordinates, sources.names) if sources.names else None
        is_apart = is_serial and not sources.is_joint
        self.main = Equations(self.coordinates, specification.modelled if is_apart else working.modelled)
        self.effects = self._effects(effect_order)
        self.names = [*(parameter.name for parameter in working.parameters), *self.effects.parameters]
        self.restrictions = Constraints(working, len(self.names))
        self.free = np.array([i for i, p in enumerate(self.table.parameters) if p.name not in self.pinned], np.intp)

        self.likelihood: FimlLikelihood | StateSpaceLikelihood
        if is_serial:
            sets = [self.main, source_equations] if is_apart and source_equations else [self.main]
            self.starts = StartingValues(sets, sources.values, design, self.effects, None)
            runs = StateLayout(
                self.main, source_equations, sources, design, self.redundant, self.effects, self.starts.typical
            )
            self.likelihood = StateSpaceLikelihood(runs)
        else:
            marginal = None
            if source_equations:
                given = Windows(source_equations, sources.values, None, design.rows)
                marginal = FimlLikelihood(source_equations, given, None)
            windows = Windows(self.main, sources.values, self.redundant, design.rows)
            self.likelihood = likelihood = FimlLikelihood(self.main, windows, marginal)
            root = likelihood.batches[0].roots[0] if likelihood.is_complete else None
            self.starts = StartingValues([self.main], sources.values, design, self.effects, root)
            if not likelihood.is_complete:
                likelihood.variance_floor = 0.1 * self.starts.typical[self.main.variables]

    def __reduce__(self) -> tuple[Any, ...]:
        """It is quicker to prepare again than to store."""
        return Problem, (self.specification, self.series, self.options, self.rows)

    def _effects(self, order: Integers | None) -> Effects:
        specification, design, coordinates = self.specification, self.design, self.coordinates
        units = int(self._grid_unit[-1]) + 1
        if not design.random:
            return Effects((), coordinates.places(()), {}, units)
        observed = coordinates.places(specification.observed)
        values = (design.values - coordinates.centre[observed]) / coordinates.scale[observed]
        is_implied = np.zeros(len(observed), np.bool_) if self.redundant is None else self.redundant.any(axis=0)
        excluded = {
            *specification.sources,
            *design.diffuse,
            *np.array(specification.observed, dtype=object)[is_implied],
        }
        names = tuple(name for name in specification.observed if name not in excluded)
        levels = unit_means(values, self._grid_unit, units)
        # The effect of a source that never changes within a unit cannot be told from that of its unit mean.
        changes = np.abs(values - levels[self._grid_unit]) > 1e-8
        means = {
            f"mean {name}": levels[:, j]
            for j, name in enumerate(specification.observed)
            if name in specification.sources and changes[:, j].any()
        }
        # For a persistent source, a unit's first and last values say more about its level than their share in the mean.
        if not design.is_static and units >= _UNITS_PER_COVARIATE * 3 * len(means) > 0:
            for j in [specification.observed.index(name.removeprefix("mean ")) for name in means]:
                for end, edge in zip(("first", "last"), self._edges(values[:, j]), strict=True):
                    means[f"{end} {specification.observed[j]}"] = edge
        for lag in range(1, design.lead + 1):
            firsts = unit_means(values[design.begin - lag], design.unit, units)
            for j, name in enumerate(specification.observed):
                if name in names and any(row.right == name and row.lag >= lag for row in specification.paths):
                    means[f"start {lag} {name}"] = firsts[:, j]
        return Effects(names, coordinates.places(names), means, units, order)

    def _edges(self, column: Floats) -> Floats:
        """For each unit, the means over its segments of the first and of the last value present."""
        rows = np.flatnonzero(~np.isnan(column))
        opens = np.diff(np.searchsorted(self.series.segment_bounds, rows, side="right"), prepend=0) > 0
        edges = np.column_stack([column[rows[opens]], column[rows[np.roll(opens, -1)]]])
        return unit_means(edges, self._grid_unit[rows[opens]], int(self._grid_unit[-1]) + 1).T

    @staticmethod
    def own(point: Point) -> FimlPoint | StateSpacePoint:
        """A point that the optimiser hands back is one of this likelihood's."""
        return cast("FimlPoint | StateSpacePoint", point)

    def theta(self, internal: Floats) -> Floats:
        theta = np.array([self.pinned.get(parameter.name, 0.0) for parameter in self.table.parameters])
        theta[self.free] = self.coordinates.to_user(internal[: self.main.parameters])[: len(self.free)]
        return theta

    def internal(self, values: Mapping[str, float]) -> Floats:
        """From parameters by name. Those that are not given get their starting values."""
        plain, own = self.starts.plain, self.main.parameters
        is_given = np.array([name in values for name in self.names], dtype=np.bool_)
        internal = np.array([values.get(name, start) for name, start in zip(self.names, plain, strict=True)])
        internal[:own] = self.coordinates.to_internal(internal[:own])
        return np.where(is_given, internal, plain)


class Conversion:
    """The derivative of `theta` in the internal parameters, which is the identity but for loose intercepts."""

    def __init__(self, problem: Problem, internal: Floats) -> None:
        self._free, self._size = problem.free, len(problem.table.parameters)
        count, loose = len(problem.free), problem.coordinates.loose_parameters
        self._loose = loose[loose < count]
        self._rows = problem.coordinates.loose_jacobian(internal[: problem.main.parameters])[loose < count, :count]

    def _combined(self, changes: Floats) -> Floats:
        if self._rows.size < 50_000:
            return self._rows @ changes
        from scipy.sparse import csr_matrix

        return np.asarray(csr_matrix(self._rows) @ changes)

    def _with_pinned(self, rows: Floats) -> Floats:
        if len(rows) == self._size:
            return rows
        whole = np.zeros((self._size, *rows.shape[1:]))
        whole[self._free] = rows
        return whole

    def apply(self, changes: Floats) -> Floats:
        moved = changes[: len(self._free)].copy()
        moved[self._loose] = self._combined(moved)
        return self._with_pinned(moved)

    def covariance(self, internal: Floats) -> Floats:
        """Overwrites its argument, which may be the largest array of a fit."""
        moved = internal[: len(self._free), : len(self._free)]
        rows = self._combined(moved)
        rows[:, self._loose] = self._combined(rows.T)
        moved[self._loose], moved[:, self._loose] = rows, rows.T
        return self._with_pinned(self._with_pinned(moved).T).T

    def scales(self, internal: Floats) -> Floats:
        sizes = internal[: len(self._free)].copy()
        sizes[self._loose] = np.linalg.norm(self._rows * sizes, axis=1)
        return self._with_pinned(sizes)


def _is_serial(specification: Specification, design: Sample) -> bool:
    if design.random or design.initial in ("stationary", "zero"):
        return True
    if any(row.lag and row.right in specification.latent for row in specification.paths):
        return True
    if design.is_static or design.known.all():
        return False
    sources = {specification.observed.index(name) for name in specification.sources}
    given = [(slot, lag) for slot, lag in observed_columns(specification) if lag or slot in sources]
    return not all(design.known[spans(design.begin - lag, design.end - lag), slot].all() for slot, lag in given)


def _without_repeats(table: Specification) -> Specification:
    """A moment of sources that the text writes keeps its name, and hides the implicit row of the same cell."""
    if not table.rows[-1].is_implicit:
        return table
    written = {row.name for row in table.rows if not row.is_implicit}
    return replace(table, rows=tuple(row for row in table.rows if not (row.is_implicit and row.name in written)))


def _pin(specification: Specification, values: Mapping[str, float], moments: list[Row]) -> Specification:
    if not values:
        return specification
    return with_values(
        replace(specification, rows=tuple(row for row in specification.rows if row not in moments)), values
    )


def _absorbed_intercepts(specification: Specification, design: Sample) -> tuple[str, ...]:
    """A diffuse level can stand in for an intercept. The marker's is then set to zero, as its loading is set to one."""
    if set(design.diffuse).isdisjoint(specification.latent):
        return ()
    loose, position = loose_intercepts(specification), specification.position
    latent = [position[name] for name in specification.latent]
    total = (np.eye(len(position)) - generic_system(specification, 0).paths.sum(axis=0))[:, latent]
    binding = [position[n] for n in specification.modelled if n not in loose or n in specification.latent]
    written = {row.left for row in specification.intercepts if row.is_written}
    marked = {row.left for row in specification.paths if row.is_fixed and row.right in specification.latent}
    names = sorted(
        (name for name in loose if name not in specification.latent),
        key=lambda name: (name in written, name not in marked),
    )
    total = np.where(np.abs(total) > 1e-12, total, 0.0)[binding + [position[name] for name in names]]
    return tuple(loose[names[i - len(binding)]] for i in independent_columns(total.T) if i >= len(binding))
