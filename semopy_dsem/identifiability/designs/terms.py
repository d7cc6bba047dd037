"""What terms such as `diff(x)` and `trend()` mean for a study.

The wide model takes each of them as a column like any other. But a difference with its argument and the lag of that, or
a trend with its lag, is collinear in every wave and group just as in an endless series.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ...syntax import Cell, Design, Expression, Specification
from ..explain.confounding import find_groups
from ..local.jacobian_rank import Direction
from .reasons import analyse_regime, is_start_row


def with_shared_terms(text: Specification, design: Design) -> Design:
    """In a planned panel, time is the same for all units. Where there are data, the design has what they show."""
    if not design.is_panel or design.units is not None:
        return design
    of_time = {term.name for term in text.terms if term.function in ("trend", "season")}
    return design._replace(shared=tuple(name for name in text.sources if name in of_time or name in design.shared))


def collinear_terms(text: Specification, table: Specification, seed: str) -> Iterator[list[Direction]]:
    """For each set of collinear causes, the directions in the table's parameters that keep the law."""
    if not any(term.function in ("diff", "trend", "season") for term in text.terms):
        return
    for group in text.groups or (None,):
        analysis, plain = (analyse_regime(one, 1, group, seed) for one in (text, replace(text, terms=())))
        assert analysis is not None
        assert plain is not None
        anyway = {name for direction in plain.null_space.values() for name in direction}
        written = {Cell.of(row): row.value for row in analysis.specification.rows}
        rows = (row for row in table.rows if row.level == 1 and row.group == group and not row.is_implicit)
        copies: defaultdict[Expression, dict[int | None, str]] = defaultdict(dict)
        for row in rows:
            if isinstance(row.value, str) and Cell.of(row) in written and not is_start_row(row, table):
                copies[written[Cell.of(row)]][row.wave] = row.value
        for found in find_groups(analysis):
            directions = [direction for direction in found.null_space.values() if anyway.isdisjoint(direction)]
            if directions:
                yield [copy for direction in directions for copy in _in_each_wave(direction, copies)]


def _in_each_wave(direction: Direction, copies: Mapping[Expression, Mapping[int | None, str]]) -> list[Direction]:
    """Waves move apart if all the rows concerned differ by wave, and else together."""
    own = {name: copies.get(name, {}) for name in direction}
    if any(None in by_wave for by_wave in own.values()):
        return [{copy: slope for name, slope in direction.items() for copy in own[name].values()}]
    waves = dict.fromkeys(wave for by_wave in own.values() for wave in by_wave)
    return [{own[name][wave]: slope for name, slope in direction.items() if wave in own[name]} for wave in waves]
