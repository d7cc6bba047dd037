"""The paper's verdicts beside the exact ones, row by row."""

from __future__ import annotations

from typing import Final, Literal, NamedTuple

from ..identifiability import Status, Verdict, Verdicts
from ..syntax import Row
from .theorem import Finding
from .verdicts import PaperVerdicts

NOT_ASSESSED: Final = "not_assessed"


class Comparison(NamedTuple):
    lval: str
    op: str
    rval: str
    label: str
    status: Status | Literal["not_assessed"]
    reason: str
    exact: Status
    differs: bool
    exact_reason: str

    @property
    def name(self) -> str:
        return f"{self.lval} {self.op} {self.rval}"


def compare(paper: PaperVerdicts, exact: Verdicts) -> tuple[Comparison, ...]:
    """One entry for each row that is not fixed, and for each `:=` row."""
    findings = {finding.row: finding for finding in paper.findings}
    rows = [
        _compared(
            (row.left, row.op, row.rval, row.label or ""), findings.get(row.name) or _silence(row), exact.rows[row.name]
        )
        for row in exact.specification.rows
        if row.name in exact.rows
    ]
    derived = [
        _compared((name, ":=", text, name), "the paper assesses no function of parameters", exact.derived[name])
        for name, _, text in exact.specification.derived
    ]
    return (*rows, *derived)


def _compared(cell: tuple[str, str, str, str], paper: Finding | str, exact: Verdict) -> Comparison:
    if isinstance(paper, str):
        return Comparison(*cell, NOT_ASSESSED, paper, exact.status, False, exact.reason)
    # An open verdict contradicts neither global nor local.
    allowed = ("global", "local") if exact.status == "at_least_local" else (exact.status,)
    return Comparison(*cell, paper.status, paper.reason, exact.status, paper.status not in allowed, exact.reason)


def _silence(row: Row) -> str:
    if row.is_variance:
        return "the paper takes variances as known"
    if row.kind == "intercept":
        return "the paper's model has no means"
    return "the paper's model has no default covariances among observed causes"
