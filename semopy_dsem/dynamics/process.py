"""A model with numbers in it, solved for its current values, to be run forwards given its sources."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import ModelError
from ..estimation import Flags, diagonal_scale
from ..system import STABLE_BELOW, Floats, System, largest_modulus, multipliers
from .levels import places
from .recursion import cholesky, is_root_of, run
from .wiring import Wiring

_LONGEST_BURN_IN = 200_000
_BURN_IN_CELLS = 4_000_000


class Past(NamedTuple):
    """What held before the first time point, with one row for each path.

    Going back from `first`, the sources leave it for `levels` with `persistence`, under shocks with root `spread`.
    """

    levels: Floats
    first: Floats
    persistence: Floats
    spread: Floats
    origin: Floats  # of all variables; those with unstable dynamics stay there


class Process:
    """In `system`, the intercepts and covariances of the sources are their moments. Paths and times are rows."""

    def __init__(self, wiring: Wiring, system: System) -> None:
        specification, self._wiring = wiring.specification, wiring
        self.specification, self.system, self.size = specification, system, len(system.omega)
        self.sources = sources = places(specification, specification.sources)
        self.lags, self.depth = system.lags[1:], system.lags[-1]
        self.impact = multipliers(system.paths[0], wiring.reach_at_once).T
        self.slopes = system.paths[1:].swapaxes(1, 2) @ self.impact
        # A disturbance that covaries with the sources is partly known from them.
        self.gain, shared = np.zeros((len(sources), self.size)), system.omega[sources]
        if np.delete(shared, sources, axis=1).any():
            scale = diagonal_scale(shared[:, sources])[:, None]
            self.gain = np.linalg.pinv(shared[:, sources] / scale / scale.T, 1e-12) @ (shared / scale) / scale
        self.noise = system.omega - shared.T @ self.gain
        self.noise[sources] = self.noise[:, sources] = self.gain[:, sources] = 0.0

    @cached_property
    def _shock_root(self) -> Floats:
        root = cholesky(self.noise, np.arange(self.size))
        if not is_root_of(root, self.noise):
            raise ModelError(
                "No data can be drawn from these values: the disturbances have a negative variance, or correlations "
                "beyond 1. Change the variances and covariances."
            )
        return root.T[root.any(axis=0)]

    def shocks(self, random: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        return times(random.standard_normal((*shape, len(self._shock_root))), self._shock_root)

    def pushes(self, sources: Floats, levels: Floats) -> Floats:
        """What the intercepts, and sources that vary around `levels`, add to each equation."""
        pushes = np.tile(self.system.intercepts, (*sources.shape[:-1], 1))
        if self.gain.any():
            pushes += (sources - levels) @ self.gain
        pushes[..., self.sources] = sources
        return pushes

    def advance(self, history: Floats, pushes: Floats) -> Floats:
        """(times, paths, variables) that follow the last `depth` time points, with `pushes` added to the equations."""
        table = np.concatenate([history, times(pushes, self.impact)])
        return run(self.lags, self.slopes, table, self.depth)[self.depth :]

    @cached_property
    def _settling(self) -> tuple[Flags, Process, int]:
        """The variables with unstable dynamics, the process that holds them still, and how long it takes to settle."""
        held, slowest = np.zeros(self.size, dtype=np.bool_), 0.0
        for group in self._wiring.feedback_groups:
            modulus = largest_modulus(self.system, group)
            held[group] = modulus >= STABLE_BELOW
            slowest = max(slowest, modulus if modulus < STABLE_BELOW else 0.0)
        paths, omega = self.system.paths * ~held[:, None], self.system.omega * np.outer(~held, ~held)
        settling = Process(self._wiring, self.system._replace(paths=paths, omega=omega))
        fading = math.ceil(min(-10 / math.log(slowest), _LONGEST_BURN_IN)) if slowest else 0
        return held, settling, sum(self._wiring.depths.values()) + fading

    def history(self, random: np.random.Generator | None, past: Past, shifts: Floats) -> Floats:
        """`depth` time points from the stationary law, or without `random` its mean. `shifts` add to the intercepts."""
        if not self.depth:
            return np.zeros((0, *shifts.shape))
        held, settling, length = self._settling
        constants = np.where(held, past.origin, self.pushes(past.levels, past.levels) + shifts)
        means = np.linalg.solve(np.eye(self.size) - settling.system.paths.sum(axis=0), constants.T).T
        history, step = np.tile(means, (self.depth, 1, 1)), max(1, _BURN_IN_CELLS // (length * self.size))
        if random is None:
            return history
        for first in range(0, len(means), step):
            batch = slice(first, first + step)
            count = len(means[batch])
            backwards = random.standard_normal((length + 1, count, len(self.sources))) @ past.spread.T
            backwards[0] = past.first[batch] - past.levels[batch]
            if past.persistence.any():
                run((1,), np.diag(past.persistence)[None], backwards, 1)
            pushes = settling.shocks(random, (length, count)) + backwards[:0:-1] @ settling.gain
            pushes[..., self.sources] = backwards[:0:-1]
            history[:, batch] += settling.advance(np.zeros((self.depth, count, self.size)), pushes)[-self.depth :]
        return history


def times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix` as one product, where numpy would take one for each leading index."""
    return (rows.reshape(math.prod(rows.shape[:-1]), len(matrix)) @ matrix).reshape(*rows.shape[:-1], matrix.shape[1])
