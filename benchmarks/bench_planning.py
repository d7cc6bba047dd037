"""The check of a designed study, and its power."""

import math
from functools import partial
from itertools import combinations

from harness import Contest, Job, rscript

import semopy_dsem as dsem

EVERYTHING = ["intercepts", "variances", "paths"]
CROSS_LAGGED = "x, y ~ L1(x + y); x ~~ y"
VALUES = {"x ~ L1(x)": 0.4, "y ~ L1(y)": 0.3, "x ~ L1(y)": 0.1, "y ~ L1(x)": 0.12, "x ~~ y": 0.3}
RI_CLPM = {"values": VALUES, "between": 1.0, "initial": "free", "by_wave": ["intercepts", "variances"]}
DRAWS = 2000


def autoregression(size, indicators=0):
    names = [f"v{i}" for i in range(size)]
    lines = [f"{', '.join(names)} ~ L1({' + '.join(names)})", *(f"{a} ~~ {b}" for a, b in combinations(names, 2))]
    lines += [f"{name} =~ {' + '.join(f'{name}y{j}' for j in range(indicators))}" for name in names if indicators]
    return "\n".join(lines)


def checking(text, design, seed):
    return Contest(lambda: dsem.identify(text, seed=seed, **design), compare=lambda report, _: report.status)


def against_one_lavaan_fit(dropout, seed):
    frame = dsem.simulate(CROSS_LAGGED, 5, units=1200, seed=seed, dropout=dropout, **RI_CLPM).reset_index()
    frame = frame.rename(columns={"unit": "id"}).assign(wave=frame.time + 1, arm=0).drop(columns="time")
    ours = partial(dsem.power, CROSS_LAGGED, 5, 1200, dropout=dropout, **RI_CLPM)
    return Contest(ours, partial(rscript, "lavaan_panel.R", frame, "dropout" if dropout else "equal paths", "ml"))


def planning(function, *arguments, **design):
    return lambda seed: Contest(partial(function, *arguments, seed=seed, **design))


def jobs():
    free = {"waves": 5, "by_wave": EVERYTHING, "initial": "free"}
    feature = "Check of a design"
    yield Job(feature, "RI-CLPM, 5 variables, 5 waves", partial(checking, autoregression(5), free), most_seconds=1)
    yield Job(feature, "5 factors of 3 items, 5 waves", partial(checking, autoregression(5, 3), free), most_seconds=1)
    yield Job(feature, "20 variables, 1,000 waves", partial(checking, autoregression(20), {"waves": 1000}))
    yield Job("Power", "RI-CLPM, 1,200 units, 5 waves", partial(against_one_lavaan_fit, 0.0), "one lavaan fit", 1)
    yield Job("Power", "the same with dropout", partial(against_one_lavaan_fit, 0.1), "one lavaan fit", 1)
    diary = {"days": 14, "values": VALUES, "between": 1.0, "missing_rate": 0.25}
    yield Job("Power", "diary, 14 days of 6 prompts", planning(dsem.power, CROSS_LAGGED, 6, 100, **diary))
    solving = planning(dsem.sample_size, CROSS_LAGGED, "y ~ L1(x)", steps=5, **RI_CLPM)
    yield Job("Sample size", "RI-CLPM, 5 waves", solving)


def studies():
    """Planned power beside simulated power, for the paths and `:=` rows where it is neither near 5% nor near 100%."""
    with_source = {"y ~ L1(y)": 0.2, "y ~ x": 0.1}
    plans = {
        "Series, 300 rows": ("y ~ L1(y) + x", 300, 1, {"values": {"y ~ L1(y)": 0.12, "y ~ x": 0.15}}),
        "Mediation, 300 rows": ("m ~ a*x; y ~ b*m; ab := a*b", 300, 1, {"values": {"a": 0.15, "b": 0.2}}),
        "Panel, 200 units, 4 waves": ("y ~ L1(y) + x", 4, 200, {"values": with_source, "between": 1.0}),
        "RI-CLPM, 200 units, 5 waves": (CROSS_LAGGED, 5, 200, RI_CLPM),
    }
    lines = ["| Study | Row | Planned | Simulated (its standard error) |", "|---|---|---|---|"]
    for title, (text, steps, units, design) in plans.items():
        planned = dsem.power(text, steps, units, **design).power
        simulated = dsem.power(text, steps, units, method="simulation", draws=DRAWS, n_jobs=-1, **design).power
        for row, power in planned[planned.between(0.1, 0.97)].items():
            if " ~~ " not in row:
                error = math.sqrt(power * (1 - power) / DRAWS)
                lines.append(f"| {title} | `{row}` | {power:.1%} | {simulated[row]:.1%} ({error:.1%}) |")
    return "\n".join(lines)
