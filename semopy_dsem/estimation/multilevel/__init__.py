"""Fits with random intercepts, two levels, groups or waves."""

from .between_level import BetweenLevel, Group, GroupDerivatives, Normal, groups_of, times
from .fitting import fit_panel, panel_at
from .kalman_filter import Gradients, Observation, StateSpace, Update, entries
from .likelihood import RegressionMetric
from .matrices import Cells
from .panel import Panel
from .pieces import cut
from .problem import PanelData, PanelProblem
from .random_rows import scaled_covariances
from .search import has_lost_a_unit_mean, search
from .starting_values import PanelStarts
from .study import Study

__all__ = [
    "BetweenLevel",
    "Cells",
    "Gradients",
    "Group",
    "GroupDerivatives",
    "Normal",
    "Observation",
    "Panel",
    "PanelData",
    "PanelProblem",
    "PanelStarts",
    "RegressionMetric",
    "StateSpace",
    "Study",
    "Update",
    "cut",
    "entries",
    "fit_panel",
    "groups_of",
    "has_lost_a_unit_mean",
    "panel_at",
    "scaled_covariances",
    "search",
    "times",
]
