"""Data that the fitted model could have produced in place of the real ones."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..data import listing
from ..errors import OptionError, UnidentifiedError
from ..estimation import Fit, Smoother
from ..options import require_flag
from ..system import Floats, Integers
from .levels import grid_units, observed_cells, places, source_moments, unit_shifts, with_source_moments
from .population import Population
from .process import Past, Process
from .residuals import is_left_open_by_data
from .simulation import Sample, draw_study, random_generator
from .wiring import wiring_of


class Replicas:
    """They keep the times, the sources, the missing cells, and the rows before each segment's first equation.

    `errors`, if given, are rows of disturbances of all variables to resample, in place of normal ones.
    """

    def __init__(self, fit: Fit, errors: Floats | None = None) -> None:
        specification, bounds = fit.specification, fit.series.segment_bounds
        system, self._levels = with_source_moments(fit, within_units=True)
        self.fit, self._errors, self._process = fit, errors, Process(wiring_of(fit), system)
        self._cells, self._observed = observed_cells(fit), places(specification, specification.observed)
        begins = np.minimum.reduceat(np.where(fit.rows, np.arange(bounds[-1]), bounds[-1]), bounds[:-1])
        self._segments = np.flatnonzero(begins < bounds[1:])
        self._begins, self._ends = begins[self._segments], bounds[self._segments + 1]
        self._is_given = fit.initial == "conditional"
        self._has_open_start = not self._is_given or not set(wiring_of(fit).longest_lags).isdisjoint(
            specification.latent
        )

        self._filled, self._doubt = self._cells, np.zeros_like(self._cells)
        if fit.diffuse or np.isnan(self._cells[:, self._observed]).any():
            self._filled, self._doubt = Smoother(fit).cells
        is_known = ~np.isnan(self._filled)
        means = np.nansum(self._filled, axis=0) / np.maximum(is_known.sum(axis=0), 1)
        self._filled, self._doubt = np.where(is_known, self._filled, means), np.nan_to_num(self._doubt)

        sources = self._process.sources
        deviations = self._filled[:, sources] - self._levels[grid_units(fit)]
        later = np.delete(np.arange(bounds[-1]), bounds[:-1])
        squares = (deviations[later] ** 2 + deviations[later - 1] ** 2).sum(axis=0) / 2
        self._persistence = (deviations[later] * deviations[later - 1]).sum(axis=0) / np.where(
            squares > 0, squares, 1.0
        )
        self._spread = np.sqrt(np.maximum(1 - self._persistence**2, 0.0))

    @property
    def origin(self) -> Floats:
        """Where the variables stand at the start, on average."""
        return np.asarray(self._filled[self._begins].mean(axis=0))

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """(count, grid rows, specification.variables)."""
        fit, process = self.fit, self._process
        shifts = np.zeros((count, len(self._levels), process.size))
        if effects := fit.unit_effects:
            factors = random.standard_normal((*shifts.shape[:2], len(effects.variables)))
            means = effects.covariates @ effects.slopes.T + factors @ effects.root.T
            shifts = means @ unit_shifts(fit.specification, process.system, effects.variables)[1]
        replicas = np.tile(self._cells, (count, 1, 1))
        # Segments of about the same length run side by side.
        classes = np.log2(self._ends - self._begins).astype(np.intp)
        with np.errstate(all="ignore"):
            for members in (np.flatnonzero(classes == one) for one in np.unique(classes)):
                self._run(replicas, members, shifts, random)
        is_missing = np.zeros(self._cells.shape, dtype=np.bool_)
        is_missing[:, self._observed] = np.isnan(self._cells[:, self._observed])
        replicas[:, is_missing] = np.nan
        return replicas

    def _run(self, replicas: Floats, members: Integers, shifts: Floats, random: np.random.Generator) -> None:
        fit, process, count = self.fit, self._process, len(replicas)
        begins, ends, segments = self._begins[members], self._ends[members], self._segments[members]
        units = fit.series.segment_unit[segments]
        rows = begins + np.arange((ends - begins).max())[:, None]
        sources = self._plausible(rows.clip(max=ends - 1), process.sources, count, random)
        levels, shifts = np.tile(self._levels[units], (count, 1)), shifts[:, units].reshape(-1, process.size)

        history = np.zeros((process.depth, *shifts.shape))
        if self._has_open_start:
            past = Past(levels, sources[0], np.tile(self._filled[begins], (count, 1)), self._persistence, self._spread)
            history = process.history(None if fit.initial == "zero" else random, past, shifts)
        if self._is_given:
            earlier = np.maximum(begins + np.arange(-process.depth, 0)[:, None], fit.series.segment_bounds[segments])
            history[..., self._observed] = self._plausible(earlier, self._observed, count, random)

        if self._errors is None:
            pushes = process.shocks(random, sources.shape[:2])
        else:
            pushes = self._errors.take(random.integers(len(self._errors), size=sources.shape[:2]), axis=0)
        pushes += process.inputs(sources, levels, shifts)
        cells = process.advance(history, pushes).reshape(len(rows), count, len(members), -1).swapaxes(0, 1)
        if len(members) == 1:
            replicas[:, begins[0] : ends[0]] = cells[:, :, 0]
        else:
            replicas[:, rows[rows < ends]] = cells[:, rows < ends]

    def _plausible(self, rows: Integers, variables: Integers, count: int, random: np.random.Generator) -> Floats:
        """These cells for each replica, (times, paths, variables). Missing ones are drawn given the data."""
        values, doubt = (
            np.tile(table[rows[..., None], variables], (1, count, 1)) for table in (self._filled, self._doubt)
        )
        return values + doubt * random.standard_normal(values.shape) if doubt.any() else values


def simulate_fit(
    fit: Fit, steps: int | None, seed: int | None, units: int | None, sources: object, latent: bool
) -> pd.DataFrame:
    specification, effects = fit.specification, fit.unit_effects
    require_flag("latent", latent)
    if fit.unidentified and ((latent and specification.latent) or (steps is not None and is_left_open_by_data(fit))):
        open_rows = listing(fit.unidentified, len(fit.unidentified))
        raise UnidentifiedError(f"These data would depend on what is not identified: {open_rows}. Repair the model.")
    replicas = Replicas(fit)
    if steps is None:
        if units is not None or sources is not None:
            raise OptionError("Without steps=, the units and sources are those of the fitted data. Pass steps= too.")
        names = specification.observed + (specification.latent if latent else ())
        cells = replicas.draw(1, random_generator(seed))[0]
        return pd.DataFrame(cells[:, places(specification, names)], fit.series.grid_index.copy(), list(names))
    between = pd.DataFrame()
    if effects:
        explained = effects.covariates @ effects.slopes.T
        covariance = explained.T @ explained / len(explained) + effects.root @ effects.root.T
        between = pd.DataFrame(covariance, list(effects.variables), list(effects.variables))
    levels, covariance = source_moments(fit)
    means = pd.DataFrame(levels[:1], columns=list(specification.sources))
    sample = Sample({0: covariance}, lambda _, groups: means.iloc[groups], replicas.origin)
    truth = Population(specification, fit.theta, between)
    return draw_study(truth, steps, seed=seed, units=units, sources=sources, latent=latent, sample=sample)
