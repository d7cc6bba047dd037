"""The Kalman filter and smoother of a panel, for all units at once, with the level 2 variables in the state.

The state is a row's level 1 parts, the earlier ones that later rows read, and the unit's level 2 variables. It moves as
`a[t] = T a[t - 1] + D known[t] + noise`, with the matrices of the row's regime. A backward pass gives the derivatives
`r` and `(r r' - N) / 2` of the log-likelihood in each predicted mean and covariance, and from them the smoothed state
(Durbin and Koopman 2012, Time Series Analysis by State Space Methods).
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...system import Flags, Floats, Integers
from ..linear_algebra import LOG_TWO_PI, symmetric
from .implied_moments import masked_inverse, on_right
from .matrices import Cells, ReducedForm

_BATCH_ENTRIES = 6_000_000


class State:
    """Where each variable, lag and effect stands in the state."""

    def __init__(self, cells: Cells) -> None:
        self.cells, panel = cells, cells.panel
        random = {row.random for row in panel.table.rows}  # these act through the matrices, which they make
        self.effects = [name for name in panel.effects if name not in random]
        self.kept = np.array([panel.effects.index(name) for name in self.effects], np.intp)
        size, effects = len(panel.variables), len(self.effects)
        self.older = [(name, lag - 1) for name, lag in panel.lagged if lag > 1]
        self.entries = [*((name, 0) for name in panel.variables), *self.older]
        self.size = len(self.entries) + effects
        self.effect_entries = len(self.entries) + np.arange(effects)
        self.lag_entries = np.array([self.entries.index((name, lag - 1)) for name, lag in panel.lagged], np.intp)
        self.carry = np.zeros((self.size, self.size))
        self.carry[self.effect_entries, self.effect_entries] = 1.0
        self.shift = self.carry.copy()
        self.shift[size + np.arange(len(self.older)), [self.entries.index((n, lag - 1)) for n, lag in self.older]] = 1.0
        self.observation = np.eye(size, self.size)
        self.observation[:, self.effect_entries] = panel.unit_means[:, self.kept]

    def filters(self, cell_values: Floats, *, observes: bool = True) -> Iterator[KalmanFilter]:
        """One for each batch of units, so that memory does not grow with the panel."""
        study = self.cells.panel.study
        opens = np.diff(study.unit, prepend=-1) != 0 if self.cells.panel.effects else study.place == 0
        firsts = np.flatnonzero(opens)
        firsts = firsts[np.diff(firsts * self.size**2 // _BATCH_ENTRIES, prepend=-1) > 0]
        for rows in np.split(np.arange(len(opens)), firsts[1:]):
            yield KalmanFilter(self, Chains(self.cells, rows, opens), cell_values, observes=observes)


class Chains:
    """Independent runs of rows, longest first: units, or segments if there is no level 2.

    Their steps are stored time by time, so that `times[t]` is a slice whose entry k belongs to chain k. A presample is
    a step without a row, whose regime is counted on from the panel's.
    """

    def __init__(self, cells: Cells, rows: Integers, opens: Flags) -> None:
        panel, study = cells.panel, cells.panel.study
        repeats = np.where((study.place[rows] == 0) & cells.has_presample, 2, 1)
        row, chain = np.repeat(rows, repeats), np.repeat(np.cumsum(opens[rows]) - 1, repeats)
        lengths = np.bincount(chain)
        time = np.arange(len(row)) - (np.cumsum(lengths) - lengths)[chain]
        order = np.lexsort((chain, -lengths[chain], time))
        bounds = np.append(0, np.cumsum(np.bincount(time))).tolist()
        self.times = [slice(begin, end) for begin, end in pairwise(bounds)]
        self.row, self.is_row = row[order], (np.diff(row, append=-1) != 0)[order]
        self.unit = study.unit[self.row[self.times[0]]]
        self.regime = np.where(self.is_row, panel.regime[self.row], len(panel.regimes) + study.group[self.row])
        self.values = np.where(self.is_row[:, None], panel.values[self.row][:, panel.observed], np.nan)
        self.known = panel.known_values[self.row]


class _Update(NamedTuple):
    """A predicted state, and the gradient `pull` and information `weight` that an observation gives about it."""

    mean: Floats
    covariance: Floats
    pull: Floats
    weight: Floats
    filtered_mean: Floats
    filtered_covariance: Floats
    logliks: Floats

    @classmethod
    def of(cls, mean: Floats, covariance: Floats, observation: Floats, values: Floats) -> _Update:
        seen = ~np.isnan(values)
        with_state = on_right(covariance, observation.T)
        precision, log_determinants = masked_inverse(on_right(with_state.mT, observation.T), seen)
        errors = np.where(seen, values - mean @ observation.T, 0.0)
        whitened, gain = _times(precision, errors), on_right(precision, observation)
        weight = on_right(gain.mT, observation)
        filtered = covariance - with_state @ precision @ with_state.mT
        logliks = -(log_determinants + (errors * whitened).sum(axis=1) + seen.sum(axis=1) * LOG_TWO_PI) / 2
        pull, step = whitened @ observation, _times(with_state, whitened)
        return cls(mean, covariance, pull, weight, mean + step, symmetric(filtered), logliks)

    @classmethod
    def without_data(cls, mean: Floats, covariance: Floats, observation: Floats, values: Floats) -> _Update:
        return cls(mean, covariance, 0 * mean, 0 * covariance, mean, covariance, np.zeros(len(mean)))

    def backwards(self, slope: Floats, bend: Floats) -> tuple[Floats, Floats]:
        """`r` and `N` of the predicted state, from those of the filtered one."""
        kept = np.eye(slope.shape[1]) - self.weight @ self.covariance
        return self.pull + _times(kept, slope), self.weight + kept @ bend @ kept.mT


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.einsum("cij,cj->ci", matrices, vectors))


class KalmanFilter:
    """`cell_values` is one vector, or one for each unit. Raises LinAlgError where the data have no density."""

    def __init__(self, state: State, chains: Chains, cell_values: Floats, *, observes: bool = True) -> None:
        """Unless it `observes` the data, the filter gives the moments that the model implies."""
        self.state, self.chains, cells, panel = state, chains, state.cells, state.cells.panel
        self.rows = chains.row[chains.is_row]
        self._own = np.arange(len(chains.unit)) if cell_values.ndim > 1 else np.zeros_like(chains.unit)
        matrices = cells.split(cell_values[chains.unit] if cell_values.ndim > 1 else cell_values[None])
        self._within, self._between = ReducedForm.of(matrices.within), ReducedForm.of(matrices.between)
        self._set_transitions(matrices.presample)

        effects, at = state.effect_entries, (self._own, panel.study.unit_group[chains.unit])
        mean, covariance = np.zeros((len(chains.unit), state.size)), np.zeros((len(chains.unit), *state.carry.shape))
        mean[:, effects] = _times(self._between.slopes[at], panel.unit_known_values[chains.unit])[:, state.kept]
        covariance[:, effects[:, None], effects] = self._between.covariance[at][:, state.kept[:, None], state.kept]
        observe = _Update.of if observes else _Update.without_data
        self.level_2 = update = observe(
            mean, covariance, state.carry[effects], panel.unit_values[np.ix_(chains.unit, state.kept)]
        )
        self.logliks, self.updates = update.logliks.copy(), list[_Update]()
        observation = state.observation[panel.observed]
        for steps in chains.times:
            count = steps.stop - steps.start
            at = self._own[:count], chains.regime[steps]
            transition = self._transitions[at]
            mean = _times(transition, update.filtered_mean[:count]) + _times(self._inputs[at], chains.known[steps])
            covariance = transition @ update.filtered_covariance[:count] @ transition.mT + self._noises[at]
            update = observe(mean, covariance, observation, chains.values[steps])
            self.logliks[:count] += update.logliks
            self.updates.append(update)

    def _set_transitions(self, presample: Floats) -> None:
        state, panel, (_, slopes, covariance) = self.state, self.state.cells.panel, self._within
        (copies, regimes, size, _), lags, known = slopes.shape, len(panel.lagged), len(panel.known)
        shape = (copies, regimes + len(panel.groups), state.size)
        self._transitions, self._noises = np.zeros((2, *shape, state.size))
        self._inputs = np.zeros((*shape, known))
        self._transitions[:, :regimes], self._transitions[:, regimes:] = state.shift, state.carry
        self._transitions[:, :regimes, :size, state.lag_entries] = slopes[..., :lags]
        self._transitions[:, :regimes, :size, state.effect_entries] = slopes[..., lags + known + state.kept]
        self._inputs[:, :regimes, :size] = slopes[..., lags : lags + known]
        self._noises[:, :regimes, :size, :size] = covariance
        if state.cells.has_presample:
            entries = state.lag_entries[:, None]
            self._noises[:, regimes:, entries, state.lag_entries] = presample[..., :lags]
            self._inputs[:, regimes:, state.lag_entries] = presample[..., lags : lags + known]
            self._transitions[:, regimes:, entries, state.effect_entries] = presample[..., lags + known + state.kept]

    def stacked(self, field: str) -> Floats:
        """A field of the updates, for each of `rows`."""
        return np.asarray(np.concatenate([getattr(update, field) for update in self.updates])[self.chains.is_row])

    @cached_property
    def _cumulants(self) -> list[tuple[Floats, Floats]]:
        """`r` and `N` at each time."""
        state, chains, found = self.state, self.chains, []
        slope, bend = np.zeros((len(chains.unit), state.size)), np.zeros((len(chains.unit), *state.carry.shape))
        for steps, update in zip(reversed(chains.times), reversed(self.updates), strict=True):
            count = steps.stop - steps.start
            found.append(update.backwards(slope[:count], bend[:count]))
            transition = self._transitions[self._own[:count], chains.regime[steps]]
            slope[:count], bend[:count] = _times(transition.mT, found[-1][0]), transition.mT @ found[-1][1] @ transition
        return found[::-1]

    def smoothed(self, combinations: Floats) -> tuple[Floats, Floats]:
        """The means and variances of these combinations of the state, one for each of `rows`, given all the data."""
        slope, bend = (np.concatenate(part)[self.chains.is_row] for part in zip(*self._cumulants, strict=True))
        with_state = self.stacked("covariance") @ combinations.mT
        means = _times(combinations, self.stacked("mean")) + _times(with_state.mT, slope)
        return means, ((combinations.mT - bend @ with_state) * with_state).sum(axis=1).clip(0)
