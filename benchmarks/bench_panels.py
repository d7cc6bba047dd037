"""Panels and diaries with common slopes: their speed beside lme4, and the coverage of their default intervals."""

import itertools
import warnings
from functools import partial

import numpy as np
from harness import Contest, Job, rscript
from joblib import Parallel, delayed
from panels import (
    BROKEN_ASSUMPTIONS,
    CENTRED,
    CENTRED_TRUTH,
    KEYS,
    SECOND_ORDER,
    TEXT,
    TRUTH,
    broken_panel,
    factor_items,
    second_order_panel,
)
from varying_panels import diary, multilevel_var

import semopy_dsem as dsem

DIARY = "125 people, 40 days, 6 prompts, 28% missed"
LME4 = "lme4, six regressions"
TWO_FACTORS = "f =~ v0 + v1 + v2 + v3; g =~ v4 + v5 + v6 + v7; f, g ~ L1(f + g); f ~~ g"


def fit(text, frame, **keys):
    return dsem.Model(text).fit(frame, **keys)


def beside_lme4(result, theirs):
    ours = np.mean([result.params[f"y{j} ~ L1(y{j})"] for j in range(1, 7)])
    return f"mean autoregression {ours:.3f}; lme4 {np.diagonal(theirs['slopes']).mean():.3f}; truth 0.30"


def diary_var(seed, people=125, days=40, *, has_peer=False):
    frame, text = diary(seed, people, days), multilevel_var(6).replace("rv()*", "")
    ours = partial(fit, text, frame, unit="id", day="day", time="time")
    return Contest(ours, partial(rscript, "lme4_var.R", frame), beside_lme4) if has_peer else Contest(ours)


def factor_diary(seed):
    ours = partial(fit, TWO_FACTORS, factor_items(125, 40, 6, np.random.default_rng(seed)), **KEYS, day="day")
    return Contest(ours, partial(rscript, "lme4_var.R", diary(seed)))


def factor_panel(seed):
    frame = factor_items(100, 1, 60, np.random.default_rng(seed), factors=1)
    return Contest(partial(fit, "f =~ v0 + v1 + v2 + v3; f ~ L1(f)", frame, **KEYS))


def panel(units, waves, seed):
    return Contest(
        partial(fit, TEXT, broken_panel("x responds to y", units, waves, np.random.default_rng(seed)), **KEYS)
    )


def jobs():
    yield Job("diary VAR of 6 variables", DIARY, partial(diary_var, has_peer=True), LME4, 5, most_megabytes=1000)
    yield Job("diary VAR of 6 variables", "ten times the people", partial(diary_var, people=1250))
    yield Job("diary VAR of 6 variables", "ten times the days", partial(diary_var, days=400))
    yield Job("diary of two factors and eight items", DIARY, factor_diary, LME4, 1)
    yield Job("panel of a dynamic factor", "100 units, 60 waves, 28% missed", factor_panel)
    for units, waves in ((500, 4), (6000, 10), (500, 60)):
        yield Job("ragged panel with feedback", f"{units:,} units, {waves} waves", partial(panel, units, waves))


def replicate(kind, units, waves, replications):
    """The share of default 95% intervals that cover each path, the bias of the first, and the fits that failed."""
    warnings.simplefilter("ignore")
    text, paths, draw = (
        (CENTRED, CENTRED_TRUTH, second_order_panel) if kind in SECOND_ORDER else (TEXT, TRUTH, broken_panel)
    )
    model, random, truth, found = dsem.Model(text), np.random.default_rng([units, waves]), list(paths.values()), []
    for _ in range(replications):
        try:
            result = model.fit(draw(kind, units, waves, random), **KEYS)
        except dsem.DsemError:
            continue
        intervals = result.conf_int().loc[list(paths)]
        found.append([*((intervals.lower < truth) & (truth < intervals.upper)), result.params.iloc[0] - truth[0]])
    *covered, bias = np.mean(found, axis=0)
    shares = (f"{share:.1%}" if 0.92 <= share <= 0.98 else f"**{share:.1%}**" for share in covered)
    return f"| {waves} | {units} | {kind} | {' | '.join(shares)} | {bias:+.3f} | {replications - len(found)} |"


def studies(replications=200, n_jobs=-1):
    cells = itertools.product((4, 10, 60), (15, 50, 500), (*BROKEN_ASSUMPTIONS, *SECOND_ORDER))
    rows = Parallel(n_jobs)(delayed(replicate)(kind, units, waves, replications) for waves, units, kind in cells)
    header = f"| Waves | Units | Truth | {' | '.join(TRUTH)} | Bias of the first | Failed |\n{'|---' * 8}|"
    title = (
        f"Coverage of `{TEXT}` over {replications} panels each. A second-order source ({', '.join(SECOND_ORDER)}) "
        "is also named at level 2, and its slope there takes the place of `arm`.\n"
    )
    return "\n".join([title, header, *rows])
