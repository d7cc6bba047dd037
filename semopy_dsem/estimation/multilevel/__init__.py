"""Fits with random intercepts, two levels, groups or waves."""

from .fitting import fit_panel, panel_at
from .problem import PanelData, PanelProblem

__all__ = ["PanelData", "PanelProblem", "fit_panel", "panel_at"]
