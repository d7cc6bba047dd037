"""Direct, indirect, total and long-run effects, and the reduced form."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..estimation import Fit, Flags
from ..options import require_flag, require_whole_number
from ..syntax import lagged_name
from ..system import Floats, System, is_stable, multipliers
from .intervals import Estimated, Method, bands, labelled
from .levels import places
from .part import between, whole
from .quantities import Quantity
from .selection import Names, chosen, crossed
from .wiring import wiring_of


def effects_by_lag(
    fit: Fit, steps: int | None, cause: Names, effect: Names, cumulative: bool, method: Method
) -> Estimated:
    specification = fit.specification
    last = specification.max_lag if steps is None else steps
    require_whole_number("steps", last, 0)
    require_flag("cumulative", cumulative)
    causes = chosen("cause", cause, specification.variables)
    effects = chosen("effect", effect, specification.variables, specification.modelled)
    part = between(fit, causes, effects)
    starts, ends = part.places(causes), part.places(effects)
    impulses = np.eye(part.size)[starts]

    def compute(systems: System) -> Floats:
        caused = part.responses(systems, impulses, last)
        caused[0] -= impulses
        direct, indirect = np.zeros((2, *caused.shape[:3], len(ends)), dtype=caused.dtype)
        for lag, paths in zip(systems.lags, systems.paths[:, :, ends].swapaxes(2, 3), strict=True):
            if lag <= last:
                direct[lag] = paths[:, starts]
                indirect[lag:] += caused[: last + 1 - lag] @ paths
        kinds = np.stack([direct, indirect, direct + indirect], axis=-1).transpose(1, 2, 3, 0, 4)
        return kinds.cumsum(axis=3) if cumulative else kinds

    shape = (len(causes), len(effects), int(last) + 1, 3)
    found = bands(Quantity(part, compute, shape, 6 * shape[2] * len(causes) / part.size), method)
    is_own_impulse = np.equal.outer(starts, ends)[:, :, None] & (np.arange(last + 1) == 0)
    is_shown = ((found.values[0] != 0).any(axis=-1) & ~is_own_impulse).ravel()
    found = found._replace(values=found.values.reshape(4, -1, 3)[:, is_shown])
    index = crossed(cause=causes, effect=effects, lag=range(last + 1))[is_shown]
    description = f"{'Cumulative effects' if cumulative else 'Effects'} of a unit impulse, by lag."
    return Estimated(*labelled(found, index, pd.Index(["direct", "indirect", "total"], name="kind"), description))


def long_run_effects(fit: Fit, cause: Names, effect: Names, method: Method) -> Estimated:
    specification = fit.specification
    causes = chosen("cause", cause, specification.variables)
    effects = chosen("effect", effect, specification.variables, specification.modelled)
    part = between(fit, causes, effects)
    starts, ends = part.places(causes), part.places(effects)
    groups = [np.flatnonzero(np.isin(part.variables, group)) for group in wiring_of(fit).feedback_groups]
    groups = [group for group in groups if len(group) and len(part.lags) > 1]

    def unstable(paths: Floats) -> Flags:
        flags = np.zeros(part.size, dtype=np.bool_)
        system = System(part.lags, paths, np.zeros_like(paths[0]), np.zeros(part.size))
        for group in groups:
            flags[group] = not is_stable(system, group)
        return flags

    fitted = part.systems(part.values(fit.theta)[None]).paths
    unstable_at_fit = unstable(fitted[:, 0])

    def compute(systems: System) -> Floats:
        points, flags = systems.paths.real, unstable_at_fit[None]
        if (points != fitted).any():
            flags = np.array([unstable(paths) for paths in points.swapaxes(0, 1)])
        sums = multipliers(systems.paths.sum(axis=0) * ~flags[:, :, None], part.reach)
        has_no_sum = (part.reach * flags[:, None, :]).astype(np.float64) @ part.reach > 0
        return np.where(has_no_sum, np.nan, sums)[:, ends[:, None], starts]

    found = bands(Quantity(part, compute, (len(effects), len(causes)), 2), method)
    description = "Long-run effects: the sums of the responses to a unit impulse."
    if unstable_at_fit.any():
        names = ", ".join(specification.variables[i] for i in part.variables[unstable_at_fit])
        description += f" None exists through the unstable dynamics of {names}."
    index, columns = pd.Index(effects, name="effect"), pd.Index(causes, name="cause")
    return Estimated(*labelled(found, index, columns, description))


class ReducedForm(NamedTuple):
    """Each modelled variable on a constant, the sources and the lags, and the covariance of the errors that remain."""

    coefficients: Estimated
    covariance: Estimated


def reduced_form(fit: Fit, method: Method) -> ReducedForm:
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
