"""Checks on the arguments of public functions."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from numbers import Integral, Real

from .errors import OptionError
from .phrases import suggestion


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


@dataclass(frozen=True)
class FitOptions:
    time: Hashable | None = None
    unit: Hashable | None = None
    day: Hashable | None = None
    intercepts: str = "random"
    missing: str = "ml"
    initial: str | None = None
    se: str = "observed"
    allow_unidentified: bool = False

    def __post_init__(self) -> None:
        require_choice("intercepts", self.intercepts, ("random", "pooled"))
        require_choice("missing", self.missing, ("ml", "drop"))
        require_choice("initial", self.initial, (None, "conditional", "stationary", "zero"))
        require_choice("se", self.se, ("observed", "expected", "robust", "cluster"))
        require_flag("allow_unidentified", self.allow_unidentified)
