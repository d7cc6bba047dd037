"""The immutable parameter table that every later stage reads."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from .expressions import Expression, names_in_all

Kind: TypeAlias = Literal["path", "covariance", "intercept"]


def lagged_name(variable: str, lag: int) -> str:
    return f"L{lag}({variable})" if lag else variable


def row_name(kind: Kind, left: str, right: str, lag: int) -> str:
    if kind == "covariance":
        return f"{left} ~~ {right}"
    return f"{left} ~ {lagged_name(right, lag) if lag else right}"


# The equations of a panel's sources, from the freest. With a second lag that the text lacks, their second wave is a
# regression on the first and the unit means. It is "centred" without those, which keeps a level 2 of the text well
# determined, and errs only if the start is out of equilibrium and the second lag matters too.
SourceForm: TypeAlias = Literal["unrestricted", "second order", "centred second order", "autoregression"]


class Row(NamedTuple):
    """One cell of C, Bk, Omega or nu, at one level, and in every group and wave unless it names one.

    A path runs from `right`, `lag` steps ago, to `left`. The sides of a covariance are sorted. An intercept has
    `right == "1"`. `value` is a Fraction if fixed, a parameter's name if free, and a Call if a constraint sets it.
    If the cell differs between units, `random` names its level 2 variable, and `value` is its average over units.
    """

    kind: Kind
    left: str
    right: str
    lag: int
    value: Expression
    label: str | None = None
    is_loading: bool = False
    is_written: bool = True
    level: int = 1
    group: str | None = None
    wave: int | None = None  # from 1, counted within each unit or day
    random: str | None = None
    is_cross_level: bool = False  # a level 1 path whose cause is a level 2 variable
    is_implicit: bool = False  # supplied for the design, and not asked for by the text or a keyword

    @property
    def op(self) -> str:
        return "~~" if self.kind == "covariance" else "~"

    @property
    def rval(self) -> str:
        if self.is_cross_level and self.is_implicit:
            return f"between({self.right})"
        return lagged_name(self.right, self.lag)

    @property
    def name(self) -> str:
        if self.level == 1 and self.group is None and self.wave is None and not self.is_cross_level:
            return row_name(self.kind, self.left, self.right, self.lag)  # the usual case, and asked for very often
        return f"{self.left} {self.op} {self.rval}{self.suffix}"

    @property
    def suffix(self) -> str:
        """What tells this row from the same cell at another level, or in another group or wave."""
        level = " [between]" if self.level == 2 else ""
        group = "" if self.group is None else f" [group {self.group}]"
        wave = "" if self.wave is None else f" [wave {self.wave}]"
        return level + group + wave

    @property
    def is_fixed(self) -> bool:
        return type(self.value) is Fraction  # isinstance is slow on abstract numbers

    @property
    def is_zero(self) -> bool:
        return type(self.value) is Fraction and not self.value

    @property
    def is_variance(self) -> bool:
        return self.kind == "covariance" and self.left == self.right

    def holds_at_start(self, replaced: set[str]) -> bool:
        """Whether a row of every wave holds in the first ones too, where these variables have rows of their own."""
        sides = {self.left, self.right} if self.kind == "covariance" else {self.left}
        return not self.lag and replaced.isdisjoint(sides)


def parameters_of(rows: Iterable[Row]) -> list[str]:
    """The free parameters that these rows depend on, in order of first appearance."""
    return names_in_all([row.value for row in rows])


class Parameter(NamedTuple):
    """A free parameter, named by its label or else by its row. A variance has `lower == 0` unless bounded."""

    name: str
    start: float | None = None
    lower: float = -math.inf
    upper: float = math.inf


class Derived(NamedTuple):
    """A `:=` row, with `expression` written out in free parameters."""

    name: str
    expression: Expression
    text: str


class Inequality(NamedTuple):
    """`expression >= 0`, in free parameters. A bound on one free parameter is kept in its Parameter instead."""

    expression: Expression
    text: str


class DataTerm(NamedTuple):
    """A column that is computed from the data, such as `diff(log(gdp))`.

    `arguments` are raw columns or other terms, and `text` is how a model writes it. `steps` is the distance of a
    difference or a lag, or the period of a season. With a `category`, it is that category's dummy.
    """

    name: str
    function: Literal["log", "diff", "lag", "trend", "season", "C", "product"]
    arguments: tuple[str, ...]
    text: str
    steps: int | None = None
    category: str | None = None


def raw_columns(terms: Iterable[DataTerm]) -> dict[str, tuple[str, ...]]:
    """The columns of the data that each term is computed from."""
    found: dict[str, tuple[str, ...]] = {}
    for term in terms:
        columns = (column for argument in term.arguments for column in found.get(argument, (argument,)))
        found[term.name] = tuple(dict.fromkeys(columns))
    return found


class Level(NamedTuple):
    """The variables of one level by their roles, which are those of a Specification."""

    variables: tuple[str, ...] = ()
    latent: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    white_noise: tuple[str, ...] = ()


@dataclass(frozen=True)
class Specification:
    """A model with defaults added, ties merged and equality constraints solved.

    `sources` are the observed variables that the fit conditions on. Their means and covariances are free and have
    no rows unless the text writes them. `white_noise` are observed variables without a cause that are modelled all
    the same; each has a covariance row with every source and with every other one of them.

    Those names are level 1's. `between` has level 2's, where a level 1 variable stands for its unit mean. With
    levels, groups or waves, the matrices of any one of them come from `regime`.
    """

    text: str
    variables: tuple[str, ...]
    latent: tuple[str, ...]
    sources: tuple[str, ...]
    white_noise: tuple[str, ...]
    rows: tuple[Row, ...]
    parameters: tuple[Parameter, ...]
    derived: tuple[Derived, ...] = ()
    inequalities: tuple[Inequality, ...] = ()
    has_known_variances: bool = False
    between: Level | None = None
    has_level_blocks: bool = False
    groups: tuple[str, ...] = ()
    has_waves: bool = False
    least_last_wave: int = 0  # up to which each wave counts as a regime, even without rows of its own
    source_form: SourceForm = "autoregression"
    start_waves: int = 0  # the first waves, in which `start_variables` have only rows of that wave
    start_variables: tuple[str, ...] = ()
    late_starters: tuple[str, ...] = ()  # sources with a lag more than the text, whose start takes one more wave
    terms: tuple[DataTerm, ...] = ()  # each after its arguments
    group_equal: tuple[str, ...] = ()
    categories: tuple[tuple[str, tuple[str, ...]], ...] = ()  # of each term that was expanded to dummies

    def __hash__(self) -> int:
        """Of the text alone, which is far quicker than that of every row."""
        return hash(self.text)

    @cached_property
    def is_single_regime(self) -> bool:
        """Whether one set of matrices describes every row of the data, with no between-unit level."""
        return self.between is None and not self.groups and not self.has_waves

    @cached_property
    def last_wave(self) -> int:
        """The last wave that has rows of its own, or 0."""
        return max([self.least_last_wave, *(row.wave or 0 for row in self.rows)]) if self.has_waves else 0

    def regime(self, level: int = 1, group: str | None = None, wave: int | None = None) -> Specification:
        """The rows that hold at one level, in one group and in one wave, over the same parameters.

        Without a wave, those that every wave after the start shares.
        """
        replaced = set(self.start_variables) if wave is not None and wave <= self.start_waves else set()
        starting = self.late_starters if wave == self.start_waves + 1 else ()
        cells: dict[tuple[str, str, str, int, bool], Row] = {}
        for row in self.rows:
            if row.level != level or row.group not in (None, group) or row.wave not in (None, wave):
                continue
            cell = (row.kind, row.left, row.right, row.lag, row.is_cross_level)
            if row.wave is not None:
                cells[cell] = row
            elif row.left not in starting and (not replaced or row.holds_at_start(replaced)):
                cells.setdefault(cell, row)
        roles = (self.between or Level())._asdict() if level == 2 else {}
        rows = tuple(cells.values())
        return replace(
            self, rows=rows, between=None, has_level_blocks=False, groups=(), has_waves=False, start_waves=0, **roles
        )

    @cached_property
    def position(self) -> dict[str, int]:
        return {variable: index for index, variable in enumerate(self.variables)}

    @cached_property
    def observed(self) -> tuple[str, ...]:
        return self._all_but(self.latent)

    @cached_property
    def all_observed(self) -> tuple[str, ...]:
        """The observed variables of both levels."""
        between = self.between or Level()
        return tuple(dict.fromkeys([*self.observed, *(x for x in between.variables if x not in between.latent)]))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The raw columns that the observed variables of both levels are, or are computed from."""
        return tuple(dict.fromkeys(column for name in self.all_observed for column in self.columns_of(name)))

    def columns_of(self, variable: str) -> tuple[str, ...]:
        return self._raw_columns.get(variable, (variable,))

    @cached_property
    def _raw_columns(self) -> dict[str, tuple[str, ...]]:
        return raw_columns(self.terms)

    @cached_property
    def modelled(self) -> tuple[str, ...]:
        """The observed and latent variables that have a disturbance."""
        return self._all_but(self.sources)

    @cached_property
    def paths(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.kind == "path")

    @cached_property
    def covariances(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.kind == "covariance")

    @cached_property
    def intercepts(self) -> tuple[Row, ...]:
        return tuple(row for row in self.rows if row.kind == "intercept")

    @cached_property
    def identities(self) -> tuple[str, ...]:
        """The observed variables that are exact functions of other observed ones, at level 1."""
        exact = {row.left for row in self.covariances if row.level == 1 and row.is_variance and row.is_zero}
        if exact:
            exact -= {row.left for row in self.paths if row.level == 1 and row.right in self.latent and not row.is_zero}
        return tuple(name for name in self.observed if name in exact and name not in self.sources)

    @cached_property
    def max_lag(self) -> int:
        return max((row.lag for row in self.paths), default=0)

    def _all_but(self, excluded: tuple[str, ...]) -> tuple[str, ...]:
        lookup = set(excluded)
        return tuple(variable for variable in self.variables if variable not in lookup)
