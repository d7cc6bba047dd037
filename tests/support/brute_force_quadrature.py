"""The marginal likelihood of a fitted table with random rows, by unrolling each unit and summing over a plain grid.

It reads only the table, the estimates and a frame from `varying_panels.long_frame`, and shares no code with the fit.
"""

from itertools import product

import numpy as np


def _value(row, values):
    return values[row.value] if isinstance(row.value, str) else float(row.value)


def _level_2(table, values, person):
    """The names, mean and covariance of the level 2 variables that have equations."""
    names = [name for name in table.between.variables if name not in table.between.sources]
    paths, omega, intercepts = *np.zeros((2, len(names), len(names))), np.zeros(len(names))
    for row in table.regime(2).rows:
        left, value = names.index(row.left), _value(row, values)
        if row.kind == "covariance":
            omega[left, names.index(row.right)] = omega[names.index(row.right), left] = value
        elif row.right in names:
            paths[left, names.index(row.right)] = value
        else:
            intercepts[left] += value * (1.0 if row.kind == "intercept" else person[row.right])
    total = np.linalg.inv(np.eye(len(names)) - paths)
    return names, total @ intercepts, total @ omega @ total.T


def _unrolled(table, values, unit, names, drawn):
    """For each grid point, the paths, covariances and intercepts of the level 2 variables and then of all rows."""
    variables, points = table.modelled, len(next(iter(drawn.values())))
    size = len(names) + len(unit) * len(variables)
    paths, omega, intercepts = *np.zeros((2, points, size, size)), np.zeros((points, size))

    def node(name, t):
        return len(names) + t * len(variables) + variables.index(name)

    for t, time in enumerate(unit["time"]):
        rows = table.regime(1, wave=time + 1).rows
        varying = [row for row in rows if row.random and row.is_variance]
        ratios = {row.left: np.sqrt(np.exp(drawn[row.random]) / _value(row, values)) for row in varying}
        for row in (row for row in rows if row.left in variables):
            left, value = node(row.left, t), _value(row, values)
            if row.kind == "covariance":
                value = value * ratios.get(row.left, 1.0) * ratios.get(row.right, 1.0)
                omega[:, left, node(row.right, t)] = omega[:, node(row.right, t), left] = value
                continue
            value = drawn[row.random] if row.random else value
            if row.kind == "intercept":
                intercepts[:, left] += value
            elif row.is_cross_level and row.right in names:
                paths[:, left, names.index(row.right)] = value
            elif row.right in variables:
                paths[:, left, node(row.right, t - row.lag)] = value
            else:
                intercepts[:, left] += value * unit[row.right].iloc[t - row.lag]
    loadings, data = [], []
    for t, name in product(range(len(unit)), (name for name in variables if name not in table.latent)):
        loadings.append(np.eye(size)[[node(name, t), *([names.index(name)] if name in names else [])]].sum(axis=0))
        data.append(unit[name].iloc[t])
    for name in (name for name in names if name in unit and name not in variables):
        loadings.append(np.eye(size)[names.index(name)])
        data.append(unit[name].iloc[0])
    is_seen = ~np.isnan(data)
    return paths, omega, intercepts, np.array(loadings)[is_seen], np.array(data)[is_seen]


def unit_integrals(table, values, frame, points=41):
    """For each unit, the log-likelihood, and the posterior means and standard deviations of the random effects."""
    effects = sorted({row.random for row in table.rows if row.random})
    line = np.linspace(-6, 6, points)
    grid = np.array(list(product(line, repeat=len(effects))))
    grid = grid[(grid**2).sum(axis=1) <= 36]
    log_weights = -(grid**2).sum(axis=1) / 2 + len(effects) * np.log((line[1] - line[0]) / np.sqrt(2 * np.pi))
    logliks, means, errors = [], [], []
    for _, unit in frame.groupby("id"):
        names, mean, covariance = _level_2(table, values, unit.iloc[0])
        at = [names.index(name) for name in effects]
        variances, axes = np.linalg.eigh(covariance[np.ix_(at, at)])
        reach = covariance[:, at] @ axes / np.sqrt(np.where(variances > 1e-10, variances, np.inf))
        given = mean + grid @ reach.T
        drawn = dict(zip(effects, given[:, at].T, strict=True))
        paths, omega, intercepts, loadings, data = _unrolled(table, values, unit, names, drawn)
        omega[:, : len(names), : len(names)], intercepts[:, : len(names)] = covariance - reach @ reach.T, given
        total = loadings @ np.linalg.inv(np.eye(paths.shape[1]) - paths)
        root = np.linalg.cholesky(total @ omega @ total.mT)
        whitened = np.linalg.solve(root, data[:, None] - total @ intercepts[:, :, None])
        logs = log_weights - (whitened**2).sum(axis=(1, 2)) / 2 - np.log(root.diagonal(axis1=1, axis2=2)).sum(axis=1)
        weights = np.exp(logs - logs.max())
        logliks.append(logs.max() + np.log(weights.sum()) - len(data) * np.log(2 * np.pi) / 2)
        means.append(weights @ given[:, at] / weights.sum())
        errors.append(np.sqrt(weights @ (given[:, at] - means[-1]) ** 2 / weights.sum()))
    return np.array(logliks), np.array(means), np.array(errors)
