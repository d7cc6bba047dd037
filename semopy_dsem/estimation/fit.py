"""What a fit leaves behind, and all that can be asked of its likelihood.

Effects, forecasts, statistics and tables read this interface alone. Each engine supplies a subclass that keeps what it
prepared for the search.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from ..data import Series
from ..errors import DsemError, OptionError
from ..identifiability import Verdicts
from ..options import FitOptions, normal_multiple, require_choice
from ..syntax import Row, SourceForm, Specification
from ..system import Flags, Floats, Integers, Layout, System

if TYPE_CHECKING:
    from .multilevel import Study

# A quantity that moves by more than this share of its scale along a flat direction is not determined.
_MOVES = 1e-4
_NO_UNIT_MEANS = "This fit has no random intercepts. Pass unit=, and leave intercepts='random'."


class Counts(NamedTuple):
    """Time points, and cells of the model's columns, by what the likelihood does with them."""

    time_points: int
    used: int
    conditioned_on: int
    unused: int
    missing_cells: int
    units: int
    segments: int


class Regime(NamedTuple):
    """None stands for the first group, and for the last wave."""

    level: int = 1
    group: str | None = None
    wave: int | None = None


class FinalState(NamedTuple):
    """For each segment, the joint normal distribution of its last `max_lag` time points and its unit's means.

    Entry `k * len(variables) + j` is variable j, k steps before the segment's last row. Any unit means follow, and the
    cells include them. A cell that no later equation reads is given as known. The mean is NaN where a needed cell is
    missing from a segment too short to have an equation.
    """

    mean: Floats  # (segments, entries)
    covariance: Floats  # (segments, entries, entries)


class PredictionErrors(NamedTuple):
    """Of some grid rows that observe the same variables, given all earlier rows of their unit."""

    rows: Integers
    names: Sequence[str]  # sources that have equations may be among them
    errors: Floats  # (rows, names), in any units
    covariance: Floats  # (names, names) or (rows, names, names), in the same


class Innovations(NamedTuple):
    """One-step errors over their own standard deviations, (grid rows, names). NaN where there is none."""

    names: tuple[str, ...]
    separate: Floats  # each given the past and its row's sources
    joint: Floats  # also given the outcomes before it in its row


class ScoreTests(NamedTuple):
    """For each row freed alone. NaN where the data have no information left for it."""

    statistics: Floats  # chi-square on one degree of freedom
    changes: Floats  # the expected change of the row's value


class LevelMoments(NamedTuple):
    variables: tuple[str, ...]
    mean: Floats
    within: Floats
    between: Floats  # the covariance of the unit means


class UnitEstimates(NamedTuple):
    """Each unit's level 2 variables given its data, (units, names)."""

    names: tuple[str, ...]
    mean: Floats
    std_err: Floats
    covariance: Floats | None = None  # (units, names, names); only with random slopes or variances


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    """A maximum of the likelihood, in the user's units. Every array is read-only.

    `theta` follows `table.parameters` and holds real numbers even where they are not determined; `covariance` is then a
    generalised inverse, right for every function that `determines` accepts. Neither varies along a bound or an
    inequality that the estimate rests on. Smoothing and predictions take the parameters as known.
    """

    verdicts: Verdicts
    table: Specification  # every row that was estimated, the implicit ones too
    series: Series
    options: FitOptions
    theta: Floats
    covariance: Floats
    information_covariance: Floats  # the inverse information, which is `covariance` unless that is a sandwich
    se: str  # the kind of `covariance`
    flat_directions: Floats  # (parameters, directions) along which the likelihood does not change
    parameter_scales: Floats  # the size of a comparable step in each parameter, for judging `flat_directions`
    unidentified: tuple[str, ...]  # rows and `:=` names that the model or this data set leaves open
    joint_loglik: float  # what was maximised: with the density of `modelled_sources`
    free_parameters: int  # dimensions of `loglik`, without the flat directions
    initial: str  # the kind of start, or "none" for a model without lags
    rows: Flags  # the grid rows that contribute to the likelihood
    counts: Counts
    degrees_of_freedom: float = np.inf  # of t intervals and p-values
    diffuse: tuple[str, ...] = ()  # variables with a unit root, whose start is flat
    normalised: tuple[str, ...] = ()  # intercepts set to 0 because a diffuse level absorbs them
    is_complete: bool = False  # the contributing rows are wholly observed, and independent given their lags
    equivalents: tuple[Floats, ...] = ()  # other admissible values of `theta` that fit any data equally well
    warnings: tuple[str, ...] = ()
    applied_from: Fit | None = None  # the fit whose estimates these are, if it was to other data
    seen_in: Regime = Regime()  # noqa: RUF009 (a tuple)

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without what is cached

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def written(self) -> Specification:
        """The model as its text gives it, with all its levels and groups, and its own parameters only."""
        return self.verdicts.written

    @cached_property
    def study(self) -> Study:
        """The rows of the series by unit and wave."""
        from .multilevel import PanelData

        return PanelData(self.written, self.series, self._same_start).study

    @property
    def with_source_means(self) -> Self:
        """A fit in which every source that varies within units has a unit mean, which unrestricted ones lack."""
        return self.with_source_form("second order") if self.table.source_form == "unrestricted" else self

    def with_source_form(self, form: SourceForm) -> Self:
        """The fit of the same text with such equations for a short panel's sources, or this one if that fails."""
        return self

    @cached_property
    def specification(self) -> Specification:
        """The rows of one regime, over `table.parameters`. Only a level that the text lacks has implicit ones."""
        table, written, (level, group, wave) = self.table, self.written, self.seen_in
        if table is written and table.is_single_regime:
            return table
        if group is None and table.groups:
            group = table.groups[0]
        if wave is None and table.last_wave > table.start_waves:
            wave = table.last_wave
        regime = table.regime(level, group, wave)
        roles = written if level == 1 else written.between
        if roles is None or (level == 2 and not written.has_level_blocks):
            return regime
        rows = tuple(row for row in regime.rows if not row.is_implicit)
        variables = tuple(dict.fromkeys([*roles.variables, *(row.left for row in rows)]))  # with supplied unit means
        return replace(regime, rows=rows, variables=variables, latent=roles.latent, sources=roles.sources)

    def regime(self, level: int = 1, group: str | None = None, wave: int | None = None) -> Self:
        """The same fit, with the `specification` and `system` of this level, group and wave."""
        if level not in (1, 2) or (level == 2 and not self.has_unit_means):
            raise OptionError(f"This fit has no level {level!r}.")
        if group is not None:
            if not self.table.groups:
                raise OptionError("This fit has no groups. Pass group= to `fit`.")
            group = str(group)
            require_choice("group", group, self.table.groups)
        if wave is not None:
            if not self.table.has_waves:
                raise OptionError("This fit is the same in every wave. Pass by_wave= to `fit`.")
            last = max(self.table.last_wave, int(self.series.row_place.max()) + 1)
            if wave not in range(1, last + 1):
                raise OptionError(f"There is no wave {wave!r}. They run from 1 to {last}.")
        seen_in = Regime(level, group, wave)
        return self if seen_in == self.seen_in else replace(self, seen_in=seen_in)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.specification)

    @property
    def system(self) -> System:
        return self.layout.at(self.theta)

    @property
    def nobs(self) -> int:
        return self.counts.used

    @property
    def has_unit_means(self) -> bool:
        return self.table.between is not None

    @property
    def modelled_sources(self) -> tuple[str, ...]:
        """The sources that have implicit equations."""
        return tuple(name for name in self.written.sources if name not in self.table.sources)

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """The observed variables that have a disturbance of their own, or measure a latent variable."""
        written = self.written
        within = [row for row in written.rows if row.level == 1]
        exact = {row.left for row in within if row.is_variance and row.is_zero}
        exact -= {row.left for row in within if row.kind == "path" and row.right in written.latent and not row.is_zero}
        return tuple(name for name in written.observed if name not in exact and name not in written.sources)

    @property
    def _same_start(self) -> FitOptions:
        return replace(self.options, initial=None if self.initial == "none" else self.initial)

    def named(self, theta: Floats) -> dict[str, float]:
        """A value of `theta`, by the names of its parameters."""
        return {parameter.name: value for parameter, value in zip(self.table.parameters, theta.tolist(), strict=True)}

    def determines(self, jacobian: Floats) -> Flags:
        """For each row of derivatives with respect to `theta`, whether this fit determines that quantity."""
        return is_determined(jacobian, self.flat_directions, self.parameter_scales)

    def critical_value(self, level: float) -> float:
        """How many standard errors an interval of this level reaches to each side."""
        multiple = normal_multiple(level)
        if np.isinf(self.degrees_of_freedom):
            return multiple
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, (1 + level) / 2))

    @property
    @abstractmethod
    def loglik(self) -> float:
        """Given the sources, so that models with different sources can be compared."""

    @property
    def joint_parameters(self) -> int:
        """The dimensions of `joint_loglik`."""
        return self.free_parameters + len(self.table.parameters) - len(self.written.parameters)

    @abstractmethod
    def smoothed(self) -> tuple[Floats, Floats]:
        """Means and standard errors given all the data, (grid rows, written.variables). Observed cells have error 0.

        Both are NaN where the model says nothing about an unobserved cell.
        """

    @abstractmethod
    def predictions(self) -> Floats:
        """(grid rows, written.variables): each modelled variable given earlier rows and this row's sources.

        NaN outside `rows`, for sources, and where a diffuse start leaves a prediction open.
        """

    @abstractmethod
    def prediction_errors(self) -> Iterator[PredictionErrors]:
        """Rows whose prediction a diffuse start leaves open are left out."""

    @abstractmethod
    def final_state(self, segments: Integers) -> FinalState:
        """`segments` are places among the series' segments."""

    @abstractmethod
    def score_tests(self, rows: Sequence[Row]) -> ScoreTests:
        """Of rows that the table lacks or fixes, with the expected information. Their values are ignored."""

    @abstractmethod
    def apply(self, series: Series) -> Fit:
        """These estimates and their covariance on other data, whose log-likelihood, rows and counts it has."""

    def level_moments(self, group: str | None = None, wave: int | None = None) -> LevelMoments:
        """Of `written.variables`: in one wave, or over all the rows that follow the written equations."""
        raise OptionError(_NO_UNIT_MEANS)

    def unit_estimates(self) -> UnitEstimates:
        raise OptionError(_NO_UNIT_MEANS)

    def innovations(self) -> Innovations:
        names = self.outcomes
        place = {name: i for i, name in enumerate(names)}
        separate, joint = np.full((2, len(names), len(self.rows)), np.nan)
        for batch in self.prediction_errors():
            places = np.array([place.get(name, -1) for name in batch.names])
            order, given = np.argsort(places, kind="stable"), int((places < 0).sum())  # sources come first
            root = np.linalg.cholesky(batch.covariance.reshape(-1, len(order), len(order))[:, order[:, None], order])
            errors = batch.errors.reshape(len(root), -1, len(order)).mT
            whitened = np.linalg.inv(root)[:, given:, np.argsort(order)] @ errors
            own = root[:, given:, given:] / np.linalg.norm(root[:, given:, given:], axis=2, keepdims=True)
            at: Any = np.ix_(places[order][given:], batch.rows)
            if (np.diff(batch.rows) == 1).all():  # a slice is several times faster
                at = places[order][given:], slice(batch.rows[0], batch.rows[-1] + 1)
            shape = len(order) - given, len(batch.rows)
            joint[at], separate[at] = (part.swapaxes(0, 1).reshape(shape) for part in (whitened, own @ whitened))
        separate[:, ~self.rows] = joint[:, ~self.rows] = np.nan
        return Innovations(names, separate.T, joint.T)

    def refit(
        self,
        specification: Specification | None = None,
        *,
        series: Series | None = None,
        options: FitOptions | None = None,
        rows: Flags | None = None,
        start: Floats | None = None,
    ) -> Fit:
        """Another fit, by default of this model, on these rows, with this kind of start and the cheapest errors.

        `specification` is a written one, and is not checked: what the data leave open is in `unidentified`. If it looks
        further back than the rows allow, it has fewer. `start` is a value of this fit's `theta`, matched by name.
        """
        from .fitting import maximum_likelihood

        if options is None:
            options = replace(self._same_start, se="observed", allow_unidentified=True)
        if series is None:
            series, rows = self.series, self.rows if rows is None else rows
        verdicts = self.verdicts if specification is None else Verdicts(specification, {}, {})
        return maximum_likelihood(verdicts, series, options, None if start is None else self.named(start), rows)

    def refit_many(self, draws: Floats) -> Floats:
        """`theta` for each of `draws`, (draws, grid rows, series.columns), or NaN where no maximum is found.

        A draw has the missing cells of the series, and obeys its identities.
        """
        thetas = np.full((len(draws), len(self.theta)), np.nan)
        for theta, values in zip(thetas, draws, strict=True):
            with suppress(DsemError):
                theta[:] = self.refit(
                    series=replace(self.series, values=values), rows=self.rows, start=self.theta
                ).theta
        return thetas


def is_determined(jacobian: Floats, flat_directions: Floats, scales: Floats) -> Flags:
    movement = np.abs(jacobian @ flat_directions).max(axis=-1, initial=0.0)
    return np.asarray(movement <= _MOVES * np.linalg.norm(jacobian * scales, axis=-1))
