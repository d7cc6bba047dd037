"""One small fitted model of each kind that the dynamics must serve."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
from simulated import simulate, with_holes

import semopy_dsem as dsem

LOOP = "a ~ 0.4*b + 0.5*L1(a) + 0.6*x\nb ~ 0.3*a + 0.3*L1(b) + 0.2*L2(b)\nb ~ 2*1"
FACTOR = "f =~ 1*a + 0.8*b + 1.3*c\nf ~ 0.7*L1(f)\na ~ 3*1"
PAIR = "a ~ 0.5*L1(a) + 0.2*L1(b)\nb ~ 0.4*a + 0.3*L1(b)"
FREE_LOOP = "a ~ b + L1(a) + x\nb ~ a + L1(b) + L2(b)"
FREE_FACTOR = "f =~ a + b + c\nf ~ L1(f)"
FREE_PAIR = "a ~ L1(a) + L1(b)\nb ~ a + L1(b)"
SUM = "\ns ~ 1*a + 1*b + 0*1\ns ~~ 0*s"


def fit(text, frame, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dsem.DsemWarning)
        return dsem.Model(text).fit(frame, **options)


def var_text(names, lags):
    terms = " + ".join(f"L{lag}({name})" for lag in range(1, lags + 1) for name in names)
    covariances = [f"{one} ~~ {other}" for i, one in enumerate(names) for other in names[:i]]
    return "\n".join([*(f"{name} ~ {terms}" for name in names), *covariances])


def growth():
    data = sm.datasets.macrodata.load_pandas().data[["realgdp", "realcons", "realinv"]]
    return (100 * np.log(data).diff()).set_axis(pd.period_range("1959Q1", periods=len(data), freq="Q")).dropna()


def summed(frame):
    return frame.assign(s=frame.a + frame.b)


def diary(units=6):
    frame = with_holes(simulate(PAIR, 30, units=units, between=1.0), 0.1)
    return frame.assign(day=frame.t // 6, t=frame.t % 6)


def nile():
    return pd.DataFrame({"flow": sm.datasets.nile.load_pandas().data.volume.to_numpy()}, range(1871, 1971))


def walk():
    frame = simulate("a ~ 1*L1(a) + 0.5*z\nz ~ 0.5*L1(z)\nb ~ 0.5*a + 0.3*L1(b)", 120)
    return frame.set_axis(pd.date_range("2001-01-01", periods=120, freq="MS"))


def covarying():
    frame = simulate("y ~ 0.5*w + 0.5*x + 0.4*L1(y) + 0.5*v\nw ~ 0.7*x + 0.8*v\nv ~~ 1*v", 200)
    return frame.assign(x=frame.x + 5)


PANEL, DIARY = {"unit": "id", "time": "t"}, {"unit": "id", "day": "day", "time": "t"}
OPEN = {"allow_unidentified": True}
KINDS = {
    "var": lambda: (var_text(list(growth()), 2), growth(), {}),
    "autoregression": lambda: ("a ~ L1(a)", simulate("a ~ 0.6*L1(a)", 100), {}),
    "loop": lambda: (FREE_LOOP, simulate(LOOP, 200), {}),
    "identity": lambda: (
        "a ~ L1(s) + x\nb ~ L1(b)" + SUM,
        summed(simulate("a ~ 0.3*L1(a) + 1*x\nb ~ 0.5*L1(b)", 90)),
        {},
    ),
    "constrained": lambda: ("a ~ p*L1(a) + q*L1(b)\nb ~ p*L1(b) + r*a\nr == p + q^2", simulate(PAIR, 200), {}),
    "factor": lambda: (FREE_FACTOR, simulate(FACTOR, 150), {}),
    "factor with gaps": lambda: (FREE_FACTOR, with_holes(simulate(FACTOR, 150), 0.15), {}),
    "zero start": lambda: (FREE_FACTOR, simulate(FACTOR, 150), {"initial": "zero"}),
    "gaps": lambda: (FREE_LOOP, with_holes(simulate(LOOP, 200), 0.1), {}),
    "dropped": lambda: (FREE_LOOP, with_holes(simulate(LOOP, 200), 0.05), {"missing": "drop"}),
    "lagged source": lambda: ("y ~ L1(y) + L1(x)", with_holes(simulate("y ~ 0.5*L1(y) + 1*L1(x)", 99), 0.1), {}),
    "covarying source": lambda: ("y ~ w + x + L1(y)\nw ~~ 1*w", covarying(), {}),
    "panel": lambda: (FREE_PAIR, simulate(PAIR, 10, units=30, between=1.0), PANEL),
    "robust panel": lambda: (FREE_PAIR, simulate(PAIR, 10, units=80, between=1.0), PANEL | {"se": "robust"}),
    "pooled": lambda: (FREE_PAIR, simulate(PAIR, 10, units=30), PANEL | {"intercepts": "pooled"}),
    "clustered": lambda: (FREE_PAIR, simulate(PAIR, 10, units=30), PANEL | {"intercepts": "pooled", "se": "cluster"}),
    "conditional panel": lambda: (
        FREE_PAIR,
        simulate(PAIR, 20, units=12, between=1.0),
        PANEL | {"initial": "conditional"},
    ),
    "panel with source": lambda: (FREE_LOOP, simulate(LOOP, 30, units=8, between=1.0, persistence=0.5), PANEL),
    "panel with identity": lambda: (FREE_PAIR + SUM, summed(simulate(PAIR, 20, units=10, between=1.0)), PANEL),
    "diary": lambda: (FREE_PAIR, diary(), DIARY),
    "stationary panel": lambda: (*case("panel")[:2], PANEL | {"initial": "stationary"}),
    "stationary diary": lambda: (FREE_PAIR, diary(), DIARY | {"initial": "stationary"}),
    "unit root": lambda: ("a ~ 1*L1(a) + z\nz ~ L1(z)\nb ~ a + L1(b)", walk(), {}),
    "local level": lambda: ("level =~ flow\nlevel ~ 1*L1(level)\nflow ~ 0*1", nile(), {}),
    "mediation": lambda: ("m ~ x\ny ~ m + x", simulate("m ~ 0.5*x\ny ~ 0.6*m + 0.2*x", 100), {}),
    "autocorrelated errors": lambda: (
        "y ~ x",
        simulate("y ~ 0.5*x + 1*u; u ~ 0.7*L1(u)", 400, persistence=0.7),
        {"se": "hac"},
    ),
    "static factor": lambda: ("f =~ a + b + c", with_holes(simulate("f =~ 1*a + 0.8*b + 1.3*c", 200), 0.05), {}),
    "unidentified": lambda: (
        FREE_PAIR + "\na ~ b\nb ~ L1(a)\nc ~ L1(c) + a",
        simulate(PAIR + "\nc ~ 0.5*L1(c) + 1*a", 150),
        OPEN,
    ),
    "open scale": lambda: ("f =~ NA*a + b + c\nf ~ L1(f)", simulate(FACTOR, 150), OPEN),
    "constant source": lambda: ("a ~ L1(a) + k", simulate("a ~ 0.6*L1(a)", 100).assign(k=2.0), OPEN),
}

TWO_LEVELS = """
level: 1
  y ~ {}L1(y) + {}x
level: 2
  x ~ {}trait
  y ~ {}x + {}trait
  outcome ~ {}y
"""
RANDOM = """
level: 1
  a ~ rv("inertia")*L1(a) + {}L1(b)
  b ~ rv("spill")*L1(a) + {}L1(b)
  a ~~ rv("volatility")*a + {}b
level: 2
  a ~~ {}b
  inertia ~ {}trait + {}1
  spill ~ {}1
"""
RANDOM_VALUES = {"inertia ~~ inertia [between]": 0.02, "spill ~~ spill [between]": 0.03}
CROSS_LAGGED = "a, b ~ L1(a + b); a ~~ b"
WAVES = {"by_wave": ["intercepts", "variances", "paths"], "initial": "free"}
WAVE_VALUES = {"a ~ L1(a)": 0.3, "a ~ L1(b)": 0.1, "b ~ L1(a)": 0.2, "b ~ L1(a) [wave 3]": 0.6, "b ~ L1(b)": 0.4}


def with_numbers(text, *numbers):
    return text.format(*(f"{number}*" for number in numbers))


def free(text):
    return text.replace("{}", "")


def random_effects(units=40, steps=30):
    truth = with_numbers(RANDOM, 0.1, 0.3, 0.3, 0.4, 0.1, 0.4, 0.2)
    values = RANDOM_VALUES | {"volatility ~~ volatility [between]": 0.3}
    return dsem.simulate(truth, steps, units=units, values=values, seed=0, latent=True)


def short_panel(units=300):
    arms = {"arm": np.repeat(np.arange(units) % 2, 4)}
    frame = dsem.simulate("y ~ 0.4*L1(y) + 0.3*x + 0.6*arm", 4, units=units, between=1.0, sources=arms, seed=0)
    return frame.assign(x=frame.x + 2 * np.random.default_rng(1).normal(size=units).repeat(4))


# Fits with more than one set of matrices.
STUDIES = {
    "two levels": lambda: (
        free(TWO_LEVELS),
        dsem.simulate(with_numbers(TWO_LEVELS, 0.4, 0.3, 0.5, 0.6, 0.2, 0.7), 12, units=150, seed=0, missing_rate=0.1),
        {},
    ),
    "random effects": lambda: (free(RANDOM), random_effects()[["a", "b", "trait"]], {}),
    "waves": lambda: (
        CROSS_LAGGED,
        dsem.simulate(CROSS_LAGGED, 4, units=500, between=1.0, values=WAVE_VALUES | {"a ~~ b": 0.3}, seed=0, **WAVES),
        WAVES,
    ),
    "short panel": lambda: ("y ~ L1(y) + x + arm", short_panel(), {}),
    "groups": lambda: (
        "y ~ L1(y) + x",
        dsem.simulate("y ~ c(0.2, 0.6)*L1(y) + 0.5*x", 25, units=60, between=1.0, groups=["f", "m"], seed=0),
        {"group": "group"},
    ),
    "periods": lambda: (
        "y ~ L1(y) + x",
        dsem.simulate("y ~ c(0.2, 0.6)*L1(y) + 0.5*x", 300, groups=["early", "late"], seed=0),
        {"group": "group"},
    ),
    "factor in groups": lambda: (
        "f =~ a + b + c",
        dsem.simulate("f =~ 1*a + c(0.8, 1.2)*b + 1.3*c", 400, groups=2, seed=0),
        {"group": "group"},
    ),
    "mediation in groups": lambda: (
        "m ~ x; y ~ m + x",
        dsem.simulate("m ~ 0.5*x; y ~ c(0.2, 0.6)*m + 0.2*x", 300, groups=2, seed=0),
        {"group": "group"},
    ),
    "factor in a panel": lambda: (FREE_FACTOR, dsem.simulate(FACTOR, 12, units=60, between=0.5, seed=0), {}),
}


@cache
def case(kind):
    """The text, the frame and the options."""
    return (KINDS | STUDIES)[kind]()


@cache
def fitted(kind):
    text, frame, options = case(kind)
    return fit(text, frame, **options)


def future_of(result, value=2.0):
    return dict.fromkeys(result.specification.sources, value) or None
