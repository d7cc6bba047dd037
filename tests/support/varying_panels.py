"""Panels whose slopes and variances differ between units, simulated without the package."""

import numpy as np
import pandas as pd

BURN_IN = 30

URGE = """
level: 1
  urge ~ rv("phi")*L1(urge) + rv("beta")*stress
  urge ~~ rv("logv")*urge
level: 2
  urge + phi + beta + logv ~ strain + support
  urge ~~ 0*phi + 0*beta + 0*logv
  phi ~~ 0*beta + 0*logv
  beta ~~ 0*logv
"""


def long_frame(columns, traits=None):
    """From arrays of (units, times) or (units, days, times), and traits with one value for each unit."""
    shape = next(iter(columns.values())).shape
    keys = ["id", "time"] if len(shape) == 2 else ["id", "day", "time"]
    frame = pd.DataFrame(dict(zip(keys, np.indices(shape).reshape(len(shape), -1), strict=True)))
    frame = frame.assign(**{name: values.ravel() for name, values in columns.items()})
    return frame.assign(**{name: values[frame["id"]] for name, values in (traits or {}).items()})


def with_missed_rows(random, columns, share):
    is_missed = random.random(next(iter(columns.values())).shape) < share
    return {name: np.where(is_missed, np.nan, values) for name, values in columns.items()}


def _autoregression(slopes, shocks):
    """Units whose slope is past 0.95 have no long past, which would be explosive."""
    values = np.zeros_like(shocks)
    for t in range(1, shocks.shape[1]):
        values[:, t] = (slopes if t > BURN_IN else slopes.clip(-0.95, 0.95)) * values[:, t - 1] + shocks[:, t]
    return values[:, BURN_IN:]


def autoregressions(seed, units, waves, *, slope_sd=0.2, log_variance_sd=0.5, missed=0.0):
    """`y` with slopes around 0.4, log variances around 0, and unit means around 3 with variance 1."""
    random = np.random.default_rng(seed)
    slopes, log_variances = random.normal(0.4, slope_sd, units), random.normal(0, log_variance_sd, units)
    shocks = np.exp(log_variances / 2)[:, None] * random.standard_normal((units, BURN_IN + waves))
    y = random.normal(3, 1, (units, 1)) + _autoregression(slopes, shocks)
    return long_frame(with_missed_rows(random, {"y": y}, missed), {"true_slope": slopes})


def urges(seed, units=100, prompts=50, missed=0.0):
    """For URGE: a mean, an autoregression, a slope and a log variance, each on two traits."""
    random = np.random.default_rng(seed)
    traits = random.standard_normal((2, units))
    weights = np.array([[0.4, -0.3], [0.08, -0.04], [0.15, 0.0], [0.25, -0.15]])
    noise = np.array([0.8, 0.12, 0.25, 0.4])[:, None] * random.standard_normal((4, units))
    mean, phi, beta, log_variance = np.array([2.0, 0.3, 0.5, -0.2])[:, None] + weights @ traits + noise
    stress, shocks = random.standard_normal((2, units, BURN_IN + prompts))
    urge = mean[:, None] + _autoregression(phi, beta[:, None] * stress + np.exp(log_variance / 2)[:, None] * shocks)
    columns = with_missed_rows(random, {"urge": urge, "stress": stress[:, BURN_IN:]}, missed)
    return long_frame(columns, {"strain": traits[0], "support": traits[1]})


def diary(seed, units=125, days=40, prompts=6, variables=6, missed=0.28, slope_sd=0.08):
    """A vector autoregression of y1, y2, ... in which every slope differs between people."""
    random = np.random.default_rng(seed)
    slopes = 0.27 * np.eye(variables) + random.normal(0.03, slope_sd, (units, variables, variables))
    root = np.linalg.cholesky(0.7 * np.eye(variables) + 0.3)
    values = random.standard_normal((5 + prompts, units, days, variables)) @ root.T
    for t in range(1, len(values)):
        values[t] += values[t - 1] @ slopes.mT
    values = values[5:] + 3 + random.standard_normal((units, 1, variables)) @ root.T
    columns = {f"y{j + 1}": values[..., j].transpose(1, 2, 0) for j in range(variables)}
    return long_frame(with_missed_rows(random, columns, missed))


def coupled_pairs(seed, units, waves, missed=0.25):
    """y1 and y2 with persistent and widely varying slopes. Each unit's dynamics are stable."""
    random = np.random.default_rng(seed)
    slopes = 0.4 * np.eye(2) + random.standard_normal((units, 2, 2)) * np.where(np.eye(2), 0.2, 0.1)
    slopes /= np.maximum(np.abs(np.linalg.eigvals(slopes)).max(axis=1) / 0.95, 1)[:, None, None]
    spread, values = np.exp(random.normal(0, 0.25, (units, 2))), np.zeros((10 + waves, units, 2))
    for t in range(1, len(values)):
        values[t] = (slopes @ values[t - 1][..., None])[..., 0] + spread * random.standard_normal((units, 2))
    values = values[10:] + random.normal(3, 1, (units, 2))
    return long_frame(with_missed_rows(random, {"y1": values[..., 0].T, "y2": values[..., 1].T}, missed))


def responding_source(seed, units, waves):
    """`y ~ 0.4*L1(y) + slope*x` with slopes around 0.3. `x` follows `y`, and has no unit mean of its own."""
    random = np.random.default_rng(seed)
    means, slopes = random.standard_normal(units), random.normal(0.3, 0.2, units)
    x, y = np.zeros((2, units, 5 + waves))
    for t in range(1, 5 + waves):
        x[:, t] = 0.4 * x[:, t - 1] + 0.3 * y[:, t - 1] + random.standard_normal(units)
        y[:, t] = 0.6 * means + 0.4 * y[:, t - 1] + slopes * x[:, t] + random.standard_normal(units)
    return long_frame({"x": x[:, 5:], "y": y[:, 5:]})


def multilevel_var(variables):
    names = [f"y{j + 1}" for j in range(variables)]
    covariances = (f"{name} ~~ {' + '.join(names[j + 1 :])}" for j, name in enumerate(names[:-1]))
    return "\n".join([f"{', '.join(names)} ~ rv()*L1({' + '.join(names)})", *covariances])


def mixed_bag(seed, units=40, waves=7, days=1, missed=0.12):
    """Columns for many small models. Cells are missing one by one.

    `x` and `y` form a loop with instruments `p` and `q`; `a`, `b` and `c` measure a persistent factor that `p` drives.
    `trait` predicts the slope, and the slope predicts `outcome`.
    """
    random = np.random.default_rng(seed)
    trait = random.standard_normal(units)
    slope = 0.35 + 0.1 * trait + random.normal(0, 0.2, units)
    own, spread = slope[:, None], np.exp(random.normal(0, 0.3, (units, 1)))
    p, q, e, f, g = random.standard_normal((5, 4 + waves, units, days))
    x, y, factor = np.zeros((3, 4 + waves, units, days))
    for t in range(1, 4 + waves):
        of_x, of_y = 0.3 * x[t - 1] + p[t] + e[t], own * y[t - 1] + q[t] + spread * (f[t] + 0.4 * e[t])
        y[t] = (of_y + own * of_x) / (1 + 0.3 * own)
        x[t] = of_x - 0.3 * y[t]
        factor[t] = own * factor[t - 1] + own * p[t] + spread * g[t]
    series = {"x": x, "y": y}
    for name, loading in {"a": 1.0, "b": 0.6 + own, "c": 1.2}.items():
        series[name] = loading * factor + random.normal(0, 0.6, factor.shape)
    for name, values in series.items():
        values = 2 * values + random.normal(5, 1.5, (units, 1))
        series[name] = np.where(random.random(values.shape) < missed, np.nan, values)
    columns = {name: values[4:].transpose(1, 2, 0) for name, values in (series | {"p": 1 + p, "q": q}).items()}
    outcome = np.where(random.random(units) < missed, np.nan, 3 * slope + random.normal(0, 0.5, units))
    return long_frame(columns, {"trait": trait, "outcome": outcome})


def small_study(units, waves, seed, days=1):
    """Four series whose slopes and variances differ a little between units, with 15% of the rows missed."""
    random, eye = np.random.default_rng(seed), np.eye(4)
    average = eye * random.uniform(0.2, 0.55, 4) + random.normal(size=(4, 4)) * 0.08 * (1 - eye)
    paths = average + 0.1 * random.normal(size=(units, 1, 4, 4)) * (eye * 0.5 + 0.5)
    values = random.normal(size=(waves + 20, units, days, 4)) @ np.linalg.cholesky(0.75 * eye + 0.25).T
    values *= np.exp(0.2 * random.normal(size=(units, 1, 4)))
    for t in range(1, len(values)):
        values[t] += (paths @ values[t - 1][..., None])[..., 0]
    means = random.normal(size=(units, 1, 4)) @ np.linalg.cholesky(0.6 * eye + 0.4).T * random.uniform(0.5, 1.2, 4)
    frame = pd.MultiIndex.from_product(map(range, (units, days, waves)), names=["id", "day", "t"]).to_frame(index=False)
    frame[list("ywxz")] = (values[20:] + means).transpose(1, 2, 0, 3).reshape(-1, 4)
    return frame.assign(arm=frame.id % 2).sample(frac=0.85, random_state=seed).sort_index()
