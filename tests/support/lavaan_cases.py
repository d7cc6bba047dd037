"""What lavaan found, as kept in tests/references/lavaan beside the scripts that ran it."""

import json
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "references" / "lavaan"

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
