"""The check of a study as it is designed: with its waves, groups, levels and random effects."""

from .checking import check_design, minimum_waves
from .verdicts import DesignVerdicts

__all__ = ["DesignVerdicts", "check_design", "minimum_waves"]
