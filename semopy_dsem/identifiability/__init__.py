"""A specification to verdicts, reasons and repairs."""

from .checking import OPEN, check
from .effects import judge_effect
from .quantities import Judge
from .rank import Direction, analyse_rank
from .repairs import Repair, find_repairs
from .verdicts import (
    BEST_TO_WORST,
    DEFAULT_TIMEOUT,
    Ambiguity,
    Confounding,
    Status,
    TwinExample,
    Verdict,
    Verdicts,
    worst,
)

__all__ = [
    "BEST_TO_WORST",
    "DEFAULT_TIMEOUT",
    "OPEN",
    "Ambiguity",
    "Confounding",
    "Direction",
    "Judge",
    "Repair",
    "Status",
    "TwinExample",
    "Verdict",
    "Verdicts",
    "analyse_rank",
    "check",
    "find_repairs",
    "judge_effect",
    "worst",
]
