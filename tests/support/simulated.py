"""Data from a model text with numbers in it, made without the package's own simulator."""

import numpy as np
import pandas as pd

from semopy_dsem.syntax import read_model
from semopy_dsem.system import Layout


def simulate(text, rows, seed=0, *, units=None, between=0.0, persistence=0.0, burn=100):
    """Unwritten variances are 1 and other unwritten values 0. Sources are autoregressions with unit shocks.

    With `units`, the frame has columns `id` and `t`, and each observed modelled variable gets a unit mean whose
    standard deviation is `between`.
    """
    specification, random = read_model(text), np.random.default_rng(seed)
    layout, position = Layout(specification), specification.position
    values = [float(row.value) if row.is_fixed else float(row.is_variance) for row in specification.rows]
    lags, paths, omega, intercepts = layout.system(np.array(values))
    sources = [position[name] for name in specification.sources]
    omega[sources, sources] = 1.0
    variances, axes = np.linalg.eigh(omega)
    start, count = specification.max_lag + 1, units or 1
    shocks = random.standard_normal((start + burn + rows, count, layout.size)) @ (axes * variances.clip(0) ** 0.5).T
    response, series = np.linalg.inv(np.eye(layout.size) - paths[0]).T, np.zeros(shocks.shape)
    for t in range(start, len(series)):
        now = (
            shocks[t]
            + intercepts
            + sum(series[t - lag] @ path.T for lag, path in zip(lags[1:], paths[1:], strict=True))
        )
        now[:, sources] += persistence * series[t - 1][:, sources]
        series[t] = now @ response
    means = between * random.standard_normal((count, layout.size))
    means[:, sources] = 0.0
    table = (series[-rows:] + means).transpose(1, 0, 2).reshape(-1, layout.size)
    frame = pd.DataFrame(table, columns=specification.variables)[list(specification.observed)]
    return frame if units is None else frame.assign(id=np.repeat(np.arange(units), rows), t=np.tile(range(rows), units))


def with_holes(frame, share, seed=0, columns=None):
    columns = [name for name in frame if name not in ("id", "day", "t")] if columns is None else columns
    holes = np.random.default_rng(seed + 1000).random((len(frame), len(columns))) < share
    return frame.assign(**frame[columns].mask(holes))
