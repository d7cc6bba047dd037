"""The summary of a fit, for a terminal and for a notebook."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..estimation import Fit, estimate_columns, row_names
from .tables import html_table, html_text, text_table

_STARTS = {
    "conditional": "conditional on the first rows",
    "stationary": "stationary",
    "zero": "zero: no deviation from the mean before the first row",
}
_ERRORS = {
    "observed": "observed information",
    "expected": "expected information",
    "robust": "robust (sandwich)",
    "cluster": "clustered by unit",
}


class Summary(str):
    """A text that a notebook shows as tables."""

    _html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


class _Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: range


def summarise(fit: Fit) -> Summary:
    tables = [_Table("Maximum likelihood fit", (), list(_facts(fit)), range(0)), _estimates(fit)]
    if effects := fit.unit_effects:
        rows = [[name, *map(_number, row)] for name, row in zip(effects.variables, effects.covariance, strict=True)]
        tables.append(_Table("Between-unit covariance", ("", *effects.variables), rows, range(1, len(rows) + 1)))
    texts = [f"{table.title}\n{text_table(table.header, table.rows, table.numeric)}" for table in tables]
    parts = [f"<h4>{table.title}</h4>{html_table(table.header, table.rows, table.numeric)}" for table in tables]
    for warning in fit.warnings:
        texts.append(textwrap.fill(f"Warning: {warning}", 100, subsequent_indent="  "))
        parts.append(f"<p><strong>Warning:</strong> {html_text(warning)}</p>")
    summary = Summary("\n\n".join(texts))
    summary._html = f"<div>{''.join(parts)}</div>"
    return summary


def _facts(fit: Fit) -> Iterator[tuple[str, str]]:
    counts, series = fit.counts, fit.series
    yield "Log-likelihood", f"{fit.loglik:.3f}"
    yield "Free parameters", f"{fit.free_parameters:,}"
    others = ((counts.conditioned_on, "conditioned on"), (counts.unused, "not used"))
    usage = f"{counts.used:,} used of {counts.time_points:,}" + "".join(f", {n:,} {what}" for n, what in others if n)
    yield "Time points" if fit.specification.max_lag else "Rows", usage
    if counts.missing_cells or series.absent_rows:
        absent = f"; {series.absent_rows:,} time points have no row" if series.absent_rows else ""
        handling = "integrated out" if fit.options.missing == "ml" else "in the rows used"
        yield "Missing cells", f"{counts.missing_cells:,} {handling}{absent}"
    if fit.options.missing == "drop":
        yield "Missing data", "only complete lag windows are used"
    if series.units is not None:
        intercepts = "random" if fit.unit_effects else "pooled"
        yield "Units", f"{counts.units:,} used of {len(series.units):,}, with {intercepts} intercepts"
    if series.segment_days is not None:
        yield "Days", f"{counts.segments:,} used of {len(series.segment_days):,}"
    if fit.initial in _STARTS:
        if series.step:
            yield "One lag", series.step
        yield "Start", _start(fit)
    yield "Standard errors", _ERRORS["cluster" if fit.options.se == "robust" and fit.unit_effects else fit.options.se]


def _start(fit: Fit) -> str:
    lagged = {row.right for row in fit.specification.paths if row.lag} - set(fit.diffuse)
    starts = [_STARTS[fit.initial]] if lagged else []
    if fit.initial == "conditional" and not lagged.isdisjoint(fit.specification.latent):
        starts.append("stationary for latent variables")
    return "; ".join(starts + [f"diffuse for {', '.join(fit.diffuse)}"] * bool(fit.diffuse))


def _estimates(fit: Fit) -> _Table:
    specification, columns = fit.specification, estimate_columns(fit)
    remarks = {row.name: "fixed" for row in specification.rows if row.is_fixed}
    remarks |= dict.fromkeys(fit.unidentified, "not identified")
    remarks |= dict.fromkeys(fit.normalised, "absorbed by the diffuse level, and taken as 0")
    labels = {row.name: row.label for row in specification.rows if row.label}
    rows = []
    for name, (left, op, right, estimate, error, z, p) in zip(
        row_names(fit), zip(*columns.values(), strict=True), strict=True
    ):
        tests = ["", ""] if math.isnan(z) else [f"{z:.2f}", "<0.001" if p < 0.001 else f"{p:.3f}"]
        remark = ", ".join(filter(None, (labels.get(name), remarks.get(name))))
        rows.append([f"{left} {op} {right}", _number(estimate), _number(error), *tests, remark])
    return _Table("Estimates", ("", "Estimate", "Std. Err", "z-value", "p-value", ""), rows, range(1, 5))


def _number(value: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.4f}" if not value or 0.01 <= abs(value) < 1e6 else f"{value:.3e}"
