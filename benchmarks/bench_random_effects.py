"""Random slopes and variances: speed beside lme4 and JAGS, and the bias and coverage of the mean slope."""

import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from harness import Contest, Job, rscript
from joblib import Parallel, delayed
from panels import second_order_panel
from varying_panels import URGE, autoregressions, coupled_pairs, diary, multilevel_var, urges

import semopy_dsem as dsem

KEYS = {"unit": "id", "time": "time"}
MEAN_SLOPE = 0.4


def fit(text, frame, **keys):
    with warnings.catch_warnings(action="ignore", category=dsem.DsemWarning):
        return dsem.Model(text).fit(frame, **KEYS, **keys)


def beside_lme4(result, theirs):
    ours = np.mean([result.params[f"y{j} ~ L1(y{j})"] for j in range(1, 7)])
    return f"mean autoregression {ours:.3f}; lme4 {np.diagonal(theirs['slopes']).mean():.3f}; truth 0.30"


def all_slopes(seed, people=125, *, has_peer=False):
    frame = diary(seed, people)
    ours = partial(fit, multilevel_var(6), frame, day="day")
    return Contest(ours, partial(rscript, "lme4_var.R", frame), beside_lme4) if has_peer else Contest(ours)


def beside_jags(result, theirs):
    mean, deviation = pd.Series(theirs["mean"]).filter(like=" ~ "), pd.Series(theirs["sd"])
    gap = ((result.params[mean.index] - mean) / deviation[mean.index]).abs().max()
    assert gap < 0.5
    return f"coefficients within {gap:.2f} posterior standard deviations"


def four_effects(seed):
    frame = urges(seed)
    return Contest(partial(fit, URGE, frame), partial(rscript, "jags_urges.R", frame), beside_jags)


def short_panel(seed):
    return Contest(partial(fit, "y ~ rv()*L1(y); y ~~ rv()*y", autoregressions(seed, 100, 10, missed=0.3)))


def short_pairs(seed):
    return Contest(partial(fit, multilevel_var(2), coupled_pairs(seed, 100, 10)))


def short_with_source(seed):
    frame = second_order_panel("answers late", 150, 12, seed).rename(columns={"t": "time"})
    return Contest(partial(fit, "y ~ rv()*L1(y) + rv()*x", frame))


def jobs():
    feature, size = "diary VAR with 36 random slopes", "125 people, 40 days, 6 prompts, 28% missed"
    yield Job(feature, size, partial(all_slopes, has_peer=True), "lme4, six regressions", 2, most_megabytes=2000)
    yield Job(feature, "ten times the people", partial(all_slopes, people=1250))
    yield Job("random mean, lag, slope and variance", "100 people, 50 prompts", four_effects, "JAGS, 3,000 draws", 20)
    yield Job("random lag and variance", "100 people, 10 waves, 30% missed", short_panel)
    yield Job("VAR with four random slopes", "100 people, 10 waves, 25% missed", short_pairs)
    yield Job("two random slopes and a source that responds", "150 people, 12 waves", short_with_source)


def mean_slope(seed, waves, missed):
    """The estimate and its interval, or NaN if the fit fails."""
    try:
        result = fit("y ~ rv()*L1(y); y ~~ rv()*y", autoregressions(seed, 100, waves, missed=missed))
    except dsem.DsemError:
        return np.full(3, np.nan)
    return np.array([result.params["y ~ L1(y)"], *result.conf_int().loc["y ~ L1(y)"]])


def studies(replications=300, n_jobs=-1):
    lines = [
        f"The mean slope of {MEAN_SLOPE} in {replications} panels of 100 people, with random slopes and variances.\n",
        "| Waves | Missed | Bias | Its standard error | Coverage | Failed |\n" + "|---" * 6 + "|",
    ]
    for waves, missed in product((10, 40), (0.0, 0.3)):
        found = np.array(Parallel(n_jobs)(delayed(mean_slope)(seed, waves, missed) for seed in range(replications)))
        estimates, lower, upper = found[~np.isnan(found[:, 0])].T
        bias, error = estimates.mean() - MEAN_SLOPE, estimates.std(ddof=1) / np.sqrt(len(estimates))
        coverage = np.mean((lower < MEAN_SLOPE) & (upper > MEAN_SLOPE))
        failed = replications - len(estimates)
        lines.append(f"| {waves} | {missed:.0%} | {bias:.4f} | {error:.4f} | {coverage:.1%} | {failed} |")
    return "\n".join(lines)
