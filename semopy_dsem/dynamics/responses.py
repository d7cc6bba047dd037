"""Impulse responses, and the variance decomposition that is made of them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..data import listing
from ..errors import DsemWarning, OptionError
from ..estimation import Fit
from ..options import require_choice, require_flag, require_whole_number
from ..system import Floats, System
from .intervals import Estimated, Intervals, bands, labelled
from .part import Part, between
from .quantities import Quantity
from .recursion import cholesky, is_root_of
from .selection import Names, chosen, crossed
from .wiring import Wiring, wiring_of

_IMPULSES = {
    "unit": "a unit impulse",
    "sd": "an impulse of one standard deviation",
    "cholesky": "an orthogonal impulse of one standard deviation",
}


@dataclass(frozen=True, eq=False, repr=False)
class Responses(Estimated):
    """Rows are lags, and columns are (cause, effect). `order` is the Cholesky order, if one was used."""

    impulse: str
    order: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition(Estimated):
    """Rows are steps ahead, and columns are (effect, cause). `order` is that of the correlated disturbances."""

    order: tuple[str, ...]


def impulse_responses(
    fit: Fit, steps: int, cause: Names, effect: Names, impulse: str, order: Names, cumulative: bool, method: Intervals
) -> Responses:
    specification = fit.specification
    require_whole_number("steps", steps, 0)
    require_choice("impulse", impulse, _IMPULSES)
    require_flag("cumulative", cumulative)
    if order is not None and impulse != "cholesky":
        raise OptionError(f"order= has no effect on impulse={impulse!r}. Pass impulse='cholesky' with it.")
    causes = chosen("cause", cause, specification.variables, default_causes(fit, impulse))
    effects = chosen("effect", effect, specification.variables, specification.modelled)
    shocks = _Shocks(fit, impulse, causes, effects, order)
    part, ends = shocks.part, shocks.part.places(effects)

    def compute(systems: System) -> Floats:
        responses = part.responses(systems, shocks.impulses(systems), steps)[..., ends].swapaxes(0, 1)
        return responses.cumsum(axis=1) if cumulative else responses

    shape = (int(steps) + 1, len(causes), len(effects))
    found = bands(Quantity(part, compute, shape, shape[0] * len(causes) / part.size), method)
    description = f"{'Cumulative responses' if cumulative else 'Responses'} to {_IMPULSES[impulse]}.{shocks.remark}"
    fields = labelled(found, pd.RangeIndex(steps + 1, name="lag"), crossed(cause=causes, effect=effects), description)
    return Responses(*fields, impulse, shocks.order)


def responses_to_draw(
    fit: Fit,
    steps: int | Responses,
    cause: Names,
    effect: Names,
    impulse: str,
    order: Names,
    cumulative: bool,
    method: Intervals,
) -> Responses:
    """Those given in place of `steps`, or else by default those to every cause that acts on something."""
    if isinstance(steps, Responses):
        has_names = any(names is not None for names in (cause, effect, order))
        if has_names or (impulse, cumulative, method) != ("unit", False, Intervals()):
            raise OptionError("Other arguments cannot change responses that are already computed.")
        return steps
    if not fit.specification.max_lag:
        raise OptionError("A model without lags has no responses over time. See effects().")
    if cause is None:
        acting = {row.right for row in wiring_of(fit).paths}
        cause = [name for name in default_causes(fit, impulse) if name in acting] or None
    return impulse_responses(fit, steps, cause, effect, impulse, order, cumulative, method)


def variance_decomposition(fit: Fit, steps: int, effect: Names, order: Names, method: Intervals) -> Decomposition:
    specification = fit.specification
    require_whole_number("steps", steps, 1)
    causes, effects = (
        _disturbed(fit, specification.modelled),
        chosen("effect", effect, specification.modelled),
    )
    shocks = _Shocks(fit, "cholesky", causes, effects, order)
    part, ends = shocks.part, shocks.part.places(effects)

    def compute(systems: System) -> Floats:
        responses = part.responses(systems, shocks.impulses(systems), steps - 1)[..., ends]
        variances = (responses * responses).cumsum(axis=0).transpose(1, 0, 3, 2)
        return np.asarray(variances / variances.sum(axis=3, keepdims=True))

    shape = (int(steps), len(effects), len(causes))
    found = bands(Quantity(part, compute, shape, shape[0] * len(causes) / part.size), method)
    np.clip(found.values[2:], 0.0, 1.0, out=found.values[2:])
    given = ", given the sources" * bool(specification.sources) + ", within units" * bool(fit.unit_effects)
    description = f"Shares of the forecast error variance{given}.{shocks.remark}"
    index = pd.RangeIndex(1, steps + 1, name="step")
    return Decomposition(*labelled(found, index, crossed(effect=effects, cause=causes), description), shocks.order)


def default_causes(fit: Fit, impulse: str) -> tuple[str, ...]:
    """An identity has no disturbance, and so no standard deviation."""
    return fit.specification.variables if impulse == "unit" else _disturbed(fit, fit.specification.variables)


def _disturbed(fit: Fit, names: Sequence[str]) -> tuple[str, ...]:
    undisturbed = wiring_of(fit).undisturbed
    return tuple(name for name in names if name not in undisturbed)


class _Shocks:
    """What one impulse in each cause adds to the equations."""

    def __init__(self, fit: Fit, kind: str, causes: Sequence[str], effects: Sequence[str], order: Names) -> None:
        specification, self._kind = fit.specification, kind
        self.order, self.remark = _cholesky_order(wiring_of(fit), order) if kind == "cholesky" else ((), "")
        # Even the size of an orthogonal impulse depends on the disturbances before it, and on the sources.
        involved = (*causes, *self.order, *specification.sources) if kind == "cholesky" else causes
        self.part: Part = between(fit, involved, effects, () if kind == "unit" else ("covariance",))
        self._starts = self.part.places(causes)
        if kind == "cholesky":
            self._sources, ordered = self.part.places(specification.sources), self.part.places(self.order)
            first = np.concatenate([self._sources, ordered])
            self._order = np.concatenate([first, np.delete(np.arange(self.part.size), first)])
            omega = self.part.systems(self.part.values(fit.theta)[None]).omega[0]
            if not is_root_of(cholesky(omega, self._order), omega):
                raise OptionError(
                    "The estimated disturbances have correlations beyond 1, so they have no orthogonal parts. "
                    "Use unit impulses, or change the model."
                )

    def impulses(self, systems: System) -> Floats:
        units = np.eye(self.part.size)[self._starts]
        if self._kind == "unit":
            return units
        variances = systems.omega[:, self._starts, self._starts, None]
        separate = np.sqrt(np.where(variances.real < 0, np.nan, variances)) * units
        if self._kind == "sd":
            return np.asarray(separate)
        orthogonal = cholesky(systems.omega, self._order)[:, :, self._starts].swapaxes(1, 2)
        return np.where(np.isin(self._starts, self._sources)[:, None], separate, orthogonal)


def _cholesky_order(wiring: Wiring, order: Names) -> tuple[tuple[str, ...], str]:
    """Of the modelled variables whose disturbances covary, and a sentence that states it."""
    specification, linked = wiring.specification, wiring.covarying
    if isinstance(order, set | frozenset):
        raise OptionError("order= cannot be a set, which has no order. Give a list.")
    given = chosen("order", order, specification.modelled)
    if absent := [name for name in specification.modelled if name in linked and name not in given]:
        raise OptionError(
            f"order= leaves out {listing(absent, len(absent))}. List every variable whose disturbance covaries with "
            "another."
        )
    used = tuple(name for name in given if name in linked)
    if not used:
        return (), ""
    words = listing(used, len(used), most=25)
    if order is None:
        warnings.warn(
            f"The disturbances covary, so the result depends on their order. The model's was used: {words}. "
            "Earlier ones get the credit for what they share with later ones. State the order with order=[...].",
            DsemWarning,
            stacklevel=5,
        )
    return used, f" Cholesky order: {words}."
