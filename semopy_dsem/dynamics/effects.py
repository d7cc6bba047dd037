"""Direct, indirect, total and long-run effects, and the reduced form.

With `A(z) = I - C - sum(Bk z^k)`, the total effects at lag k are the coefficients of `z^k` in its inverse, and the
long-run effects are the inverse of `A(1)`. A direct effect is a path, and the indirect one is the rest of the total.

Reference: Bollen (1987), Total, direct, and indirect effects in structural equation models.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..estimation import Fit
from ..options import require_flag, require_whole_number
from ..syntax import lagged_name
from ..system import Flags, Floats, System, is_stable, multipliers
from .intervals import Estimated, Intervals, bands, described, estimated_in_each, joined, labelled, views_for
from .part import Part, on_paths, reachable_lag, whole
from .quantities import Quantity, Ratio
from .regimes import Where
from .selection import Names, chosen, crossed
from .wiring import places


def effects_by_lag(
    fit: Fit, steps: int | None, cause: Names, effect: Names, cumulative: bool, where: Where, method: Intervals
) -> Estimated:
    if steps is not None:
        require_whole_number("steps", steps, 0)
    require_flag("cumulative", cumulative)
    return estimated_in_each(fit, where, method, lambda view: _by_lag(view, steps, cause, effect, cumulative, method))


def _by_lag(fit: Fit, steps: int | None, cause: Names, effect: Names, cumulative: bool, method: Intervals) -> Estimated:
    specification = fit.specification
    last = reachable_lag(fit, specification.max_lag if steps is None else steps)
    causes = chosen("cause", cause, specification.variables)
    effects = chosen("effect", effect, specification.variables, specification.modelled)
    part = on_paths(fit, causes, effects, steps=last)
    starts, ends = part.places(causes), part.places(effects)
    impulses = np.eye(part.size)[starts]

    def compute(systems: System) -> Floats:
        total = part.responses(systems, lambda _: impulses, last)[..., ends]
        total[0] -= impulses[:, ends]
        direct = np.zeros_like(total)
        for lag, paths in zip(systems.lags, systems.paths, strict=True):
            if lag <= last:
                direct[lag] = paths[:, ends[:, None], starts].mT
        is_rounding = np.abs((total - direct).real) < 1e-13 * np.abs(total.real)
        kinds = np.stack([direct, np.where(is_rounding, 0.0, total - direct), total], axis=-1).transpose(1, 2, 3, 0, 4)
        return kinds.cumsum(axis=3) if cumulative else kinds

    shape = (len(causes), len(effects), int(last) + 1, 3)
    found = bands(Quantity(part, compute, shape, 6 * shape[2] * len(causes) / part.size), method)
    is_own_impulse = np.equal.outer(starts, ends)[:, :, None] & (np.arange(last + 1) == 0)
    is_shown = ((found.values[0] != 0).any(axis=-1) & ~is_own_impulse).ravel()
    found = found._replace(values=found.values.reshape(4, -1, 3)[:, is_shown])
    index = crossed(cause=causes, effect=effects, lag=range(last + 1))[is_shown]
    description = f"{'Cumulative effects' if cumulative else 'Effects'} of a unit impulse, by lag."
    return Estimated(*labelled(found, index, pd.Index(["direct", "indirect", "total"], name="kind"), description))


def long_run_effects(fit: Fit, cause: Names, effect: Names, where: Where, method: Intervals) -> Estimated:
    return estimated_in_each(fit, where, method, lambda view: _in_the_long_run(view, cause, effect, method))


def _in_the_long_run(fit: Fit, cause: Names, effect: Names, method: Intervals) -> Estimated:
    specification = fit.specification
    causes = chosen("cause", cause, specification.variables)
    effects = chosen("effect", effect, specification.variables, specification.modelled)
    sums = _LongRun(on_paths(fit, causes, effects), causes, effects)
    found = bands(
        Ratio(sums.part, sums.effects, sums.log_determinants, sums.limits, (len(effects), len(causes))), method
    )
    description = "Long-run effects: the sums of the responses to a unit impulse."
    if sums.is_unstable.any():
        names = ", ".join(specification.variables[i] for i in sums.part.variables[sums.is_unstable])
        description += f" None exists through the unstable dynamics of {names}."
    index, columns = pd.Index(effects, name="effect"), pd.Index(causes, name="cause")
    return Estimated(*labelled(found, index, columns, description))


class _LongRun:
    """Entries of the inverse of `A(1) = I - C - sum(Bk)`, at each point of a part's systems.

    By Cramer's rule, an entry's denominator is the product of the determinants of the feedback groups on its paths.
    """

    def __init__(self, part: Part, causes: Sequence[str], effects: Sequence[str]) -> None:
        self.part, self._starts, self._ends = part, part.places(causes), part.places(effects)
        mutual = part.reach & part.reach.T
        fitted = part.systems(part.values(part.fit.theta)[None])
        groups = (np.flatnonzero(mutual[first]) for first in np.unique(mutual.argmax(axis=0)))
        self._groups = [group for group in groups if len(group) > 1 or fitted.paths[:, 0, group, group].any()]
        self._is_dynamic = [fitted.paths[1:, 0, group[:, None], group].any() for group in self._groups]
        firsts = [group[0] for group in self._groups]
        self._reaches_effect = part.reach[self._ends][:, firsts].astype(np.float64)
        self._follows_cause = part.reach[firsts][:, self._starts].astype(np.float64)
        self._is_unstable = self._unstable_groups(fitted)
        self.is_unstable = np.asarray(mutual[firsts][self._is_unstable[0]].any(axis=0))

    def _over_paths(self, by_group: Floats | Flags) -> Floats:
        """From (points, groups) to (points, effects, causes): the sum over the groups between each pair."""
        return (self._reaches_effect * by_group[:, None, :]) @ self._follows_cause

    def _unstable_groups(self, systems: System) -> Flags:
        flags = np.zeros((len(systems.intercepts), len(self._groups)), dtype=np.bool_)
        for point, paths in enumerate(systems.paths.swapaxes(0, 1)):
            system = System(systems.lags, paths, np.zeros_like(paths[0]), systems.intercepts[point])
            for place in np.flatnonzero(self._is_dynamic):
                flags[point, place] = not is_stable(system, self._groups[place])
        return flags

    def _total(self, systems: System) -> Floats:
        """Without the equations that are unstable at the estimates, since those may have no inverse."""
        return np.asarray(systems.paths.sum(axis=0) * ~self.is_unstable[:, None])

    def _determinants(self, systems: System) -> tuple[Floats, Floats]:
        """The sign, and the log of the size, of each group's: (points, groups)."""
        total = self._total(systems)
        signs, logs = np.ones((2, len(total), len(self._groups)), dtype=total.dtype)
        for place, group in enumerate(self._groups):
            signs[:, place], logs[:, place] = np.linalg.slogdet(np.eye(len(group)) - total[:, group[:, None], group])
        return signs, logs

    def effects(self, systems: System) -> Floats:
        sums = multipliers(self._total(systems), self.part.reach)[:, self._ends[:, None], self._starts]
        return np.where(self._over_paths(self._is_unstable) > 0, np.nan, sums)

    def log_determinants(self, systems: System) -> Floats:
        # A complex step shows in the angle of the sign.
        signs, logs = self._determinants(systems)
        return self._over_paths(logs + 1j * signs.imag / signs.real)

    def limits(self, systems: System) -> Floats:
        """Beyond a unit root the ratio changes its sign, but the responses add up to infinity with the numerator's."""
        is_unstable = self._unstable_groups(systems)
        flips = self._over_paths(is_unstable & (self._determinants(systems)[0] < 0))
        infinite = np.copysign(np.inf, self.effects(systems) * (-1) ** flips)
        return np.where(self._over_paths(is_unstable) > 0, infinite, 0.0)


class ReducedForm(NamedTuple):
    """Each modelled variable on a constant, the sources and the lags, and the covariance of the errors that remain."""

    coefficients: Estimated
    covariance: Estimated


def reduced_form(fit: Fit, where: Where, method: Intervals) -> ReducedForm:
    views = views_for(fit, where, method, ("path", "covariance", "intercept"))
    forms = [_solved(view, method) for view in views.values()]
    parts = (joined(dict(zip(views, part, strict=True))) for part in zip(*forms, strict=True))
    return ReducedForm(*(described(part, fit, where) for part in parts))


def _solved(fit: Fit, method: Intervals) -> ReducedForm:
    specification = fit.specification
    part, position = whole(fit, ("covariance", "intercept")), specification.position
    modelled = places(specification, specification.modelled)
    read = {
        (row.lag, position[row.right]) for row in specification.paths if row.lag or row.right in specification.sources
    }
    lags, causes = np.array(sorted(read), dtype=np.intp).reshape(-1, 2).T
    slots, size = np.searchsorted(part.lags, lags), len(modelled)

    def compute(systems: System) -> Floats:
        impact = part.impact(systems)[:, modelled[:, None], modelled]
        slopes = systems.paths[slots, :, :, causes].transpose(1, 2, 0)[:, modelled]
        spread = systems.omega[:, modelled[:, None], modelled] @ impact.swapaxes(1, 2)
        return np.asarray(impact @ np.concatenate([spread, systems.intercepts[:, modelled, None], slopes], axis=2))

    found = bands(Quantity(part, compute, (size, size + 1 + len(lags)), 4), method)
    covariance, coefficients = (found._replace(values=values) for values in np.split(found.values, [size], axis=2))
    terms = ["1", *(lagged_name(specification.variables[cause], lag) for lag, cause in sorted(read))]
    index = pd.Index(specification.modelled, name="lval")
    return ReducedForm(
        Estimated(*labelled(coefficients, index, pd.Index(terms, name="rval"), "Coefficients of the reduced form.")),
        Estimated(*labelled(covariance, index, index.rename("rval"), "Covariance of the reduced form's errors.")),
    )
