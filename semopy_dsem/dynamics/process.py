"""A model with numbers in it, run forwards in its reduced form, given its sources.

`y[t] = (I - C)^-1 (p[t] + sum(Bk y[t-k]))`, where the input `p[t]` holds the intercepts, the disturbances and the
values of the sources. A start from the stationary law is reached by a burn-in, which unlike the Lyapunov equation
stays cheap at long lags.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import ModelError
from ..estimation import diagonal_scale
from ..system import STABLE_BELOW, Flags, Floats, Integers, System, multipliers, roots
from .recursion import cholesky, is_root_of, run
from .wiring import Wiring

_LONGEST_BURN_IN = 200_000
_BURN_IN_CELLS = 4_000_000
_FADED = 10  # a burn-in leaves exp(-10) of its start


class Past(NamedTuple):
    """What held before the first time point, with one row for each series.

    Going back from `first`, the sources leave it for `levels` with `persistence`, under shocks of `spread` times their
    standard deviation.
    """

    levels: Floats
    first: Floats
    origin: Floats  # of all variables; those with unstable dynamics stay there
    persistence: Floats | float = 0.0
    spread: Floats | float = 1.0

    def of_series(self, members: Integers) -> Past:
        return self._replace(levels=self.levels[members], first=self.first[members], origin=self.origin[members])


class Process:
    """Runs several series side by side, in tables of (times, series, variables).

    The intercepts and covariances of the sources in `system` are their moments. If the series differ in their values,
    its paths are (lags, series, variables, variables) and its covariances (series, variables, variables).
    """

    def __init__(self, wiring: Wiring, system: System) -> None:
        self.wiring, self.system, self.size = wiring, system, len(system.intercepts)
        self.sources = sources = wiring.sources
        self.lags, self.depth = system.lags[1:], system.lags[-1]
        self._differs = system.paths.ndim > 3
        try:
            self.impact = multipliers(system.paths[0], wiring.reach_at_once).mT
        except np.linalg.LinAlgError:
            raise ModelError("At these values a loop within one time step has a gain of 1, and no solution.") from None
        self.slopes = system.paths[1:].mT @ self.impact
        # A disturbance that covaries with the sources is partly known from them.
        shared = (system.omega.mean(axis=0) if self._differs else system.omega)[sources]
        self.source_covariance, self.gain = shared[:, sources], np.zeros((len(sources), self.size))
        if np.delete(shared, sources, axis=1).any():
            scale = diagonal_scale(self.source_covariance)[:, None]
            self.gain = np.linalg.pinv(self.source_covariance / scale / scale.T, 1e-12) @ (shared / scale) / scale
        self.noise = system.omega - shared.T @ self.gain
        self.noise[..., sources, :] = self.noise[..., sources] = self.gain[:, sources] = 0.0

    def _of_series(self, members: Integers) -> Process:
        if not self._differs:
            return self
        system = self.system
        return Process(self.wiring, system._replace(paths=system.paths[:, members], omega=system.omega[members]))

    @cached_property
    def source_root(self) -> Floats:
        return drawable_root(self.source_covariance, "the sources").T

    @cached_property
    def _shock_root(self) -> Floats:
        root = drawable_root(self.noise, "the disturbances")
        return root.mT[..., root.reshape(-1, self.size).any(axis=0), :]

    def shocks(self, random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return times(random.standard_normal((*shape, self._shock_root.shape[-2])), self._shock_root)

    def inputs(self, sources: Floats, levels: Floats, shifts: Floats | float = 0.0) -> Floats:
        """What the intercepts with their `shifts`, and sources that vary around `levels`, add to each equation."""
        inputs = np.empty((*sources.shape[:-1], self.size))
        inputs[:] = self.system.intercepts + shifts
        if self.gain.any():
            inputs += (sources - levels) @ self.gain
        inputs[..., self.sources] = sources
        return inputs

    def advance(self, history: Floats, inputs: Floats) -> Floats:
        """The time points that follow `history`, with `inputs` added to their equations."""
        table = np.concatenate([history[len(history) - self.depth :], times(inputs, self.impact)])
        run(self.lags, self.slopes, table[..., None, :] if self._differs else table, self.depth)
        return table[self.depth :]

    @cached_property
    def _settling(self) -> tuple[Flags, Process, Integers]:
        """The variables with unstable dynamics, the process that holds them still, and how long it takes to settle."""
        system = self.system
        is_held, slowest = np.zeros(system.omega.shape[:-1], dtype=np.bool_), np.zeros(system.omega.shape[:-2])
        for group in self.wiring.feedback_groups:
            modulus = np.abs(roots(system, group)).max(axis=-1, initial=0.0)
            is_held[..., group] = modulus[..., None] >= STABLE_BELOW
            slowest = np.maximum(slowest, np.where(modulus < STABLE_BELOW, modulus, 0.0))
        moves = ~is_held[..., None]
        settling = system._replace(paths=system.paths * moves, omega=system.omega * moves * moves.mT)
        with np.errstate(divide="ignore"):
            fading = np.ceil(np.minimum(-_FADED / np.log(slowest), _LONGEST_BURN_IN)).astype(np.intp)
        return is_held, Process(self.wiring, settling), sum(self.wiring.longest_lags.values()) + fading

    def history(self, random: np.random.Generator | None, past: Past, shifts: Floats) -> Floats:
        """`depth` time points from the stationary law, or without `random` its mean. `shifts` add to the intercepts."""
        if not self.depth:
            return np.zeros((0, *shifts.shape))
        is_held, settling, lengths = self._settling
        constants = np.where(is_held, past.origin, self.inputs(past.levels, past.levels, shifts))
        history = np.tile(times(constants, multipliers(settling.system.paths.sum(axis=0)).mT), (self.depth, 1, 1))
        if random is None:
            return history
        lengths = np.broadcast_to(lengths, len(shifts))
        for members in alike_in_length(lengths):
            length = int(lengths[members].max())
            step = max(1, _BURN_IN_CELLS // (length * self.size))
            for batch in np.split(members, range(step, len(members), step)):
                history[:, batch] += settling._of_series(batch)._burn_in(random, past.of_series(batch), length)
        return history

    def _burn_in(self, random: np.random.Generator, past: Past, length: int) -> Floats:
        """The deviations from the mean after `length` steps."""
        count, sources = past.levels.shape
        backwards = random.standard_normal((length + 1, count, sources)) @ self.source_root * past.spread
        backwards[0] = past.first - past.levels
        if np.any(past.persistence):
            run((1,), np.diag(past.persistence)[None], backwards, 1)
        inputs = self.shocks(random, (length, count)) + backwards[:0:-1] @ self.gain
        inputs[..., self.sources] = backwards[:0:-1]
        return self.advance(np.zeros((self.depth, count, self.size)), inputs)[-self.depth :]


def alike_in_length(lengths: Integers) -> list[Integers]:
    """Sets of series that can run side by side without much padding."""
    classes = np.log2(np.maximum(lengths, 1)).astype(np.intp)
    return [np.flatnonzero(classes == one) for one in np.unique(classes)]


def drawable_root(covariance: Floats, of_what: str) -> Floats:
    root = cholesky(covariance, np.arange(covariance.shape[-1]))
    if not is_root_of(root, covariance):
        raise ModelError(
            f"No data can be drawn from these values. The covariances of {of_what} must be symmetric, with no negative "
            "variance and no correlation beyond 1."
        )
    return root


def times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, with one matrix for all series or one for each."""
    if matrix.ndim > 2:
        return (rows[..., None, :] @ matrix)[..., 0, :]
    # As one product, where numpy would take one for each leading index.
    return (rows.reshape(math.prod(rows.shape[:-1]), len(matrix)) @ matrix).reshape(*rows.shape[:-1], matrix.shape[1])
