"""The explicit model: the text's rows, and those that the design of a study implies.

A panel is `y[i, t] = u[i] + w[i, t]`. The level 1 part `w` follows the text, and the random intercepts `u` are the unit
means. The rows added here keep the estimates right without assumptions that the text does not make:

- The unit means covary freely.
- The first waves have means and covariances of their own, and depend on traits and unit means (Bhargava and Sargan
  1983, Econometrica 51).
- In a text with lags a source may respond to earlier outcomes, so it gets an equation. In a short panel each of its
  waves depends on all earlier ones (Moral-Benito 2013, Journal of Business and Economic Statistics 31). Otherwise it
  follows an autoregression. In a short panel this gets a mean for each wave, so that a treatment which spreads over the
  waves is not taken for a persistent one, and a second lag, since the dynamics that it omits pass for unit means.

Only the shape of the data decides the rows, and never its values.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement
from typing import NamedTuple

from .. import limits
from ..errors import LimitError, ModelError, OptionError
from .expressions import ONE, ZERO, Expression, add, multiply, names_in, negate
from .specification import Kind, Level, Parameter, Row, SourceForm, Specification

_KIND_OF_WAVE_OPTION = {"intercepts": "intercept", "variances": "covariance", "paths": "path"}

# Unrestricted sources cost parameters by the square of the waves, and the bias that they remove falls with the waves.
_SHORT_WAVES = 20
_UNRESTRICTED_PARAMETERS = 700
_UNITS_PER_REGRESSOR = 4
_UNITS_PER_WAVE = 10  # with fewer, the bias that a source's means by wave remove is small beside the standard error
_WAVES_FOR_SECOND_LAG = 4  # two that start the autoregression, and two that tell it from the unit mean
_START_CELLS = 16  # a seasonal start with more shares its rows between waves
_LONGEST_SEASONAL_START = 31  # a longer one is taken as given: the series is then long, and the bias negligible


class Design(NamedTuple):
    """What is known of a study before its values are. Counts are those of the smallest group, and None means many."""

    is_panel: bool = False
    waves: int | None = None  # of the longest unit or day
    units: int | None = None
    segments: int | None = None  # units, or their days
    has_days: bool = False
    has_periods: bool = False  # a unit passes from one group to another
    intercepts: str = "random"
    initial: str | None = None
    by_wave: tuple[str, ...] = ()
    feedback: bool = True
    traits: tuple[str, ...] = ()  # level 1 sources that are constant within each unit
    shared: tuple[str, ...] = ()  # level 1 sources that are the same for all units at any time
    staggered: tuple[str, ...] = ()  # shared sources that differ between the units' first rows
    incomplete: tuple[str, ...] = ()  # sources of either level with missing cells
    references: tuple[str, ...] = ()  # paths fixed at 0, as that of the first wave dummy after the start
    has_age: bool = False  # a source that is not shared changes alike in all units, and so stands in for a trend
    source_form: SourceForm | None = None  # in a short panel; by default the freest that its size can bear


def has_unit_means(specification: Specification, design: Design) -> bool:
    return specification.between is not None or (design.is_panel and design.intercepts == "random")


def is_multilevel(specification: Specification, design: Design) -> bool:
    """Whether the explicit model has unit means, groups or waves."""
    has_waves = bool(design.by_wave) or design.initial == "free"
    return has_waves or has_unit_means(specification, design) or bool(specification.groups)


def start_of(specification: Specification, design: Design) -> str:
    """The kind of start, with the default filled in."""
    lagged = {row.right for row in specification.paths if row.lag}
    if not lagged:
        return "none"
    if design.initial is not None:
        return design.initial
    is_study = bool(design.by_wave) or has_unit_means(specification, design)
    return "conditional" if is_study or lagged.isdisjoint(specification.latent) else "stationary"


def random_intercept(source: str) -> str:
    """The level 2 variable in the equation of a source that the model uses uncentred."""
    return f"intercept({source})"


def explicit_model(specification: Specification, design: Design) -> Specification:
    """The table of everything that the likelihood of this design estimates.

    Start variables without rows in the start waves, as where there are too few units to estimate any, are given.
    """
    if not is_multilevel(specification, design):
        return specification
    if design.by_wave and design.waves is None:
        raise OptionError("by_wave= needs the number of waves. Pass waves=, or a panel with unit= and time=.")
    if (design.by_wave or design.initial == "free") and (design.waves or 0) > limits.WAVES:
        raise LimitError(
            f"The design has {design.waves:,} waves, and by_wave= and initial='free' take up to {limits.WAVES:,}. "
            "Waves are counted from the earliest time of any unit: give time= as each unit's own wave number."
        )
    return _Expansion(specification, design).table()


class _Expansion:
    def __init__(self, specification: Specification, design: Design) -> None:
        self.text, self.design = specification, design
        self.start = start_of(specification, design)
        self.is_random = has_unit_means(specification, design)
        self.order, self.has_random_rows = specification.max_lag, any(row.random for row in specification.rows)
        self.start_waves = self.order if self.start in ("conditional", "free") else 0
        self.written_between = specification.between or Level()
        self._assign_sources()
        self._assign_start_variables()
        self._assign_unit_means()
        self._rows: dict[tuple[object, ...], Row] = {}
        self._parameters = {parameter.name: parameter for parameter in specification.parameters}
        self._group: str | None = None

    def _assign_sources(self) -> None:
        text, design, between = self.text, self.design, self.written_between
        at_both_levels = set(text.sources).intersection(between.variables)
        traits = [name for name in text.sources if name in design.traits and name not in at_both_levels]
        shared = [name for name in text.sources if name in design.shared and name not in at_both_levels]
        if not self.is_random:
            traits = [name for name in traits if name not in design.incomplete]
        varying = [name for name in text.sources if name not in traits and name not in shared]
        self.sources_covary = _has_moments(text, 1, varying)
        if self.sources_covary or (self.is_random and (self.order or not text.has_level_blocks)):
            self.responsive = varying
        else:
            self.responsive = [name for name in varying if name in at_both_levels or name in design.incomplete]
        self.missing_traits = [name for name in traits if name in design.incomplete]
        self.known = [name for name in text.sources if name not in self.responsive and name not in self.missing_traits]

        is_joint = _has_moments(text, 2, between.sources)
        self.known_between = [
            name
            for name in between.sources
            if not is_joint and name not in text.variables and name not in design.incomplete
        ]
        self.traits = [name for name in traits if name not in self.missing_traits]
        self.person_level = [name for name in between.sources if name not in text.variables] + self.missing_traits

    def _assign_start_variables(self) -> None:
        text = self.text
        paths = [row for row in text.paths if row.level == 1]
        lagging = {row.left for row in paths if row.lag}
        self.identities = set(text.identities)
        self.indicators = {row.left for row in paths if row.is_loading} - lagging
        kept = self.indicators | (self.identities - lagging)
        self.outcomes = [name for name in text.modelled if name not in kept]
        self.start_variables = (*self.responsive, *self.outcomes)
        self.random_walks = {name for name in lagging if _is_random_walk(name, paths, self.text.groups)}

    def _assign_unit_means(self) -> None:
        text, design = self.text, self.design
        is_written = text.has_level_blocks
        centred_sources = [name for name in self.responsive if name in self.written_between.variables]
        is_short = bool(self.responsive) and self._is_short_panel()
        self.source_form = self._source_form(bool(centred_sources)) if is_short else "autoregression"
        self.is_unrestricted = self.source_form == "unrestricted"
        self.late_starters = self.responsive if self.source_form in ("second order", "centred second order") else []
        if is_written:
            # Without a unit mean, the differences between units would pass for an autoregression.
            have_means = {*self.written_between.variables, *(text.modelled if self.order else ())}
            have_means -= (self.random_walks | self.identities).difference(self.written_between.variables)
            self.centred = [name for name in text.observed if name in have_means]
        elif self.is_random:
            have_means = {*text.modelled, *([] if self.is_unrestricted else self.responsive)} - self.random_walks
            self.centred = [name for name in text.observed if name in have_means]
        else:
            self.centred = []
        has_many_units = design.units is None or design.units >= _UNITS_PER_WAVE * (design.waves or 0)
        has_trend = "intercepts" in design.by_wave or design.has_age
        self.with_means_by_wave = self.centred if is_short and has_many_units and not has_trend else []
        needs_intercepts = is_written and self.order and not self.is_unrestricted
        self.uncentred = [name for name in self.responsive if name not in self.centred] if needs_intercepts else []
        self.unit_means = [name for name in self.centred if is_written or name not in self.identities]
        self.unit_means += map(random_intercept, self.uncentred)
        # With random slopes an intercept at level 1 would move each unit's mean, so the mean itself is estimated.
        self.has_means_between = text.between is not None
        self.is_asked_for = bool(design.by_wave) or self.start == "free"

    def _is_short_panel(self) -> bool:
        """Each unit is seen in one run of few waves."""
        design, waves = self.design, self.design.waves
        if not self.is_random or self.start != "conditional" or self.sources_covary or not self._has_start_rows():
            return False
        if design.has_days or design.has_periods:
            return False
        return waves is not None and waves <= _SHORT_WAVES and not self._is_seasonal_start()

    def _source_form(self, has_centred_sources: bool) -> SourceForm:
        asked = self.design.source_form
        if not has_centred_sources and (asked == "unrestricted" if asked else self._can_bear_unrestricted_sources()):
            return "unrestricted"
        if self.order != 1 or (self.design.waves or 0) < _WAVES_FOR_SECOND_LAG:
            return "autoregression"
        if asked not in (None, "unrestricted"):
            return asked
        if not self._can_bear_second_source_lag():
            return "autoregression"
        return "second order" if self.text.between is None else "centred second order"

    def _can_bear_unrestricted_sources(self) -> bool:
        waves = self.design.waves or 0
        regressors = waves * len(self.start_variables) + len(self.traits) + len(self.person_level)
        parameters = len(self.responsive) * waves * regressors // 2
        has_units = self.design.units is None or self.design.units >= _UNITS_PER_REGRESSOR * regressors
        return has_units and parameters <= _UNRESTRICTED_PARAMETERS and not self.has_random_rows

    def _can_bear_second_source_lag(self) -> bool:
        """The bias that it removes falls with the waves, so it is small beside the standard error of a few units."""
        needed = max(3 * len(self.text.all_observed), self.design.waves or 0)
        has_waves = not self.has_random_rows or (self.design.waves or 0) > _WAVES_FOR_SECOND_LAG
        return has_waves and (self.design.units is None or self.design.units >= _UNITS_PER_REGRESSOR * needed)

    def _is_seasonal_start(self) -> bool:
        if self.start == "free" or self.design.segments is None or self.start_waves <= 2:
            return False
        cells = self.start_waves * len(self.start_variables)
        return cells > _START_CELLS and (self.design.waves or 0) >= 3 * self.start_waves

    def _has_start_rows(self) -> bool:
        """Fewer starts than regressors would be fitted exactly. A seasonal start is costly, and matters with many."""
        if self.start == "free" or self.design.segments is None:
            return True
        is_seasonal = self._is_seasonal_start()
        has_few_starts = self.design.segments < _UNITS_PER_REGRESSOR * (self.design.waves or 0)
        if is_seasonal and (has_few_starts or self.start_waves > _LONGEST_SEASONAL_START or self.has_random_rows):
            return False
        cells = (2 if is_seasonal else self.start_waves) * len(self.start_variables)
        return (
            self.design.segments >= cells + len(self.traits) + len(self.person_level) + len(self.design.staggered) + 4
        )

    def table(self) -> Specification:
        text = self.text
        for row in self._text_rows():
            self._rows[_place(row)] = row
        for group in text.groups or (None,):
            self._group = group
            self._add_sources()
            self._add_unit_means_of_causes()
            self._group = None if self.design.has_periods else group
            self._add_between()
            for wave in range(1, min(self.start_waves, self.design.waves or self.start_waves) + 1):
                if self._has_start_rows():
                    self._add_start(wave)
        rows = tuple(copy for row in self._rows.values() for copy in self._by_wave(row))
        if len(rows) > limits.ROWS:
            raise LimitError(f"With its waves the model has over {limits.ROWS:,} rows. Hold more of them constant.")
        used = {name for row in rows for name in names_in(row.value)}
        expressions = [one.expression for one in text.derived] + [rule.expression for rule in text.inequalities]
        used.update(name for expression in expressions for name in names_in(expression))
        return replace(
            text,
            variables=tuple(name for name in text.variables if name not in self.missing_traits),
            sources=tuple(self.known),
            rows=rows,
            parameters=tuple(parameter for name, parameter in self._parameters.items() if name in used),
            between=self._between_level() if self.is_random else None,
            has_waves=bool(self.start_waves or self.design.by_wave),
            least_last_wave=(self.design.waves or 0) if self.late_starters else 0,
            source_form=self.source_form,
            start_waves=self.start_waves,
            late_starters=tuple(self.late_starters),
            start_variables=self.start_variables if self.start_waves else (),
        )

    def _between_level(self) -> Level:
        written = self.written_between
        variables = dict.fromkeys([*written.variables, *self.centred, *self.unit_means, *self.missing_traits])
        latent = (*written.latent, *map(random_intercept, self.uncentred))
        return Level(tuple(variables), latent, tuple(self.known_between), written.white_noise)

    def _text_rows(self) -> Iterator[Row]:
        """A source that is conditioned on has no moments, and a trait with missing cells moves to level 2."""
        given = {*self.known, *self.missing_traits}
        for row in self.text.rows:
            sides = {row.left, row.right}
            if row.level == 2:
                yield row
            elif row.name in self.design.references:
                yield row._replace(value=ZERO)
            elif row.kind == "path":
                yield row._replace(is_cross_level=True) if row.right in self.missing_traits else row
            elif row.kind == "intercept" and self._has_supplied_mean(row.left):
                yield row._replace(value=ZERO, label=None, is_written=False)
                yield row._replace(level=2)
            elif row.kind == "intercept" or sides.isdisjoint(given):
                yield row
            elif row.is_written and not row.is_zero and not sides.issubset(self.text.sources):
                name = min(sides & given)
                raise ModelError(
                    f"`{row.name}` cannot be estimated, because '{name}' is constant within each unit or the same "
                    f"for all units. Write it as a cause instead: `{min(sides - given)} ~ {name}`."
                )

    def _has_supplied_mean(self, name: str) -> bool:
        return self.has_means_between and name in self.centred and name not in self.written_between.variables

    def _add(
        self,
        kind: Kind,
        left: str,
        right: str = "1",
        lag: int = 0,
        *,
        level: int = 1,
        wave: int | None = None,
        is_cross_level: bool = False,
        is_shown: bool = False,
        value: Expression | None = None,
    ) -> Expression:
        """A free row, unless the text has that cell already. Returns the cell's value."""
        if kind == "covariance":
            left, right = sorted((left, right))
        row = Row(kind, left, right, lag, "", is_written=False, level=level, group=self._group, wave=wave)
        row = row._replace(is_cross_level=is_cross_level, is_implicit=not is_shown)
        if _place(row) not in self._rows:
            if wave and 2 < wave <= self.start_waves and kind != "intercept" and self._is_seasonal_start():
                value = self._rows[_place(row._replace(wave=2))].value
            if value is None:
                value = row.name
                self._parameters[value] = Parameter(value, lower=0.0) if row.is_variance else Parameter(value)
            self._rows[_place(row)] = row._replace(value=value)
        return self._rows[_place(row)].value

    def _add_covariances(
        self, names: Iterable[str], *, level: int = 1, wave: int | None = None, is_shown: bool = False
    ) -> None:
        for one, other in combinations_with_replacement(names, 2):
            self._add("covariance", one, other, level=level, wave=wave, is_shown=is_shown)

    def _add_between(self) -> None:
        written = self.written_between
        uncaused = [name for name in written.sources if name not in self.known_between] + self.missing_traits
        self._add_covariances(uncaused, level=2)
        for name in uncaused:
            self._add("intercept", name, level=2)
            for cause in self.known_between:
                self._add("path", name, cause, level=2)
        for name in (name for name in self.unit_means if name in self.centred and name not in written.variables):
            for other in self._varying_means():
                self._add("covariance", name, other, level=2, is_shown=self.is_asked_for or self.has_means_between)
            if self._has_supplied_mean(name):
                self._add("intercept", name, level=2, is_shown=True)
            for cause in self.known_between:
                self._add("path", name, cause, level=2)
        intercepts = list(map(random_intercept, self.uncentred))
        for place, name in enumerate(intercepts):
            self._add("covariance", name, name, level=2)
            for earlier in intercepts[:place]:
                self._add("path", name, earlier, level=2)

    def _varying_means(self) -> list[str]:
        """The unit means that have a variance of their own."""
        exact = {row.left for row in self.text.covariances if row.level == 2 and row.is_variance and row.is_zero}
        return [name for name in self.unit_means if name in self.centred and name not in exact]

    def _add_unit_means_of_causes(self) -> None:
        """An identity holds for the unit means too. A random walk has no mean, so its causes act with theirs."""
        if self.text.has_level_blocks:
            return
        totals: dict[tuple[str, str], Expression] = {}
        for row in self.text.paths:
            if row.group == self._group and row.right in self.centred:
                totals[row.left, row.right] = add(totals.get((row.left, row.right), ZERO), row.value)
        for (name, cause), total in totals.items():
            if name in self.random_walks:
                self._add("path", name, cause, is_cross_level=True, value=total)
            elif name in self.identities and name != cause:
                self._add("path", name, cause, level=2, value=total)

    def _add_causes_from_the_unit(self, name: str, wave: int | None, with_means: bool, is_shown: bool = False) -> None:
        for trait in self.traits:
            self._add("path", name, trait, wave=wave, is_shown=is_shown)
        for cause in (*self.person_level, *(self.unit_means if with_means else ())):
            self._add("path", name, cause, wave=wave, is_cross_level=True)

    def _add_source_disturbances(self, wave: int | None) -> None:
        if self.sources_covary or not self.order:
            self._add_covariances(self.responsive, wave=wave)
        else:
            self._add_chain(self.responsive, wave)

    def _add_chain(self, names: Sequence[str], wave: int | None) -> None:
        """A free covariance as a chain of regressions, in which it turns singular only at the bound of a variance."""
        for place, name in enumerate(names):
            self._add("covariance", name, name, wave=wave)
            for earlier in names[:place]:
                self._add("path", name, earlier, wave=wave)

    def _add_sources(self) -> None:
        if self.is_unrestricted:
            for wave in range(self.start_waves + 1, (self.design.waves or 0) + 1):
                self._add_unrestricted_wave(wave, self.responsive)
            return
        if self.late_starters:
            self._add_unrestricted_wave(2, self.late_starters)
        self._add_source_disturbances(None)
        lags = {min(self.order, 1), *(row.lag for row in self.text.paths), 2 if self.late_starters else 0}
        answered = self.outcomes if self.design.feedback else []
        for name in self.responsive:
            self._add_source_intercepts(name)
            for cause in self.known:
                if not (name in self.with_means_by_wave and self._is_wave_constant(cause)):
                    self._add("path", name, cause)
            if not self.text.has_level_blocks or (self.order and name not in self.centred):
                self._add_causes_from_the_unit(name, None, with_means=False)
            if name in self.uncentred:
                self._add("path", name, random_intercept(name), is_cross_level=True, value=ONE)
                for cause in self._varying_means():  # covariances would turn indefinite for an age, which needs none
                    self._add("path", name, cause, is_cross_level=True)
            for lag in sorted(lags - {0}):
                for cause in (*self.responsive, *answered):
                    self._add("path", name, cause, lag)

    def _add_source_intercepts(self, name: str) -> None:
        """The row without a wave is the average of the waves', which is zero beside a mean at level 2."""
        average: Expression | None = ZERO if self.has_means_between and name in self.centred else None
        waves = range(self._first_steady_wave(name), (self.design.waves or 0) + 1)
        if name in self.with_means_by_wave and waves:
            earlier = add(ZERO, *(self._add("intercept", name, wave=wave) for wave in waves[:-1]))
            last = self._add("intercept", name, wave=waves[-1], value=None if average is None else negate(earlier))
            if average is None:
                average = multiply(Fraction(1, len(waves)), add(earlier, last))
        self._add("intercept", name, value=average)

    def _first_steady_wave(self, name: str) -> int:
        """The first in which the variable follows its equation."""
        return self.start_waves + (2 if name in self.late_starters else 1)

    def _is_wave_constant(self, source: str) -> bool:
        return source in self.design.shared and source not in (*self.design.staggered, *self.traits)

    def _add_unrestricted_wave(self, wave: int, names: Sequence[str]) -> None:
        """These variables depend on everything earlier. Without feedback, sources answer the start alone."""
        self._add_source_disturbances(wave)
        for name in names:
            is_shown = self.is_asked_for and name not in self.responsive
            if self._has_mean_at_start(name):
                self._add("intercept", name, wave=wave, is_shown=is_shown)
            with_means = self.start == "conditional" and not self._is_latent_walk(name)
            if self.source_form == "centred second order" and wave > self.start_waves:
                with_means = name in self.uncentred
            self._add_causes_from_the_unit(name, wave, with_means, is_shown)
            for cause in self.known:
                if cause not in self.traits and not self._is_wave_constant(cause):
                    self._add("path", name, cause, wave=wave)
            for lag in range(1, min(wave, 2) if self._is_seasonal_start() else wave):
                answers = self.design.feedback or wave - lag <= self.start_waves
                for cause in (*self.responsive, *(self.outcomes if answers else ())):
                    self._add("path", name, cause, lag, wave=wave, is_shown=is_shown)

    def _add_start(self, wave: int) -> None:
        self._add_unrestricted_wave(wave, self.start_variables)
        # Given the unit means it is often singular. Without level blocks, and with rv, the fit moves it to level 2.
        if self.text.has_level_blocks and not (self.has_random_rows or self.is_asked_for):
            self._add_chain(self.outcomes, wave)
        else:
            self._add_covariances(self.outcomes, wave=wave, is_shown=self.is_asked_for)
        for name in self.outcomes:
            for source in self.responsive:
                self._add("path", name, source, wave=wave)

    def _is_latent_walk(self, name: str) -> bool:
        return name in self.text.latent and name in self.random_walks

    def _has_mean_at_start(self, name: str) -> bool:
        """The intercepts of a latent variable's indicators take its place if they are free in each wave."""
        if name not in self.text.latent:
            return True
        return not self._is_latent_walk(name) and "intercepts" not in self.design.by_wave

    def _by_wave(self, row: Row) -> Iterator[Row]:
        kinds = [_KIND_OF_WAVE_OPTION[option] for option in self.design.by_wave]
        if row.kind not in kinds or row.level == 2 or row.wave or row.label or row.is_loading or row.random:
            yield row
            return
        first = 1 if row.holds_at_start(set(self.start_variables)) else self._first_steady_wave(row.left)
        waves = range(row.lag + 1 if self.start == "zero" else first, (self.design.waves or 0) + 1)
        # Beside a level 2 intercept, the waves' means are differences from the first one's.
        is_contrast = row.kind == "intercept" and row.is_zero and not row.is_written and row.left in self.centred
        if not waves or not (isinstance(row.value, str) or is_contrast):
            yield row
            return
        shared = self._parameters[row.value] if isinstance(row.value, str) else Parameter(row.name)
        for wave in waves:
            if is_contrast and wave == waves[0]:
                yield row._replace(wave=wave)
                continue
            name = f"{shared.name} [wave {wave}]"
            self._parameters[name] = shared._replace(name=name)
            yield row._replace(wave=wave, value=name)


def _place(row: Row) -> tuple[object, ...]:
    return row.kind, row.left, row.right, row.lag, row.level, row.group, row.wave, row.is_cross_level


def _has_moments(specification: Specification, level: int, sources: Iterable[str]) -> bool:
    names = set(sources)
    rows = (row for row in specification.covariances if row.level == level and not row.is_zero)
    return any(row.left in names or row.right in names for row in rows)


def _is_random_walk(name: str, paths: Sequence[Row], groups: Sequence[str]) -> bool:
    own = [row.value for row in paths if row.left == name == row.right]
    fixed = [value for value in own if isinstance(value, Fraction)]
    return len(fixed) == len(own) and sum(fixed) == max(len(groups), 1)
