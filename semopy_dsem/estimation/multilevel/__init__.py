"""Fits with random intercepts, two levels, groups or waves."""

from .fitting import fit_panel, panel_at
from .likelihood import RegressionMetric
from .matrices import Cells
from .panel import Panel
from .pieces import cut
from .problem import PanelData, PanelProblem
from .random_rows import scaled_covariances
from .starting_values import PanelStarts
from .study import Study

__all__ = [
    "Cells",
    "Panel",
    "PanelData",
    "PanelProblem",
    "PanelStarts",
    "RegressionMetric",
    "Study",
    "cut",
    "fit_panel",
    "panel_at",
    "scaled_covariances",
]
