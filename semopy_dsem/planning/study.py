"""A planned study: the population that it draws from, and the fit that it will get."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..display.verdicts import planning_refusal_text
from ..dynamics import Groups, Population, draw_study, population, simulate_fit
from ..errors import ModelError, OptionError, UnidentifiedError
from ..estimation import Fit
from ..identifiability import Verdicts
from ..identifiability.designs import check_design, minimum_waves, repairs_for
from ..model import as_model
from ..options import FitOptions, group_labels, require_choice, require_whole_number
from ..phrases import listed
from ..result import Result
from ..syntax import Design, Specification, names_in, reread

_GROUP_COLUMN = "(group)"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All of a study but its numbers of steps and units. It draws from `pilot` if there is one."""

    specification: Specification
    options: FitOptions
    pilot: Fit | None
    values: Mapping[str, float] | None
    between: Any
    days: int | None
    missing_rate: float
    dropout: float
    sources: object
    planned_units: tuple[int, ...]  # which tell a row of `sources` for each unit from one for each step
    shares: tuple[int, ...]  # of the groups

    def design(self, steps: int, units: int) -> Design:
        options, smallest = self.options, min(self.group_sizes(units)) if units > 1 else 1
        if units > 1 and smallest < 2:
            raise OptionError(f"units={units} leaves a group with fewer than two. It counts all groups together.")
        return Design(
            is_panel=units > 1,
            waves=steps,
            units=smallest,
            segments=smallest * (self.days or 1),
            has_days=self.days is not None,
            intercepts=options.intercepts,
            initial=options.initial,
            by_wave=tuple(options.by_wave),
            feedback=options.feedback,
        )

    def with_values(self, values: Mapping[str, float]) -> Plan:
        if self.pilot is not None:
            return replace(self, pilot=_with_values(self.pilot, values))
        return replace(self, values={**({} if self.values is None else self.values), **values})

    def group_sizes(self, total: int) -> list[int]:
        bounds = np.round(np.cumsum(self.shares) * total / sum(self.shares)).astype(int)
        return [int(size) for size in np.diff(bounds, prepend=0)]

    def fit_options(self, frame: pd.DataFrame) -> FitOptions:
        unit, day = (name if name in frame.index.names else None for name in ("unit", "day"))
        return replace(self.options, time="time", unit=unit, day=day)

    def true_values(self, steps: int, units: int) -> dict[str, float]:
        """Of the parameters that mean the same in the population and in the fit, which the first waves' may not."""
        if self.pilot is not None:
            table, theta = self.pilot.table, self.pilot.theta
        else:
            table, theta = self._population(steps, units)[:2]
        first = 0 if self.options.initial == "free" else self.specification.max_lag
        kept = {parameter.name for parameter in self.specification.parameters}
        kept.update(
            n for row in table.rows if (row.wave or 0) > first and not row.is_implicit for n in names_in(row.value)
        )
        named = zip((parameter.name for parameter in table.parameters), theta.tolist(), strict=True)
        return {name: value for name, value in named if name in kept}

    def _population(self, steps: int, units: int) -> Population:
        return population(
            self.specification,
            steps,
            units=units if units > 1 else None,
            values=self.values,
            between=self.between,
            by_wave=self.options.by_wave,
            initial=self.options.initial,
        )

    def _repeated_sources(self, steps: int, units: int) -> object:
        """The units that `sources` has values for, evenly repeated or thinned to this many."""
        frame, rows = self.sources, steps * (self.days or 1)
        if not isinstance(frame, pd.DataFrame) or len(frame) in (0, steps):
            return frame
        if len(frame) in self.planned_units or (len(frame) % rows and self.planned_units != (1,)):
            return frame.iloc[np.repeat(np.arange(units) * len(frame) // units, rows)]
        if len(frame) % rows:
            return frame  # which the simulation refuses
        chosen = np.arange(units) * (len(frame) // rows) // units
        return frame.iloc[(chosen[:, None] * rows + np.arange(rows)).ravel()]

    def fewest_steps(self, units: int) -> int:
        """With which the model is identified."""
        specification = self.specification
        if units == 1 and self.days is None:
            return len(specification.parameters) + (specification.max_lag + 1) * len(self.shares)
        design = self.design(1, units)._replace(
            waves=None, intercepts=self.options.intercepts if units > 1 else "pooled"
        )
        return minimum_waves(specification, design) or specification.max_lag + 2

    def draw(self, steps: int, units: int, seed: Any, repeats: int | None = None) -> pd.DataFrame:
        """The study, or in its place this many units. The groups of a single series are periods, repeated as days."""
        if self.dropout and units == 1:
            raise OptionError("dropout= is the share of units that leave at each wave. Pass units= with it.")
        count, days = repeats or units, self.days
        is_one_series = units == 1 and (repeats is None or bool(self.specification.groups))
        if is_one_series and repeats:
            days = repeats * (days or 1)
        sizes = self.group_sizes(steps * (days or 1) if is_one_series else count)
        shape: dict[str, Any] = {
            "seed": seed,
            "units": None if is_one_series else count,
            "days": days,
            "sources": self._repeated_sources(steps, count),
            "missing_rate": self.missing_rate,
            "dropout": self.dropout,
            "groups": dict(zip(self.specification.groups, sizes, strict=False)) or None,
        }
        if self.pilot is None:
            return draw_study(self._population(steps, units), steps, group=_GROUP_COLUMN, **shape)
        frame = simulate_fit(self.pilot, steps, latent=False, **shape)
        return frame.rename(columns={frame.columns[0]: _GROUP_COLUMN}) if self.specification.groups else frame


def checked(specification: Specification, design: Design) -> Verdicts:
    verdicts = check_design(specification, design)
    if verdicts.unidentifiable:
        raise UnidentifiedError(planning_refusal_text(verdicts, repairs_for(verdicts)))
    return verdicts


def make_plan(
    model: object,
    planned_units: Sequence[int],
    *,
    values: object,
    between: object,
    days: int | None,
    missing_rate: float,
    dropout: float,
    sources: object,
    groups: Groups,
    group_equal: str | Sequence[str] | None,
    by_wave: str | Sequence[str] | None,
    initial: str | None,
    intercepts: str | None,
    feedback: bool | None,
) -> Plan:
    """Keywords of the fit that are None are the pilot's, or else the defaults."""
    result = model if isinstance(model, Result) else values if isinstance(values, Result) else None
    pilot = None if result is None else result._fit
    values = None if isinstance(values, Result) else values
    usual = FitOptions() if pilot is None else pilot.options
    specification = pilot.written if pilot is not None and result is model else as_model(model).specification
    labels = specification.groups or (pilot.written.groups if pilot is not None else ())
    labels = labels if groups is None else group_labels(groups, specification.groups)
    options = FitOptions(
        intercepts=usual.intercepts if intercepts is None else intercepts,
        initial=usual.initial if initial is None else initial,
        feedback=usual.feedback if feedback is None else feedback,
        by_wave=usual.by_wave if by_wave is None else by_wave,  # type: ignore[arg-type]
        group=_GROUP_COLUMN if labels else None,
        group_equal=usual.group_equal if group_equal is None else group_equal,  # type: ignore[arg-type]
        allow_extremes=True,
        progress=False,
    )
    if labels:
        specification = reread(specification, groups=labels, group_equal=options.group_equal)
    _require_free_path(specification)
    shares = list(groups.values()) if isinstance(groups, Mapping) else [1] * max(len(labels), 1)
    for share in shares:
        require_whole_number("groups", share, 1)
    if days is not None:
        require_whole_number("days", days, 1)
    if pilot is not None:
        if between is not None:
            raise OptionError('A result has unit means of its own. Change one with values={"y ~~ y [between]": 1}.')
        pilot, values = _as_pilot_of(specification, _with_values(pilot, values)), None
    return Plan(
        specification=specification,
        options=options,
        pilot=pilot,
        values=values,  # type: ignore[arg-type]
        between=between,
        days=days,
        missing_rate=missing_rate,
        dropout=dropout,
        sources=_as_frame(sources),
        planned_units=tuple(planned_units),
        shares=tuple(shares),
    )


def _require_free_path(specification: Specification) -> None:
    """A text that was written for `simulate` fixes the very effects whose power is wanted."""
    paths = specification.paths
    if all(row.is_fixed for row in paths) and (numbers := [row for row in paths if row.value not in (-1, 0, 1)]):
        example = {numbers[0].name: float(numbers[0].value)}  # type: ignore[arg-type]
        raise ModelError(
            "Every path is fixed at a number, so none would be estimated or tested. Write the model as it will be "
            f"fitted, and give the true values apart, as in values={example}."
        )


def _as_frame(sources: object) -> object:
    """What forms no table is left for the simulation to take as constants, or to refuse."""
    if isinstance(sources, Mapping | pd.Series):
        with suppress(ValueError, TypeError):
            return pd.DataFrame(sources)
    return sources


def _with_values(pilot: Fit, values: object) -> Fit:
    """The pilot with some of its estimates replaced, as by the smallest effect of interest."""
    if values is None:
        return pilot
    if not isinstance(values, Mapping | pd.Series):
        raise OptionError(f"values= must be a dict of numbers by label or row name, not {type(values).__name__}.")
    named = pilot.named(pilot.theta)
    aliases = {row.name: row.value for row in pilot.table.rows if isinstance(row.value, str) and not row.random}
    aliases |= {name: name for name in aliases.values()}
    for name, value in values.items():
        require_choice("values", name, aliases)
        if not isinstance(value, Real) or not np.isfinite(float(value)):
            raise OptionError(f"values[{name!r}]={value!r} cannot be used. Give a finite number.")
        named[aliases[str(name)]] = float(value)
    return replace(pilot, theta=np.array(list(named.values())))


def _as_pilot_of(specification: Specification, pilot: Fit) -> Fit:
    own, fitted = ({parameter.name for parameter in one.parameters} for one in (specification, pilot.written))
    if own != fitted:
        raise OptionError(
            f"The result is of another model: only one of the two has {listed(sorted(own ^ fitted), quote='`')}. "
            "Fit this model to the pilot data, or pass values= as a dict."
        )
    return pilot
