"""What lavaan found, as kept in tests/references/lavaan beside the scripts that ran it."""

import json
from functools import cache
from pathlib import Path

import pandas as pd
from semopy.examples import holzinger39

import semopy_dsem as dsem

FOLDER = Path(__file__).parents[1] / "references" / "lavaan"

_KEYS = {"static": {}, "levels": {"unit": "id"}, "waves": {"unit": "id", "time": "wave"}}
_OUR_NAMES = {
    "logl": "loglik",
    "npar": "parameters",
    "chisq": "chi2",
    "baseline.chisq": "baseline_chi2",
    "baseline.df": "baseline_df",
    "rmsea.ci.lower": "rmsea_lower",
    "rmsea.ci.upper": "rmsea_upper",
}


@cache
def lavaan_cases(topic):
    return json.loads((FOLDER / f"{topic}.json").read_text(encoding="utf-8"))["cases"]


def measures(case):
    """lavaan's fit measures, under the names of `FitStatistics`."""
    return {_OUR_NAMES.get(name, name): value for name, value in case["measures"].items()}


def row_name(left, op, right):
    if op == "=~":
        return f"{right} ~ {left}"
    if op == "~~":
        return f"{min(left, right)} ~~ {max(left, right)}"
    return f"{left} ~ {right or 1}"


def frame_of(topic, name):
    """The data of a case, with the gaps that its script makes."""
    if topic == "static":
        frame = holzinger39.get_data().reset_index(drop=True)
        return frame.assign(x1=_without(frame.x1, 0, 7), x5=_without(frame.x5, 1, 5)) if name == "gaps" else frame
    frame = pd.read_csv(FOLDER / f"{topic}.csv")
    if name == "gaps":
        outcome = frame.outcome.mask(frame.id % 10 == 0)
        return frame.assign(y=_without(frame.y, 0, 6), m=_without(frame.m, 1, 7), outcome=outcome)
    if "dropout" in name:
        return frame.assign(y=frame.y.mask((frame.id % 9 == 0) & (frame.wave == 2)))[frame.stays == 1]
    return frame


def _without(column, first, step):
    return column.mask(column.index % step == first)


@cache
def fitted(topic, name):
    case = lavaan_cases(topic)[name]
    options = {"se": "observed"} | _KEYS[topic] | (case["options"] or {})
    return dsem.Model(case["model"]).fit(frame_of(topic, name), **options)


def estimates(topic, name):
    """lavaan's free estimates and their errors, and its R-squared, under our names."""
    rows, shares = {}, {}
    for left, op, right, level, group, estimate, error in lavaan_cases(topic)[name]["rows"]:
        suffix = f" [group {group}]" if group else ""
        if topic == "waves":
            left, right, level, wave = _long_names(left, right)
            suffix += f" [wave {wave}]" if wave else ""
        suffix = (" [between]" if level == 2 else "") + suffix
        if op == "r2":
            shares[left + suffix] = estimate
        elif op == ":=":
            rows[left] = estimate, error
        elif error:
            rows[row_name(left, op, right) + suffix] = estimate, error
    return pd.DataFrame(rows, ["estimate", "std_err"]).T, pd.Series(shares)


def _long_names(left, right):
    """From the names of wide_text.R to variables, a level and a wave."""
    if left.startswith("m"):
        return left[1:], right[1:], 2, None
    is_lagged = right and right[-1] != left[-1]
    cause = right.removeprefix("w")[:-1]
    return left.removeprefix("w")[:-1], f"L1({cause})" if is_lagged else cause, 1, int(left[-1])
