"""The law of a whole stretch of a model, as one dense multivariate normal."""

import numpy as np
from scipy.stats import multivariate_normal

from semopy_dsem.system import Layout, System

BURN = 90


def _responses(system, length):
    """`I - A(L)` over this many rows, with nothing before them."""
    steps = (np.kron(np.eye(length, k=-lag), paths) for lag, paths in zip(system.lags, system.paths, strict=True))
    return np.eye(length * len(system.omega)) - sum(steps)


def _conditional(mean, covariance, seen, values):
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (values - mean[seen]), covariance - gain @ covariance[seen]


def _before_the_start(system, sources, drivers, first_row, depth):
    """The `depth` rows before the first, after a long burn-in, given the sources in the first row.

    The sources follow the autoregression `drivers`: a transition, a covariance and a mean.
    """
    size, (transition, covariance, mean) = len(system.omega), drivers
    paths = np.zeros((system.lags[-1] + 2, size, size))
    paths[list(system.lags)] = system.paths
    paths[:, sources] = 0.0
    paths[1][np.ix_(sources, sources)] = transition
    omega, intercepts = system.omega.copy(), system.intercepts.copy()
    omega[np.ix_(sources, sources)] = covariance - transition @ covariance @ transition.T
    intercepts[sources] = mean - transition @ mean
    response = np.linalg.inv(_responses(System(tuple(range(len(paths))), paths, omega, intercepts), BURN))
    response = response[-(depth + 1) * size :]
    level = np.tile(np.linalg.solve(np.eye(size) - paths.sum(axis=0), intercepts), depth + 1)
    spread = response @ np.kron(np.eye(BURN), omega) @ response.T
    mean, spread = _conditional(level, spread, depth * size + np.array(sources, dtype=int), first_row[sources])
    return mean[:-size], spread[:-size, :-size]


def joint_law(specification, theta, values, initial, drivers=None):
    """Mean and covariance of all cells, by time and then variable, of a run whose observed columns are `values`.

    Also which cells are given: the sources, the first rows of those that have implicit equations, and under a
    conditional start the first rows of all. `drivers` says what the sources did before a stationary start.
    """
    layout, position = Layout(specification), specification.position
    system, size, depth = layout.system(layout.row_values(theta)), layout.size, specification.max_lag
    implicit = [row for row in specification.rows if row.is_implicit]
    incomplete = [position[name] for name in dict.fromkeys(row.left for row in implicit)]
    sources = sorted([position[name] for name in specification.sources] + incomplete)
    table = np.zeros((depth + len(values), size))
    table[depth:, [position[name] for name in specification.observed]] = values
    given = np.zeros(table.shape, dtype=bool)
    given[:depth] = given[:, [position[name] for name in specification.sources]] = True
    given[: depth + max((row.lag for row in implicit), default=0), incomplete] = True
    if initial == "conditional":
        given[: depth + max(row.lag for row in specification.rows if not row.is_implicit)] = True
    fixed = given.ravel()
    noise = np.kron(np.eye(len(table)), system.omega) * np.outer(~fixed, ~fixed)
    if initial in ("stationary", "zero"):
        drivers = drivers or (np.zeros((0, 0)), np.zeros((0, 0)), np.zeros(0))
        mean, spread = _before_the_start(system, sources, drivers, table[depth], depth)
        table[:depth] = mean.reshape(depth, size)
        noise[: depth * size, : depth * size] = spread if initial == "stationary" else 0.0
    operator = _responses(system, len(table))
    operator[fixed] = np.eye(table.size)[fixed]
    response = np.linalg.inv(operator)[depth * size :]
    constants = np.where(given, table, system.intercepts).ravel()
    return response @ constants, response @ noise @ response.T, fixed[depth * size :]


class Unit:
    """The runs of one unit, which share a random effect with covariance `between` on the variables `names`."""

    def __init__(self, specification, theta, runs, initial, names=(), between=None, drivers=None):
        from scipy.linalg import block_diag

        laws = (joint_law(specification, theta, run, initial, drivers) for run in runs)
        means, covariances, given = zip(*laws, strict=True)
        self.mean, self.covariance = np.concatenate(means), block_diag(*covariances)
        position, values = specification.position, np.vstack(runs)
        if names:
            pick = np.tile(np.eye(len(position))[:, [position[name] for name in names]], (len(values), 1))
            self.covariance = self.covariance + pick @ between @ pick.T
        cells = np.full((len(values), len(position)), np.nan)
        cells[:, [position[name] for name in specification.observed]] = values
        self.shape, self.cells = cells.shape, cells.ravel()
        self.seen = ~np.isnan(self.cells) & ~np.concatenate(given)

    def loglik(self):
        seen = self.seen
        return multivariate_normal(self.mean[seen], self.covariance[np.ix_(seen, seen)]).logpdf(self.cells[seen])

    def given(self, rows=None):
        """Mean and covariance of all cells given those observed in the first `rows` rows."""
        seen = self.seen & (np.arange(len(self.seen)) < (self.shape[0] if rows is None else rows) * self.shape[1])
        return _conditional(self.mean, self.covariance, seen, self.cells[seen])
