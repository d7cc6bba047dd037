"""Simulated series for the tests of statistics and of the semopy bridge."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

PHI = np.array([[0.5, 0.2, 0.0], [0.0, 0.4, 0.25], [0.1, 0.0, 0.3]])
ROOT = np.array([[1.0, 0.0, 0.0], [0.5, 1.0, 0.0], [0.2, 0.3, 0.8]])
VAR1 = "a, b, c ~ L1(a + b + c)\na ~~ b + c\nb ~~ c"
VAR2 = VAR1.replace("L1", "L1:2")
TRUE = "a ~ L1(a) + L1(b)\nb ~ L1(b) + L1(c)\nc ~ L1(a) + L1(c)\na ~~ b + c\nb ~~ c"


def paths(rng, units, length):
    values = rng.normal(size=(length + 30, units, 3)) @ ROOT.T
    for t in range(1, len(values)):
        values[t] += values[t - 1] @ PHI.T
    return values[30:].transpose(1, 0, 2)


def series(length=300, seed=0):
    """a, b and c follow TRUE. x and z are unrelated to them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(paths(rng, 1, length)[0] + [1, 2, 3], columns=list("abc"))
    frame["x"] = rng.normal(size=length)
    frame["z"] = rng.normal(size=length) + 0.5 * frame["x"]
    return frame


def panel(units=80, length=6, seed=0):
    rng = np.random.default_rng(seed)
    values = paths(rng, units, length) + rng.normal(size=(units, 1, 3)) @ ROOT.T
    frame = pd.DataFrame(values.reshape(-1, 3), columns=list("abc"))
    keys = {"id": np.repeat(np.arange(units), length), "t": np.tile(np.arange(length), units)}
    return frame.assign(**keys, x=rng.normal(size=len(frame)))


def factor_series(length=300, seed=0):
    """Four indicators of one autoregressive factor."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=length + 30)
    for t in range(1, len(factor)):
        factor[t] += 0.6 * factor[t - 1]
    values = np.outer(factor[30:], [1, 0.8, 0.7, 0.9]) + 0.7 * rng.normal(size=(length, 4))
    return pd.DataFrame(values, columns=list("abcd"))


def with_holes(frame, columns, share=0.1, seed=0):
    frame, columns = frame.copy(), list(columns)
    frame[columns] = frame[columns].mask(np.random.default_rng(seed).random((len(frame), len(columns))) < share)
    return frame


def diary(units=50, length=30, seed=0, slope_sd=0.0, volatility_sd=0.0):
    """y follows its own lag, and x with a slope whose mean is zero. Slopes and variances may differ between units."""
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(2, units, length + 20))
    slopes, scales, means = rng.normal(size=(3, units, 1))
    y = lfilter([1], [1, -0.4], slope_sd * slopes * x + np.exp(volatility_sd * scales) * noise) + means
    keys = {"id": np.repeat(np.arange(units), length), "t": np.tile(np.arange(length), units)}
    return pd.DataFrame(keys | {"y": y[:, 20:].ravel(), "x": (x[:, 20:] + rng.normal(size=(units, 1))).ravel()})
