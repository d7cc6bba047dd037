"""The law of a whole stretch of a model, as one dense multivariate normal."""

import numpy as np
from scipy.stats import multivariate_normal

from semopy_dsem.system import Layout

BURN = 90


def joint_law(specification, theta, values, initial):
    """Mean and covariance of all cells, by time and then variable, of a run whose observed columns are `values`.

    Sources are given. A stationary start is a zero start long before, which is only right if no source has a lag or
    feeds a lagged variable. A conditional start takes the first rows as given.
    """
    layout, position = Layout(specification), specification.position
    lags, paths, omega, intercepts = layout.system(layout.row_values(theta))
    size, burn = layout.size, BURN if initial == "stationary" else 0
    length = len(values) + burn
    table = np.zeros((length, size))
    table[burn:, [position[name] for name in specification.observed]] = values
    given = np.zeros((length, size), dtype=bool)
    given[:, [position[name] for name in specification.sources]] = True
    if initial == "conditional":
        given[: specification.max_lag] = True
    operator = np.eye(length * size) - sum(
        np.kron(np.eye(length, k=-lag), p) for lag, p in zip(lags, paths, strict=True)
    )
    constants = np.tile(intercepts, (length, 1))
    if initial in ("stationary", "zero"):
        level = np.linalg.solve(np.eye(size) - paths.sum(axis=0), intercepts)
        for lag, path in zip(lags, paths, strict=True):
            constants[:lag] += path @ level
    fixed = given.ravel()
    operator[fixed] = np.eye(length * size)[fixed]
    response = np.linalg.inv(operator)[burn * size :]
    noise = np.kron(np.eye(length), omega) * np.outer(~fixed, ~fixed)
    return response @ np.where(given, table, constants).ravel(), response @ noise @ response.T, fixed[burn * size :]


class Unit:
    """The runs of one unit, which share a random effect with covariance `between` on the variables `names`."""

    def __init__(self, specification, theta, runs, initial, names=(), between=None):
        from scipy.linalg import block_diag

        means, covariances, given = zip(*(joint_law(specification, theta, run, initial) for run in runs), strict=True)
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
        gain = np.linalg.solve(self.covariance[np.ix_(seen, seen)], self.covariance[seen]).T
        return self.mean + gain @ (self.cells - self.mean)[seen], self.covariance - gain @ self.covariance[seen]
