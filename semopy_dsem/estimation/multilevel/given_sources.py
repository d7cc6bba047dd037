"""The part of a panel's joint likelihood that belongs to its sources, which a reported likelihood is conditional on.

Without lags that part is the sources' marginal density. Where they may respond to earlier outcomes it is the density of
each row's sources given the past, and what remains is Cox's partial likelihood (Wong 1986, Theory of Partial
Likelihood, Annals of Statistics). It is taken from the saturated model of the same columns. Models of the same columns
then differ by their likelihood ratio exactly, and models with other sources can still be compared. A text with `level:`
blocks follows lavaan, and has no such part.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from ...syntax import Specification, quote, read_model
from ...system import Flags, Floats
from ..linear_algebra import LOG_TWO_PI, masked_inverse
from .between_level import BetweenLevel, groups_of
from .fiml import PatternLikelihood
from .matrices import Cells
from .panel import Panel
from .pieces import cut
from .problem import PanelProblem
from .smoothing import PanelSmoother


def sources_with_equations(problem: PanelProblem) -> list[str]:
    written = problem.data.written
    return [] if written.has_level_blocks else [name for name in written.sources if name not in problem.table.sources]


def source_parameters(problem: PanelProblem) -> Flags:
    """Among the optimiser's. How a source depends on the unit means says something of the outcomes too."""
    sources, names = set(sources_with_equations(problem)), set()
    for row in problem.table.rows:
        is_link = row.kind == "covariance" or (row.is_cross_level and row.is_implicit)
        if row.left in sources and (row.right in sources or not is_link):
            names.add(row.value)
    return np.array([parameter.name in names for parameter in problem.panel.table.parameters], np.bool_)


def saturated_model(problem: PanelProblem, outcomes: tuple[str, ...]) -> Specification:
    """Every outcome on every source and lag, with free covariances."""
    written, names = problem.data.written, list(map(quote, outcomes))
    varying = [name for name in sources_with_equations(problem) if name not in problem.design.traits]
    causes = {(row.right, row.lag) for row in written.paths if row.right in written.sources}
    causes.update((name, lag) for name in (*outcomes, *varying) for lag in range(name in outcomes, written.max_lag + 1))
    terms = " + ".join(f"L{lag}({quote(name)})" for name, lag in sorted(causes))
    lines = [f"{', '.join(sorted(names))} ~ {terms}", *(f"{one} ~~ {other}" for one, other in combinations(names, 2))]
    return read_model("\n".join(lines), groups=written.groups)


def _marginal_density(problem: PanelProblem, internal: Floats, sources: list[str]) -> float:
    panel = problem.panel
    hidden = {name: np.ones(len(panel.values), np.bool_) for name in panel.variables if name not in sources}
    cells = Cells(Panel(panel.table, panel.study, hidden), problem.start, problem.diffuse)
    point = PatternLikelihood(cells, cut(cells.panel, always=True)).at(internal)
    return np.nan if point is None else point.value


def source_loglik(problem: PanelProblem, internal: Floats, smoother: PanelSmoother) -> float:
    """In the user's units."""
    panel, sources = problem.panel, sources_with_equations(problem)
    is_source = np.array([name in sources for name in panel.variables])
    is_counted = ~np.isnan(panel.values) & ~problem.given_cells & is_source
    if problem.start == "none":
        return _marginal_density(problem, internal, sources) - panel.log_scale(is_counted)
    at, seen = np.flatnonzero(is_source), is_counted[:, is_source]
    mean, covariance = smoother.predicted
    precision, log_determinants = masked_inverse(covariance[:, at[:, None], at], seen)
    errors = np.where(seen, panel.values[:, at] - mean[:, at], 0.0)
    deviance = log_determinants.sum() + np.einsum("ri,rij,rj->", errors, precision, errors) + seen.sum() * LOG_TWO_PI
    level_2 = BetweenLevel(groups_of(problem.cells), problem.cells(internal), np.zeros(0, np.intp))
    return float(level_2.logliks.sum() - deviance / 2 - panel.log_scale(is_counted))
