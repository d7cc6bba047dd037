"""The part of a fitted model that an effect depends on, for many values of its rows at once.

The effect of x on y reads only the variables on a path between them. Leaving out the rest keeps its intervals cheap in
a large model, and keeps it determined where other rows are not.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..estimation import Fit
from ..system import Flags, Floats, Integers, System, multipliers, places
from .moments import source_moments
from .var_process import var_recursion


class Submodel:
    """The paths among the variables that are `on_path`, and the rows of `kinds` among all the `variables`.

    Its systems have an axis of points: the second of `paths`, and the first of the rest. Sources have their sample
    covariance at every point.
    """

    def __init__(self, fit: Fit, variables: Flags, on_path: Flags, kinds: Collection[str] = ()) -> None:
        layout = fit.layout
        self.fit, self.variables, self.size = fit, np.flatnonzero(variables), int(variables.sum())
        self.place, sources = np.cumsum(variables) - 1, layout.sources
        left, right, paths = layout.left, layout.right, layout.path_rows
        paths = paths[on_path[left[paths]] & on_path[right[paths]]]
        covariances = intercepts = paths[:0]
        is_modelled = variables & (np.bincount(sources, minlength=layout.size) == 0)
        if "covariance" in kinds:
            is_wanted = variables[left] & variables[right] & (is_modelled[left] | is_modelled[right])
            covariances = layout.covariance_rows[is_wanted[layout.covariance_rows]]
        if "intercept" in kinds:
            intercepts = layout.intercept_rows[is_modelled[left[layout.intercept_rows]]]
        self.rows = np.concatenate([paths, covariances, intercepts])
        self.is_path = np.arange(len(self.rows)) < len(paths)
        middle = len(paths) + len(covariances)
        self._kinds = slice(len(paths)), slice(len(paths), middle), slice(middle, None)
        self.path_lags = lags = np.array(layout.lags)[layout.lag_slot[paths]]
        self.lags = tuple(sorted({0, *lags.tolist()}))
        self._slots = np.searchsorted(self.lags, lags)
        self.left, self.right = self.place[left[self.rows]], self.place[right[self.rows]]
        self.is_variance = (self.left == self.right) & ~self.is_path & (np.arange(len(self.rows)) < middle)
        # Whatever lies between two variables on a path is on it too, so they reach each other as in the whole model.
        within = self.variables[:, None], self.variables
        is_linked = np.outer(on_path, on_path)[within] | np.eye(self.size, dtype=np.bool_)
        self.reach, self.reach_at_once = layout.reach[within] & is_linked, layout.reach_at_once[within] & is_linked
        self._omega = np.zeros((0, 0))
        if "covariance" in kinds:
            omega = np.zeros((layout.size, layout.size))
            omega[sources[:, None], sources] = source_moments(fit)[1]
            self._omega = omega[within]

    @property
    def row_names(self) -> list[str]:
        return [self.fit.specification.rows[row].name for row in self.rows]

    def places(self, names: Sequence[str]) -> Integers:
        return self.place[places(self.fit.specification, names)]

    def values(self, theta: Floats) -> Floats:
        return self.fit.layout.row_values(theta).take(self.rows)

    def slopes(self, theta: Floats) -> tuple[Integers, Integers, Floats]:
        """The place among the values, the parameter and the size of each derivative that is not always zero."""
        rows, parameters, slopes = self.fit.layout.row_values.jacobian_entries(theta)
        place = np.full(len(self.fit.layout.left), -1)
        place[self.rows] = np.arange(len(self.rows))
        kept = place[rows] >= 0
        return place[rows[kept]], parameters[kept], slopes[kept]

    def systems(self, values: Floats) -> System:
        """`values` is (points, rows)."""
        (left, one, own), (right, other, _) = ([side[kind] for kind in self._kinds] for side in (self.left, self.right))
        slopes, covariances, constants = (values[:, kind] for kind in self._kinds)
        paths = np.zeros((len(self.lags), len(values), self.size, self.size), dtype=values.dtype)
        paths[self._slots, :, left, right] = slopes.T
        omega = self._omega + np.zeros((len(values), 1, 1), dtype=values.dtype)
        omega[:, one, other] = omega[:, other, one] = covariances
        intercepts = np.zeros((len(values), self.size), dtype=values.dtype)
        intercepts[:, own] = constants
        return System(self.lags, paths, omega, intercepts)

    def impact(self, systems: System) -> Floats:
        return multipliers(systems.paths[0], self.reach_at_once)

    def responses(self, systems: System, impulses_of: Callable[[System], Floats], steps: int) -> Floats:
        """(lags 0 to `steps`, points, impulses, variables), to impulses of shape (points, impulses, variables)."""
        impact, impulses = self.impact(systems).mT, impulses_of(systems)
        table = np.zeros((steps + 1, len(impact), *impulses.shape[-2:]), dtype=impact.dtype)
        table[0] = impulses @ impact
        count = int(np.searchsorted(self.lags, steps, side="right"))
        slopes = systems.paths[1:count].swapaxes(2, 3)
        is_simultaneous = self.reach_at_once.sum() > self.size
        return var_recursion(
            self.lags[1:count], slopes @ impact if is_simultaneous else np.ascontiguousarray(slopes), table
        )


class _WaveSystems(System):
    """Those of one wave, which also hold those of the waves before it, newest first."""

    earlier: list[System]


class WaveSubmodel(Submodel):
    """Of a fit whose rows differ by wave. Its responses are those of one wave to impulses in the waves before it."""

    def __init__(self, fit: Fit, variables: Flags, on_path: Flags, kinds: Collection[str], steps: int) -> None:
        super().__init__(fit, variables, on_path, kinds)
        self._waves = [Submodel(view, variables, on_path, kinds) for view in waves_up_to(fit)[: steps + 1]]
        self._bounds = np.cumsum([0, *(len(one.rows) for one in self._waves)])
        self.is_path = np.concatenate([one.is_path for one in self._waves])
        self.is_variance = np.concatenate([one.is_variance for one in self._waves])

    @property
    def row_names(self) -> list[str]:
        return [name for one in self._waves for name in one.row_names]

    def values(self, theta: Floats) -> Floats:
        return np.concatenate([one.values(theta) for one in self._waves])

    def slopes(self, theta: Floats) -> tuple[Integers, Integers, Floats]:
        places, parameters, slopes = zip(*(one.slopes(theta) for one in self._waves), strict=True)
        return (
            np.concatenate(list(map(np.add, places, self._bounds))),
            np.concatenate(parameters),
            np.concatenate(slopes),
        )

    def systems(self, values: Floats) -> System:
        shares = np.split(values, self._bounds[1:-1], axis=1)
        own, *earlier = (one.systems(share) for one, share in zip(self._waves, shares, strict=True))
        systems = _WaveSystems(*own)
        systems.earlier = earlier
        return systems

    def responses(self, systems: System, impulses_of: Callable[[System], Floats], steps: int) -> Floats:
        """Backwards in time: `effects[k]` is what an input k waves earlier does to this wave."""
        assert isinstance(systems, _WaveSystems)
        waves = [systems, *systems.earlier]
        effects: list[Floats] = []
        for back, (one, wave) in enumerate(zip(self._waves, waves, strict=True)):
            carried = np.zeros_like(systems.paths[0]) + (0.0 if back else np.eye(self.size))
            for later, effect in enumerate(effects):
                if back - later in waves[later].lags:
                    carried += effect @ waves[later].paths[waves[later].lags.index(back - later)]
            effects.append(carried @ one.impact(wave))
        return np.array([impulses_of(wave) @ effect.mT for wave, effect in zip(waves, effects, strict=True)])


def waves_up_to(fit: Fit) -> list[Fit]:
    """The fit as seen in its wave and in each earlier one, or only as it is if it is seen in no wave."""
    level, group, wave = fit.seen_in
    return [fit, *(fit.regime(level, group, earlier) for earlier in range((wave or 1) - 1, 0, -1))]


def reachable_lag(fit: Fit, steps: int) -> int:
    """No impulse precedes the first wave."""
    return int(steps) if fit.seen_in.wave is None else min(int(steps), fit.seen_in.wave - 1)


def on_paths(
    fit: Fit, causes: Sequence[str], effects: Sequence[str], kinds: Collection[str] = (), steps: int | None = None
) -> Submodel:
    """What lies on the paths from any of the causes to any of the effects, over `steps` or else in the long run."""
    reach, starts, ends = fit.layout.reach, places(fit.specification, causes), places(fit.specification, effects)
    if steps is not None and fit.seen_in.wave is not None:
        everything = np.ones(len(reach), dtype=np.bool_)
        return WaveSubmodel(fit, everything, everything, kinds, steps)
    on_path = np.asarray(reach[:, starts].any(axis=1) & reach[ends].any(axis=0))
    return Submodel(fit, on_path | (np.bincount(np.append(starts, ends), minlength=len(reach)) > 0), on_path, kinds)


def whole_model(fit: Fit, kinds: Collection[str] = ()) -> Submodel:
    everything = np.ones(fit.layout.size, dtype=np.bool_)
    return Submodel(fit, everything, everything, kinds)
