"""The check of a study as it is designed: with its waves, groups, levels and random effects.

`designs.twins` finds equivalent solutions, and is apart because it needs numpy.
"""

from .checking import check_design, minimum_waves
from .repairs import repairs_for
from .verdicts import DesignVerdicts

__all__ = ["DesignVerdicts", "check_design", "minimum_waves", "repairs_for"]
