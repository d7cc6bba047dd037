"""Checks on the arguments of public functions."""

from collections.abc import Collection, Hashable, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Integral, Real
from typing import TypeAlias

from . import limits
from .errors import OptionError
from .phrases import suggestion

Key: TypeAlias = Hashable | Sequence[Hashable] | None  # a column or index level, or several

INTERCEPTS = ("random", "pooled")
MISSING = ("ml", "drop")
STARTS = ("conditional", "stationary", "zero", "free")
STANDARD_ERRORS = ("observed", "expected", "robust", "cluster", "hac")
BY_WAVE = ("intercepts", "variances", "paths")
GROUP_EQUAL = (
    "loadings",
    "intercepts",
    "means",
    "regressions",
    "residuals",
    "residual.covariances",
    "lv.variances",
    "lv.covariances",
)


def require_choice(argument: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        offered = ", ".join(map(repr, list(choices)[:20])) + (", ..." if len(choices) > 20 else "")
        hint = suggestion(value, filter(None, choices))
        raise OptionError(f"{argument}={value!r} is not offered. Choose from {offered}.{hint}")


def require_whole_number(argument: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise OptionError(f"{argument}={value!r} cannot be used. Give a whole number from {least} up.")


def require_flag(argument: str, value: object) -> None:
    if type(value).__name__ not in ("bool", "bool_"):  # numpy's too, without importing it
        raise OptionError(f"{argument}={value!r} is not offered. Pass True or False.")


def require_jobs(n_jobs: object) -> None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs):
        raise OptionError(f"n_jobs={n_jobs!r} cannot be used. Give a number of processes, or -1 for one on each core.")


def normal_multiple(level: float) -> float:
    """How many standard errors an interval of this level reaches to each side."""
    from statistics import NormalDist

    if not isinstance(level, Real) or not 0 < level < 1:
        raise OptionError(f"level={level!r} cannot be used. Give a number between 0 and 1, such as 0.95.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def as_choices(argument: str, given: object, choices: Collection[str]) -> tuple[str, ...]:
    """One of the choices, or any number of them, as a tuple without repeats."""
    if given is None:
        return ()
    values = list(given) if isinstance(given, list | tuple | Set) else [given]
    for value in values:
        require_choice(argument, value, choices)
    return tuple(choice for choice in choices if choice in values)


def as_names(argument: str, given: object) -> tuple[str, ...]:
    """The name of one column, or any number of them, as a tuple."""
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Collection) or not all(isinstance(name, str) for name in names):
        raise OptionError(f"{argument}= takes the name of a column, or a list of names, and not {given!r:.60}.")
    return tuple(names)


def as_key(argument: str, given: object) -> Hashable | None:
    """The name of a column, or a tuple of the names of several."""
    if given is None:
        return None
    names = tuple(given) if isinstance(given, list | tuple) else (given,)
    if not names or not all(isinstance(name, str | Integral) and not isinstance(name, bool) for name in names):
        raise OptionError(
            f"{argument}= takes the name of one column or index level, or a list of names, and this "
            f"{type(given).__name__} is neither."
        )
    return names if len(names) > 1 else names[0]


def group_labels(groups: object, written: tuple[str, ...]) -> tuple[str, ...]:
    """The labels that `groups=` stands for, given those of the groups that the text has."""
    if groups is None:
        return written
    if isinstance(groups, Integral) and not isinstance(groups, bool) and 0 < int(groups) <= limits.GROUPS:
        return written if len(written) == groups else tuple(str(number + 1) for number in range(int(groups)))
    labels = tuple(map(str, groups)) if isinstance(groups, Collection) and not isinstance(groups, str) else ()
    if not 0 < len(set(labels)) == len(labels) <= limits.GROUPS:
        raise OptionError(f"groups= takes the number of groups, up to {limits.GROUPS:,}, or their distinct labels.")
    return labels


@dataclass(frozen=True)
class FitOptions:
    """The keywords of `Model.fit`, checked. Lists have become tuples, and a list of one column its name."""

    time: Key = None
    unit: Key = None
    day: Key = None
    intercepts: str = "random"
    missing: str = "ml"
    initial: str | None = None
    se: str | None = None
    allow_unidentified: bool = False
    _: KW_ONLY
    feedback: bool = True
    by_wave: tuple[str, ...] = ()
    group: Key = None
    group_equal: tuple[str, ...] = ()
    interval: str | float | timedelta | None = None
    allow_extremes: bool = False
    progress: bool | None = None

    def __post_init__(self) -> None:
        require_choice("intercepts", self.intercepts, INTERCEPTS)
        require_choice("missing", self.missing, MISSING)
        require_choice("initial", self.initial, (None, *STARTS))
        require_choice("se", self.se, (None, *STANDARD_ERRORS))
        for flag in ("allow_unidentified", "feedback", "allow_extremes"):
            require_flag(flag, getattr(self, flag))
        if self.progress is not None:
            require_flag("progress", self.progress)
        for role in ("time", "unit", "day", "group"):
            object.__setattr__(self, role, as_key(role, getattr(self, role)))
        object.__setattr__(self, "by_wave", as_choices("by_wave", self.by_wave, BY_WAVE))
        object.__setattr__(self, "group_equal", as_choices("group_equal", self.group_equal, GROUP_EQUAL))
        if self.group_equal and self.group is None:
            raise OptionError("group_equal= holds parameters equal between groups. Name their column with group=.")
