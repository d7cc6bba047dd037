"""What a fit leaves behind. Effects, forecasts, statistics and tables are all computed from it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..data import Series
from ..identifiability import Verdicts
from ..options import FitOptions
from ..syntax import Specification
from ..system import Floats, Layout, System

Flags: TypeAlias = NDArray[np.bool_]

# A quantity that moves by more than this share of its scale along a flat direction is not determined.
_MOVES = 1e-4


class Counts(NamedTuple):
    """Time points, and cells of the model's columns, by what the likelihood does with them."""

    time_points: int
    used: int
    conditioned_on: int
    unused: int
    missing_cells: int
    units: int
    segments: int


class UnitEffects(NamedTuple):
    """The random means of `variables`: `slopes @ covariates[unit] + root @ v`, with `v` standard normal.

    The covariates are standardised summaries of a unit's sources and, under a conditional start, of its first rows.
    `covariance` is that of the whole effect across units.
    """

    variables: tuple[str, ...]
    covariance: Floats
    root: Floats
    slopes: Floats
    covariates: Floats


@dataclass(frozen=True, eq=False)
class Fit:
    """A maximum of the likelihood, in the user's units. Every array is read-only.

    `theta` follows `specification.parameters` and holds real numbers even where they are not determined; `covariance`
    is then a generalised inverse, right for every function that `determines` accepts. Neither varies along a bound or
    an inequality that the estimate rests on.
    """

    verdicts: Verdicts
    layout: Layout
    series: Series
    options: FitOptions
    theta: Floats
    covariance: Floats
    flat_directions: Floats  # (parameters, directions) along which the likelihood does not change
    parameter_scales: Floats  # the size of a comparable step in each parameter, for judging `flat_directions`
    unidentified: tuple[str, ...]  # rows and `:=` names that the model or this data set leaves open
    loglik: float  # conditional on the sources and, under a conditional start, on the first rows
    free_parameters: int  # dimensions of `loglik`: with those of the unit effects, without the flat directions
    initial: str  # "conditional", "stationary", "zero", or "none" for a model without lags
    diffuse: tuple[str, ...]  # variables with a unit root, whose start is flat
    rows: Flags  # the grid rows that contribute to the likelihood
    counts: Counts
    unit_effects: UnitEffects | None  # None without random intercepts
    nuisance: Mapping[str, float]  # standardised parameters of the unit effects and of incomplete sources
    normalised: tuple[str, ...]  # intercepts set to 0 because a diffuse level absorbs them
    is_complete: bool  # every column of every contributing row is observed, and the rows are independent given lags
    warnings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for value in (*vars(self).values(), *(self.unit_effects or ())):
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def specification(self) -> Specification:
        return self.verdicts.specification

    @property
    def nobs(self) -> int:
        return self.counts.used

    @property
    def system(self) -> System:
        return self.layout.system(self.layout.row_values(self.theta))

    def determines(self, jacobian: Floats) -> Flags:
        """For each row of derivatives with respect to `theta`, whether this fit determines that quantity."""
        return is_determined(jacobian, self.flat_directions, self.parameter_scales)


def is_determined(jacobian: Floats, flat_directions: Floats, scales: Floats) -> Flags:
    movement = np.abs(jacobian @ flat_directions).max(axis=-1, initial=0.0)
    return np.asarray(movement <= _MOVES * np.linalg.norm(jacobian * scales, axis=-1))
