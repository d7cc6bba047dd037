"""Stata and SPSS files, whose value labels tell categories from scales, and whose formats mark times."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

_SPSS_EPOCH = pd.Timestamp("1582-10-14").as_unit("s")
_SPSS_PERIODS = ("QYR", "MOYR", "WKYR")
_RATING = re.compile(
    r"\b(\d+|(dis)?agree|neutral|neither|undecided|never|rarely|seldom|sometimes|occasionally|often|frequently|usually"
    r"|always|not at all|none|little|slightly|somewhat|moderate(ly)?|quite|fairly|very|extremely|a lot|much|poor|bad"
    r"|fair|average|good|excellent|low|medium|middle|high|mild|severe|(un|dis)?(satisfied|likely|happy|important))\b",
    re.IGNORECASE,
)


def read_stata(file: Path) -> pd.DataFrame:
    frame = pd.read_stata(file, convert_categoricals=False)
    # Which labels belong to which column shows only once they are applied.
    try:
        labelled = pd.read_stata(file, convert_dates=False)
    except ValueError:  # two codes share a label, which pandas cannot apply
        return frame
    labels = {
        name: {code: label for code, label in zip(frame[name], column, strict=True) if isinstance(label, str)}
        for name, column in labelled.select_dtypes("category").items()
    }
    return _with_categories(frame, labels)


def read_spss(file: Path) -> pd.DataFrame:
    frame = pd.read_spss(file, convert_categoricals=False)
    described, frame.attrs = frame.attrs, {}
    for name, form in described["original_variable_types"].items():
        if str(form).startswith(_SPSS_PERIODS) and frame[name].dtype.kind == "f":
            frame[name] = _SPSS_EPOCH + pd.to_timedelta(frame[name].round(), unit="s").dt.as_unit("s")
    scales = {name for name, measure in described["variable_measure"].items() if measure == "ordinal"}
    labels = {name: labels for name, labels in described["variable_value_labels"].items() if name not in scales}
    return _with_categories(frame, labels)


def _with_categories(frame: pd.DataFrame, labels: Mapping[Any, Mapping[Any, str]]) -> pd.DataFrame:
    """Codes become categories if each has a label, unless the labels are those of a rating scale."""
    for name, words in labels.items():
        codes = frame[name].dropna().unique()
        if all(code in words for code in codes) and not all(_RATING.search(words[code]) for code in codes):
            frame[name] = frame[name].astype("category")
    return frame
