"""Simulated panels and diaries whose truth breaks the convenient assumptions, drawn without the package."""

import numpy as np
import pandas as pd

KEYS = {"unit": "id", "time": "t"}
TEXT = "y ~ L1(y) + x + arm"
TRUTH = {"y ~ L1(y)": 0.4, "y ~ x": 0.3, "y ~ arm": 0.3}
BROKEN_ASSUMPTIONS = (
    "slopes differ",
    "x responds to y",
    "x is a treatment",
    "intake is shifted",
    "arm acts from intake",
)
CENTRED = "level: 1\n y ~ L1(y) + x\nlevel: 2\n y ~ x"
CENTRED_TRUTH = {"y ~ L1(y)": 0.4, "y ~ x": 0.3, "y ~ x [between]": 0.5}
SECOND_ORDER = {"answers late": (0.3, 0.0, 0.35), "cycles": (0.9, -0.5, 0.0), "lingers": (0.2, 0.55, 0.0)}
_BURN_IN = 30


def long(**columns):
    """From arrays (units, waves)."""
    units, waves = next(iter(columns.values())).shape
    keys = {"id": np.repeat(np.arange(units), waves), "t": np.tile(np.arange(waves), units)}
    return pd.DataFrame(keys | {name: values.ravel() for name, values in columns.items()})


def broken_panel(kind, units, waves, random, *, ragged=True):
    """Data for TEXT. If ragged, a quarter of the units leave in the second half, and 5% of the cells are missing."""
    mean, arm = random.normal(size=units), np.arange(units) % 2
    slope = 0.3 + (0.25 * random.normal(size=units) if kind == "slopes differ" else 0.0)
    treated = _BURN_IN + random.integers(1, waves + 2, units) - mean.round()
    x, y = np.zeros((2, units, _BURN_IN + waves))
    for t in range(1, _BURN_IN + waves):
        x[:, t] = random.normal(size=units)
        if kind == "x responds to y":
            x[:, t] += 0.4 * x[:, t - 1] + 0.3 * y[:, t - 1] + 0.4 * mean
        elif kind == "x is a treatment":
            x[:, t] = 2.0 * (t >= treated)
        y[:, t] = 0.4 * y[:, t - 1] + slope * x[:, t] + random.normal(size=units)
        if kind != "arm acts from intake" or t > _BURN_IN:
            y[:, t] += 0.3 * arm
        if kind == "intake is shifted" and t == _BURN_IN:
            y[:, t] += 2 + 0.5 * mean
    frame = long(x=x[:, _BURN_IN:], y=y[:, _BURN_IN:] + mean[:, None], arm=arm[:, None] * np.ones(waves))
    if not ragged:
        return frame
    frame[["x", "y"]] = frame[["x", "y"]].mask(random.random((len(frame), 2)) < 0.05)
    stay = np.where(random.random(units) < 0.25, random.integers(waves // 2, waves, units), waves)
    return frame[frame.t < stay[frame.id]]


def second_order_panel(kind, units, waves, seed=0):
    """x depends on its last two values and on y two waves ago. The slope between the units' means is 0.5."""
    random, (first, second, answer) = np.random.default_rng(seed), SECOND_ORDER[kind]
    x, y = random.normal(size=(2, 40 + waves, units))
    for t in range(2, len(x)):
        x[t] += first * x[t - 1] + second * x[t - 2] + answer * y[t - 2]
        y[t] += 0.4 * y[t - 1] + 0.3 * x[t]
    mean, own = random.normal(size=(2, units))
    return long(x=(x[40:] + mean).T, y=(y[40:] + 0.5 * mean + own).T)


def factor_items(people, days, prompts, random, *, factors=2, missed=0.28):
    """Four items for each factor of a VAR, with unit means of their own. Missed prompts are absent rows."""
    scores = random.normal(size=(people, days, prompts, factors))
    for t in range(1, prompts):
        scores[:, :, t] += 0.4 * scores[:, :, t - 1] + 0.1 * scores[:, :, t - 1, ::-1]
    scores += random.normal(size=(people, 1, 1, factors))
    items = np.repeat(scores, 4, axis=3) * random.uniform(0.6, 1, 4 * factors)
    items += 0.7 * random.normal(size=items.shape) + 0.5 * random.normal(size=(people, 1, 1, 4 * factors))
    keys = pd.MultiIndex.from_product([range(people), range(days), range(prompts)], names=["id", "day", "t"])
    frame = pd.DataFrame(items.reshape(len(keys), -1), keys, [f"v{i}" for i in range(4 * factors)]).reset_index()
    return frame[random.random(len(frame)) >= missed]
