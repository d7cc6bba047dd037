"""The Kalman filter and smoother of a panel, for all units at once, with the level 2 variables in the state.

The state is a row's level 1 parts, the earlier ones that later rows read, and the unit's level 2 variables. It moves as
`a[t] = T a[t - 1] + D known[t] + noise`, with the matrices of the row's regime. With the predicted mean `a` and
covariance `P`, and `r` and `N` of `kalman_filter`, the smoothed state has mean `a + P r` and covariance `P - P N P`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...system import Flags, Floats, Integers
from ..batched_algebra import transposed
from .between_level import BetweenLevel, Normal, groups_of
from .kalman_filter import Observation, StateSpace, Update, entries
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


class _Step(NamedTuple):
    system: StateSpace
    predicted: Normal
    update: Update
    filtered: Normal


def _once_if_alike(batch: Any) -> Any:
    """Units with the same regimes and missing cells have the same covariances, which are then computed once."""
    return batch[..., :1] if (batch == batch[..., :1]).all() else batch


class KalmanFilter:
    """`cell_values` is one vector, or one for each unit, with the same level 2. Raises LinAlgError where the data have
    no density. Inside, the state has a row's whole values in place of their level 1 parts, so that they are observed.
    """

    def __init__(self, state: State, chains: Chains, cell_values: Floats, *, observes: bool = True) -> None:
        """Unless it `observes` the data, the filter gives the moments that the model implies."""
        self.state, self.chains, self.rows = state, chains, chains.row[chains.is_row]
        self._to_whole = np.vstack([state.observation, np.eye(state.size)[len(state.observation) :]])
        self._to_parts = 2 * np.eye(state.size) - self._to_whole
        self._set_systems(cell_values[chains.unit] if cell_values.ndim > 1 else cell_values[None])
        mean, covariance = self._start(np.atleast_2d(cell_values)[0], observes)
        seen = ~np.isnan(chains.values.T)[:, None, None] & observes
        values, known = np.where(seen, chains.values.T[:, None, None], 0.0), chains.known.T[:, None, None].copy()
        pairs, observed = np.ascontiguousarray(seen & seen.swapaxes(0, 1)), entries(state.cells.panel.observed)
        self._steps: list[_Step] = []
        with np.errstate(all="ignore"):
            for steps in chains.times:
                count, system = steps.stop - steps.start, self._system(steps)
                predicted = Normal(*system.predict(known[..., steps], mean[..., :count], covariance[..., :count])[:2])
                pair_is_seen = pairs[..., steps]
                if covariance.shape[-1] == 1:
                    pair_is_seen = _once_if_alike(pair_is_seen)
                update = Update(*predicted, Observation(observed, values[..., steps], pair_is_seen))
                mean, covariance = update.filtered(*predicted, slice(None))
                covariance = (covariance + transposed(covariance)) / 2
                self._steps.append(_Step(system, predicted, update, Normal(mean, covariance)))
        if not np.isfinite(np.concatenate([step.update.log_determinant for step in self._steps], axis=-1)).all():
            raise np.linalg.LinAlgError

    def _start(self, cell_values: Floats, observes: bool) -> tuple[Floats, Floats]:
        """The level 2 variables, given the person-level columns."""
        state, unit = self.state, self.chains.unit
        level, effects = BetweenLevel(groups_of(state.cells), cell_values, state.kept), state.effect_entries
        mean, covariance = level.prior
        for one in () if observes else level.groups:
            mean[one.group.units] = one.mean[:, state.kept]
            covariance[one.group.units] = one.covariance[np.ix_(state.kept, state.kept)]
        whole = self._to_whole[:, effects]
        covariance = _once_if_alike((whole @ covariance[unit] @ whole.T).T[:, :, None])
        return (whole @ mean[unit].T)[:, None, None], np.ascontiguousarray(covariance)

    def _set_systems(self, cell_values: Floats) -> None:
        """For each copy of the cells, those of the regimes and then of the groups' presamples."""
        state, panel, matrices = self.state, self.state.cells.panel, self.state.cells.split(cell_values)
        _, slopes, covariance = ReducedForm.of(matrices.within)
        (copies, regimes, size, _), lags, known = slopes.shape, len(panel.lagged), len(panel.known)
        shape = (copies, regimes + len(panel.groups), state.size)
        (transition, noise), forcing = np.zeros((2, *shape, state.size)), np.zeros((*shape, known))
        transition[:, :regimes], transition[:, regimes:] = state.shift, state.carry
        transition[:, :regimes, :size, state.lag_entries] = slopes[..., :lags]
        transition[:, :regimes, :size, state.effect_entries] = slopes[..., lags + known + state.kept]
        forcing[:, :regimes, :size] = slopes[..., lags : lags + known]
        noise[:, :regimes, :size, :size] = covariance
        if state.cells.has_presample:
            presample, lagged = matrices.presample, state.lag_entries[:, None]
            noise[:, regimes:, lagged, state.lag_entries] = presample[..., :lags]
            forcing[:, regimes:, state.lag_entries] = presample[..., lags : lags + known]
            transition[:, regimes:, lagged, state.effect_entries] = presample[..., lags + known + state.kept]
        whole = self._to_whole
        systems = whole @ transition @ self._to_parts, whole @ forcing, whole @ noise @ whole.T
        self._systems = [np.moveaxis(one.reshape(-1, 1, *one.shape[2:]), (1, 0), (2, 3)).copy() for one in systems]
        self._first_system = np.arange(len(self.chains.unit)) * shape[1] * (copies > 1)

    def _system(self, steps: slice) -> StateSpace:
        at = _once_if_alike(self._first_system[: steps.stop - steps.start] + self.chains.regime[steps])
        return StateSpace(*(matrices.take(at, axis=-1) for matrices in self._systems))

    def _by_row(self, by_time: Iterable[Floats]) -> Floats:
        """(rows, ...) from the batches of each time, which may hold one matrix for all."""
        batches = list(by_time)
        steps = np.empty((len(self.chains.row), *batches[0].shape[:2]))
        for at, batch in zip(self.chains.times, batches, strict=True):
            steps[at] = batch[:, :, 0].transpose(2, 0, 1)
        return steps[self.chains.is_row] if self.state.cells.has_presample else steps

    def predicted(self, combinations: Floats) -> Normal:
        """Of these combinations of the state, for each of `rows` given those before it."""
        means, covariances = zip(*(step.predicted for step in self._steps), strict=True)
        return self._combined(combinations, self._by_row(means), self._by_row(covariances))

    def filtered(self, is_wanted: Flags) -> Normal:
        """Of the state, after some of `rows`."""
        wanted, means, covariances = np.zeros_like(self.chains.is_row), [], []
        wanted[self.chains.is_row] = is_wanted
        for at, step in zip(self.chains.times, self._steps, strict=True):
            if len(chosen := np.flatnonzero(wanted[at])):
                means.append(step.filtered.mean[:, :, 0, chosen])
                covariances.append(step.filtered.covariance[:, :, 0].take(chosen, axis=-1, mode="clip"))
        moments = (np.concatenate(part, axis=-1).transpose(2, 0, 1) for part in (means, covariances))
        return self._combined(np.eye(self.state.size), *moments)

    def _combined(self, combinations: Floats, mean: Floats, covariance: Floats) -> Normal:
        combinations = combinations @ self._to_parts
        return Normal((combinations @ mean)[:, :, 0], combinations @ covariance @ combinations.mT)

    def smoothed(self, combinations: Floats) -> tuple[Floats, Floats]:
        """The means and variances of these combinations of the state, one for each of `rows`, given all the data."""
        size, chains, means, covariances = self.state.size, self.chains, [], []
        by_mean, by_covariance = np.zeros((size, 1, 1, len(chains.unit))), np.zeros((size, size, 1, len(chains.unit)))
        for steps, (system, _, update, _) in zip(reversed(chains.times), reversed(self._steps), strict=True):
            later = by_mean[..., : steps.stop - steps.start], by_covariance[..., : steps.stop - steps.start]
            score, by_spread = update.backward(later, update.whitened)
            means.append(score)
            covariances.append(score * transposed(score) - 2 * by_spread)
            later[0][...], later[1][...] = system.backward(score, by_spread)
        score, information = self._by_row(means[::-1]), self._by_row(covariances[::-1])
        mean, covariance = map(self._by_row, zip(*(step.predicted for step in self._steps), strict=True))
        combinations = combinations @ self._to_parts
        with_state = covariance @ combinations.mT
        smoothed = combinations @ mean + with_state.mT @ score
        return smoothed[:, :, 0], ((combinations.mT - information @ with_state) * with_state).sum(axis=1).clip(0)
