"""What a path diagram says, apart from where things stand. The picture and the DOT text both start from this."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

from .. import limits
from ..errors import LimitError
from ..identifiability import Status
from ..options import require_whole_number
from ..syntax import Row, Specification

Estimates: TypeAlias = Mapping[str, tuple[float, float]]
Stroke: TypeAlias = Literal["solid", "dashed", "dotted"]

_LINES_ON_AN_ARROW = 8
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"))


class Look(NamedTuple):
    """Width and symbol carry the meaning; colour only repeats it."""

    meaning: str
    colour: str
    width: float
    symbol: str = ""


PLAIN = Look("", "#222222", 0.9)
_FIXED = Look("fixed", "#777777", 0.7, "=")
_SIGNIFICANT = Look("p < .05", "#222222", 1.4)
_NOT_SIGNIFICANT = Look("p \u2265 .05", "#777777", 0.6)
_VERDICTS: dict[Status, Look] = {
    "global": Look("globally identified", "#222222", 0.9),
    "local": Look("locally identified", "#0072b2", 1.4, "\u25c6"),
    "at_least_local": Look("at least locally identified", "#0072b2", 1.4, "\u25c7"),
    "unidentifiable": Look("unidentifiable", "#c84b00", 2.0, "\u2715"),
}
# An arrow that stands for several lags takes the last of their looks in this order.
_LOOKS = (_FIXED, PLAIN, _VERDICTS["global"], _NOT_SIGNIFICANT, _SIGNIFICANT, *list(_VERDICTS.values())[1:])


class Node(NamedTuple):
    variable: str
    is_latent: bool
    note: str  # about its variance
    look: Look
    lag: int | None = None  # steps before the last, if unrolled


class Arrow(NamedTuple):
    tail: int
    head: int
    stroke: Stroke  # within a step, lagged, or a covariance
    text: str
    look: Look
    is_loading: bool = False
    repeats: int | None = None  # the same row's arrow at the last step, if this one is earlier


@dataclass(frozen=True)
class Content:
    """If unrolled, the nodes are all variables at the first step, then all at the second, and so on."""

    nodes: tuple[Node, ...]
    arrows: tuple[Arrow, ...]
    steps: int | None
    strokes: dict[Stroke, str]  # for the legend
    looks: tuple[Look, ...]
    notes: tuple[str, ...]


def time_name(lag: int) -> str:
    return f"t \u2212 {lag}" if lag else "t"


class _Mark(NamedTuple):
    text: str
    look: Look


def describe(
    specification: Specification, verdicts: Mapping[str, Status] | None, estimates: Estimates | None, steps: int | None
) -> Content:
    """Intercepts and rows fixed at zero are left out."""
    rows = [row for row in specification.rows if row.kind != "intercept" and not row.is_zero]
    if steps is not None:
        require_whole_number("steps", steps, 1)
        if int(steps) * (len(specification.variables) + len(rows)) > limits.UNROLLED_ELEMENTS:
            raise LimitError(f"{steps:,} steps give over {limits.UNROLLED_ELEMENTS:,} nodes and edges. Use fewer.")
    marks = {row: _mark(row, verdicts or {}, estimates) for row in rows if steps is None or row.lag < steps}
    variances = {row.left: mark for row, mark in marks.items() if row.is_variance and mark.text}
    edges = {row: mark for row, mark in marks.items() if not row.is_variance}
    nodes = [_node(name, name in specification.latent, variances.get(name)) for name in specification.variables]
    lags = sorted({row.lag for row in edges} - {0})
    if steps is None:
        arrows = _compact(edges, specification.position, name_lags=len(lags) > 1)
    else:
        arrows = _unrolled(edges, specification.position, steps)
        earlier = [node._replace(note="", lag=lag) for lag in range(steps - 1, 0, -1) for node in nodes]
        nodes = earlier + [node._replace(lag=0) for node in nodes]
    names: dict[Stroke, str] = {
        "solid": "same time" if lags else "path",
        "dashed": f"lag {lags[0]}" if len(lags) == 1 else "lagged" if steps else "lagged (Lk: by k steps)",
        "dotted": "covariance",
    }
    strokes = {stroke: name for stroke, name in names.items() if any(arrow.stroke == stroke for arrow in arrows)}
    used = {mark.look for mark in (*edges.values(), *variances.values())} - {PLAIN}
    notes = {
        "\u03c3\u00b2: variance of the disturbance": bool(variances),
        "* p < .05, ** p < .01, *** p < .001": _SIGNIFICANT in {mark.look for mark in edges.values()},
        "Labels at t hold at every step": (steps or 1) > 1 and any(mark.text for mark in marks.values()),
        f"Lags of {steps} or more are not shown": len(marks) < len(rows),
    }
    looks = tuple(look for look in _LOOKS if look in used)
    return Content(tuple(nodes), tuple(arrows), steps, strokes, looks, tuple(n for n in notes if notes[n]))


def _number(value: float) -> str:
    size = abs(value)
    if 0 < size < 0.001 or size >= 1e5:
        text = f"{value:.1e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")
    else:
        text = f"{value + 0.0:.{0 if size >= 99.95 else 1 if size >= 9.995 else 3 if 0 < size < 0.01 else 2}f}"
    return text.replace("-", "\u2212")


def _mark(row: Row, verdicts: Mapping[str, Status], estimates: Estimates | None) -> _Mark:
    if isinstance(row.value, Fraction):
        return _Mark(f"={float(row.value):.4g}".replace("-", "\u2212"), _FIXED)
    status = verdicts.get(row.name)
    look = PLAIN if status is None or (estimates is not None and status == "global") else _VERDICTS[status]
    text = row.label or ""
    estimate, p_value = (estimates or {}).get(row.name, (math.nan, math.nan))
    if math.isfinite(estimate) and status != "unidentifiable":
        text = _number(estimate)
        if math.isfinite(p_value) and not row.is_variance:
            text += next((stars for level, stars in _STARS if p_value < level), "")
            if look == PLAIN:
                look = _SIGNIFICANT if p_value < 0.05 else _NOT_SIGNIFICANT
    return _Mark(f"{look.symbol} {text}".strip(), look)


def _node(name: str, is_latent: bool, variance: _Mark | None) -> Node:
    if variance is None:
        return Node(name, is_latent, "", PLAIN)
    return Node(name, is_latent, f"\u03c3\u00b2 {variance.text}", variance.look)


def _stroke(row: Row) -> Stroke:
    return "dotted" if row.kind == "covariance" else "dashed" if row.lag else "solid"


def _compact(edges: dict[Row, _Mark], position: dict[str, int], *, name_lags: bool) -> list[Arrow]:
    """All lags of one cause on one effect share an arrow."""
    bundles: defaultdict[tuple[int, int, Stroke], list[Row]] = defaultdict(list)
    for row in sorted(edges, key=lambda row: row.lag):
        bundles[position[row.right], position[row.left], _stroke(row)].append(row)
    arrows = []
    for (tail, head, stroke), rows in bundles.items():
        lines = [edges[rows[0]].text]
        if name_lags and stroke == "dashed":
            runs = groupby(rows, key=lambda row: edges[row].text)
            lines = [f"L{_spans([row.lag for row in run])}{': ' if text else ''}{text}" for text, run in runs]
        if len(lines) > _LINES_ON_AN_ARROW:
            lines[_LINES_ON_AN_ARROW - 1 :] = [f"and {len(lines) - _LINES_ON_AN_ARROW + 1} more"]
        look = max((edges[row].look for row in rows), key=_LOOKS.index)
        arrows.append(Arrow(tail, head, stroke, "\n".join(lines), look, rows[0].is_loading))
    return arrows


def _spans(lags: Sequence[int]) -> str:
    runs = [[lag for _, lag in run] for _, run in groupby(enumerate(lags), key=lambda pair: pair[1] - pair[0])]
    spans = [f"{run[0]}\u2013{run[-1]}" if len(run) > 2 else ",".join(map(str, run)) for run in runs]
    return ",".join(spans if len(spans) <= 5 else [*spans[:3], "\u2026", spans[-1]])


def _unrolled(edges: dict[Row, _Mark], position: dict[str, int], steps: int) -> list[Arrow]:
    count = len(position)
    arrows: list[Arrow] = []
    for row, mark in edges.items():
        tail, head = position[row.right] + count * (steps - 1 - row.lag), position[row.left] + count * (steps - 1)
        last = Arrow(tail, head, _stroke(row), mark.text, mark.look, row.is_loading)
        shifts = range(count, count * (steps - row.lag), count)
        arrows += [last, *(last._replace(tail=tail - k, head=head - k, text="", repeats=len(arrows)) for k in shifts)]
    return arrows
