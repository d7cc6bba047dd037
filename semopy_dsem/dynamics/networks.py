"""The temporal, contemporaneous and between-person networks of a multilevel vector autoregression.

The temporal network has the reduced form's lagged coefficients. The other two are Gaussian graphical models: partial
correlations `-K[i, j] / sqrt(K[i, i] K[j, j])`, where K is the inverse covariance of the one-step errors, or of the
unit means. Standard errors are by the delta method.

Reference: Epskamp, Waldorp, Mottus and Borsboom (2018), The Gaussian graphical model in cross-sectional and time-series
data.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation import Fit, p_values
from ..options import require_choice, require_flag, require_whole_number
from ..system import Floats, Integers, System, places
from .covariances import covariance_root
from .delta_method import Quantity
from .intervals import Intervals, bands
from .labels import Names, Tables, chosen, name_index
from .moments import BetweenModel, between_variables, source_moments, traits
from .regimes import Where, in_words, one_regime, regimes
from .standardising import finite_mean, standard_deviations
from .submodel import whole_model

if TYPE_CHECKING:
    import networkx as nx

_ROUNDING = 1e-12
_SINGULAR = 1e-8
_STEP = 1e-4  # of a standard error


@dataclass(frozen=True, eq=False, repr=False)
class Networks(Tables):
    """Weighted adjacency matrices, each of which is None if the fit has no such network.

    Attributes
    ----------
    temporal : DataFrame or None
        From the variable of each row, `lag` steps ago, to that of each column.
    contemporaneous, between : DataFrame or None
        Partial correlations of the one-step errors, and of the units' means, with zeros on the diagonal.
    frames, std_err, p_values : dict of DataFrame
        The estimates, their standard errors and their p-values, by those three names.
    warnings : tuple of str
        Those that the call gave.
    """

    frames: dict[str, pd.DataFrame]
    std_err: dict[str, pd.DataFrame]
    p_values: dict[str, pd.DataFrame]
    lag: int
    description: str

    @property
    def temporal(self) -> pd.DataFrame | None:
        return self.frames.get("temporal")

    @property
    def contemporaneous(self) -> pd.DataFrame | None:
        return self.frames.get("contemporaneous")

    @property
    def between(self) -> pd.DataFrame | None:
        return self.frames.get("between")

    def __getitem__(self, name: str) -> pd.DataFrame:
        require_choice("network", name, self.frames)
        return self.frames[name]

    @property
    def graphs(self) -> dict[str, nx.Graph[str]]:
        """New networkx graphs by name, the temporal one directed. Edges have `weight`, `std_err` and `p_value`."""
        import networkx as nx

        graphs: dict[str, nx.Graph[str]] = {}
        for name, frame in self.frames.items():
            graph: nx.Graph[str] = nx.DiGraph() if name == "temporal" else nx.Graph()
            graph.add_nodes_from(frame.index)
            weights, errors, tests = (part[name].to_numpy() for part in (self.frames, self.std_err, self.p_values))
            for i, j in np.argwhere(np.nan_to_num(weights)):
                edge = {"weight": float(weights[i, j]), "std_err": float(errors[i, j]), "p_value": float(tests[i, j])}
                graph.add_edge(frame.index[i], frame.columns[j], **edge)
            graphs[name] = graph
        return graphs

    def _contents(self) -> tuple[str, dict[str, pd.DataFrame]]:
        return self.description, {name.capitalize(): frame.round(3) for name, frame in self.frames.items()}


def networks(fit: Fit, variables: Names, lag: int, std_est: bool, where: Where) -> Networks:
    require_whole_number("lag", lag, 1)
    require_flag("std_est", std_est)
    view = one_regime(fit, where, ("path", "covariance"))
    alone = f"These are the networks of group {view.seen_in.group!r} alone. Choose the group with group=."
    warnings = (alone,) if len(regimes(fit, where, ())) > 1 else ()
    if lag > max(view.specification.max_lag, 1):
        raise OptionError(f"lag={lag} is past the model's longest, which is {view.specification.max_lag}.")
    nodes = _nodes(view)
    names = list(chosen("variables", variables, nodes))
    found = {}
    if view.specification.max_lag:
        found["temporal"] = names, _temporal(view, names, lag, std_est)
    found["contemporaneous"] = names, _contemporaneous(view, nodes, names)
    centred = fit.with_source_means.regime(1, view.seen_in.group)
    with_means = [name for name in nodes if name in between_variables(centred)]
    if shown := [name for name in names if name in with_means]:
        found["between"] = shown, _between(centred, with_means, shown)

    frames: tuple[dict[str, pd.DataFrame], ...] = {}, {}, {}
    for kind, (labels, (estimate, errors)) in found.items():
        axes = ("cause", "effect") if kind == "temporal" else (None, None)
        with np.errstate(all="ignore"):
            tests = p_values((estimate / errors).ravel(), fit.degrees_of_freedom).reshape(estimate.shape)
        for part, values in zip(frames, (estimate, errors, tests), strict=True):
            part[kind] = pd.DataFrame(values, name_index(labels, axes[0]), name_index(labels, axes[1]))
    description = "Partial correlations."
    if "temporal" in found:
        coefficients = "Standardised coefficients" if std_est else "Coefficients"
        description = f"{coefficients} at lag {lag}, and partial correlations."
    description += in_words(fit, where._replace(group=view.seen_in.group, wave=view.seen_in.wave))
    return Networks(frames[0], frames[1], frames[2], lag, description, warnings=warnings)


def _nodes(fit: Fit) -> list[str]:
    """Without what only measures a factor, repeats other variables, never changes, or marks a time or a category."""
    specification, layout = fit.specification, fit.layout
    causes = {row.right for row in layout.nonzero_paths} | {
        row.left for row in layout.nonzero_paths if not row.is_loading
    }
    indicators = {row.left for row in layout.nonzero_paths if row.is_loading} - causes
    calendar = {term.name for term in specification.terms if term.function in ("trend", "season", "C")}
    left_out = {*indicators, *layout.undisturbed, *traits(fit), *calendar}
    return [name for name in specification.variables if name not in left_out]


def _temporal(fit: Fit, names: list[str], lag: int, std_est: bool) -> Floats:
    submodel, at = whole_model(fit), places(fit.specification, names)

    def compute(systems: System) -> Floats:
        slopes = systems.paths[systems.lags.index(lag)] if lag in systems.lags else 0 * systems.paths[0]
        return np.asarray((submodel.impact(systems) @ slopes)[:, at[:, None], at].mT)

    found = bands(Quantity(submodel, compute, (len(at), len(at)), 2), Intervals("delta")).values[:2]
    return found * _standardising_factors(fit, names, lag, found[0]) if std_est else found


def _standardising_factors(fit: Fit, names: list[str], lag: int, estimate: Floats) -> Floats:
    level, group, wave = fit.seen_in
    earlier = fit if wave is None else fit.regime(level, group, max(wave - lag, 1))
    causes, effects = (
        np.array(np.broadcast_arrays(*(deviations[name] for name in names))).reshape(len(names), -1)
        for deviations in map(standard_deviations, (earlier, fit))
    )
    with np.errstate(all="ignore"):
        return finite_mean(causes[:, None] / effects)


def _contemporaneous(fit: Fit, nodes: list[str], names: list[str]) -> Floats:
    """Given every source, whether it is a node or not."""
    specification, submodel = fit.specification, whole_model(fit, ("covariance",))
    varying = np.array(specification.sources, dtype=object)[source_moments(fit)[1].diagonal() > 0]
    given = list(dict.fromkeys([*nodes, *varying]))
    at, shown = places(specification, given), np.array(list(map(given.index, names)))

    def compute(systems: System) -> Floats:
        impact = submodel.impact(systems)[:, at]
        return _partial_correlations(impact @ systems.omega @ impact.mT, shown)

    return bands(Quantity(submodel, compute, (len(names), len(names)), 4), Intervals("delta")).values[:2]


def _between(fit: Fit, nodes: list[str], names: list[str]) -> Floats:
    model, shown = BetweenModel(fit), np.array(list(map(nodes.index, names)))
    at = np.array(list(map(between_variables(fit).index, nodes)))
    used = np.unique(model.layout.row_values.jacobian_entries(fit.theta)[1])

    def correlations(change: Any) -> Floats:
        theta = fit.theta.copy()
        theta[used] += change
        return np.asarray(_partial_correlations(model.moments(theta)[1][None, at[:, None], at], shown)[0])

    if any(name.endswith("[between]") or " [between] " in name for name in fit.unidentified):
        return np.full((2, len(names), len(names)), np.nan)
    estimate, squares = correlations(0.0), np.zeros((len(names), len(names)))
    for direction in _STEP * covariance_root(fit.covariance[np.ix_(used, used)]).T:
        squares += ((correlations(direction) - correlations(-direction)) / (2 * _STEP)) ** 2
    return np.array([estimate, np.sqrt(squares)])


def _partial_correlations(covariances: Floats, shown: Integers) -> Floats:
    """Of a stack of matrices. NaN for a variable that does not vary, and for all if the others are collinear."""
    with np.errstate(all="ignore"):
        variances, identity = covariances.diagonal(axis1=1, axis2=2), np.eye(covariances.shape[1])
        varies = variances.real > 0
        scale = np.sqrt(np.where(varies, variances, 1.0))
        is_defined = varies[:, :, None] & varies[:, None, :]
        correlations = np.where(is_defined, covariances / scale[:, :, None] / scale[:, None, :], identity)
        is_regular = (np.linalg.eigvalsh(correlations.real)[:, 0] > _SINGULAR)[:, None, None]
        precision = np.linalg.inv(np.where(is_regular, correlations, identity))
        roots = np.sqrt(precision.diagonal(axis1=1, axis2=2))
        partial = -precision / roots[:, :, None] / roots[:, None, :]
    partial = np.where(is_defined & is_regular, np.where(np.abs(partial) < _ROUNDING, 0.0, partial), np.nan)
    return np.where(identity, 0.0, partial)[:, shown[:, None], shown]
