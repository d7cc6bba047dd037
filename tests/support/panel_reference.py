"""The likelihood of an explicit table, from one dense covariance matrix for each unit."""

import numpy as np
from scipy.stats import multivariate_normal

from semopy_dsem.system import VectorFunction

_BURN_IN = 60


def _unit_model(table, theta, frame, group, presample):
    """Every node of one unit, as `nodes = paths @ nodes + constants + disturbances`."""
    value = dict(zip(table.rows, VectorFunction([row.value for row in table.rows], table)(theta), strict=True))
    effects = [name for name in (table.between.variables if table.between else ()) if name not in table.between.sources]
    days = [day.set_index("t") for _, day in frame.groupby("day")]
    times = [(d, t) for d, day in enumerate(days) for t in range(-presample, day.index.max() + 1)]
    node = {key: i for i, key in enumerate([*effects, *((name, *time) for time in times for name in table.modelled)])}
    paths, omega, constants = np.zeros((len(node),) * 2), np.zeros((len(node),) * 2), np.zeros(len(node))

    def enter(row, key, known):
        i = node[key(row.left, 0)]
        cause = row.right if row.is_cross_level else key(row.right, row.lag)
        if row.kind == "covariance":
            omega[i, node[cause]] = omega[node[cause], i] = value[row]
        elif row.kind == "intercept":
            constants[i] += value[row]
        elif cause in node:
            paths[i, node[cause]] += value[row]
        elif row.right not in table.modelled:
            constants[i] += value[row] * known(row.right, row.lag)

    for row in table.regime(2, group).rows:
        enter(row, lambda name, lag: name, lambda name, lag: frame[name].max())
    for d, t in times:
        for row in table.regime(1, group, max(t, 0) + 1).rows:
            enter(
                row,
                lambda name, lag, d=d, t=t: (name, d, t - lag),
                lambda name, lag, d=d, t=t: days[d][name][max(t - lag, 0)],
            )
    return node, effects, days, paths, omega, constants


def dense_loglik(table, theta, frame, *, stationary=False):
    """`frame` has the columns id, day and t, with every t from 0, and g if there are groups."""
    total = 0.0
    for _, unit in frame.groupby("id"):
        group = str(unit.g.iloc[0]) if table.groups else None
        node, effects, days, paths, omega, constants = _unit_model(table, theta, unit, group, _BURN_IN * stationary)
        picks, values = [], []
        for name in set(effects).difference(table.variables, table.between.latent if effects else ()):
            picks.append([node[name]])
            values.append(unit[name].max())
        for d, day in enumerate(days):
            for name in set(table.modelled).difference(table.latent):
                picks += [[node[name, d, t], *([node[name]] if name in effects else [])] for t in day.index]
                values += day[name].tolist()
        observation = np.array([np.bincount(pick, minlength=len(node)) for pick in picks])[~np.isnan(values)]
        reach = np.linalg.solve((np.eye(len(node)) - paths).T, observation.T).T
        total += multivariate_normal(reach @ constants, reach @ omega @ reach.T).logpdf(
            np.array(values)[~np.isnan(values)]
        )
    return total
