"""Where the nodes stand, in columns and rows of size 1. Rows count downwards.

Factor models and unrolled models have layouts of their own. Any other is laid out in causal layers, on a ring, and on a
grid by stress majorisation. Swaps of nodes improve each, and the one with the least clutter is taken.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import networkx as nx
import numpy as np

from ...system import Floats, Integers
from ..diagram_content import Arrow, Panel

_MOST_FACTORS_IN_A_COLUMN = 8


class Placement(NamedTuple):
    cells: Floats  # (nodes, 2)
    has_tight_rows: bool  # arrows run between columns, so rows need little room between them


class _Clutter:
    """How hard a placement is to read if every arrow is straight."""

    def __init__(self, arrows: Sequence[Arrow], count: int) -> None:
        links = [arrow for arrow in arrows if arrow.tail != arrow.head]
        pairs = sorted({(min(a.tail, a.head), max(a.tail, a.head)) for a in links})
        self.pairs = np.array(pairs, dtype=np.intp).reshape(-1, 2)
        self._flows = np.array([(a.tail, a.head) for a in links if a.stroke != "dotted"], dtype=np.intp).reshape(-1, 2)
        self._is_other = (self.pairs[:, :, None] != np.arange(count)).all(axis=1)

    def __call__(self, cells: Floats) -> float:
        points = cells[:, 0] + 1j * cells[:, 1]
        starts, spans = points[self.pairs[:, 0]], points[self.pairs[:, 1]] - points[self.pairs[:, 0]]
        lengths = np.abs(spans)
        seen = (points - starts[:, None]) * (spans.conj() / lengths)[:, None]  # each node, along and beside each link
        hits = self._is_other & (np.abs(seen.imag) < 0.28) & (seen.real > 0) & (seen.real < lengths[:, None])
        straddles = seen.imag[:, self.pairs[:, 0]] * seen.imag[:, self.pairs[:, 1]] < -1e-9
        crossings = np.count_nonzero(straddles & straddles.T) / 2
        backwards = np.count_nonzero(cells[self._flows[:, 0], 0] > cells[self._flows[:, 1], 0] + 1e-9)
        return float(1.5 * crossings + 3 * np.count_nonzero(hits) + 0.6 * lengths.sum() + 0.3 * backwards)


def _improve(slots: Floats, count: int, groups: Integers, clutter: _Clutter, effort: int = 8) -> tuple[float, Floats]:
    """Swap nodes, which stand in the first `count` slots, with other slots of their group while that helps."""
    slots, random = slots.copy(), Random(0)
    swaps = [(a, b) for a in range(count) for b in range(a + 1, len(slots)) if groups[a] == groups[b]]
    best = clutter(slots[:count])
    budget = min(effort * 150, 8_000_000 // (len(clutter.pairs) ** 2 + 1))
    while budget > 0:
        before = best
        for a, b in random.sample(swaps, min(budget, len(swaps))):
            slots[[a, b]] = slots[[b, a]]
            if (cost := clutter(slots[:count])) < best - 1e-6:
                best = cost
            else:
                slots[[a, b]] = slots[[b, a]]
        budget = budget - len(swaps) if best < before else 0
    return best, slots[:count]


def _graph(count: int, arrows: Sequence[Arrow]) -> nx.DiGraph[int]:
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(count))
    graph.add_edges_from((a.tail, a.head) for a in arrows if a.tail != a.head and a.stroke != "dotted")
    return graph


def _causal_order(graph: nx.DiGraph[int]) -> list[int]:
    """Causes first, and a loop in the order in which it runs."""
    condensed = nx.condensation(graph)
    members = {k: sorted(condensed.nodes[k]["members"]) for k in condensed}
    order = nx.lexicographical_topological_sort(condensed, key=lambda k: members[k][0])
    return [node for k in order for node in nx.dfs_preorder_nodes(graph.subgraph(members[k]), members[k][0])]


def _layers(graph: nx.DiGraph[int], clutter: _Clutter) -> tuple[float, Floats]:
    order = _causal_order(graph)
    layer: dict[int, int] = {}
    for node in order:
        layer[node] = max((layer[cause] + 1 for cause in graph.predecessors(node) if cause in layer), default=0)
    for node in order:  # a source stands just before its first effect
        if not graph.in_degree(node):
            layer[node] = min((layer[effect] - 1 for effect in graph.successors(node)), default=0)
    columns = np.array([layer[node] for node in range(len(graph))])
    cells = np.column_stack([columns, np.zeros(len(graph))])
    for column in np.unique(columns):
        members = np.flatnonzero(columns == column).tolist()
        members.sort(key=lambda node: sum(cells[c, 1] for c in graph.pred[node]) / max(1, len(graph.pred[node])))
        cells[members, 1] = np.arange(len(members)) - (len(members) - 1) / 2
    return _improve(cells, len(graph), columns, clutter, effort=3)


def _ring(graph: nx.DiGraph[int], clutter: _Clutter) -> tuple[float, Floats]:
    count = len(graph)
    start = math.pi * (1 + 1 / count) if count % 2 == 0 else math.pi * (1.5 - 2 * (count // 3) / count)
    points = np.exp(1j * (start + 2 * np.pi * np.arange(count) / count))
    steps = points - np.roll(points, 1)
    points /= np.maximum(np.abs(steps.real), np.abs(steps.imag)).min()
    cells = np.empty((count, 2))
    cells[_causal_order(graph)] = np.column_stack([points.real, points.imag])
    return _improve(cells, count, np.zeros(count, np.intp), clutter, effort=3)


def _lattice(count: int, clutter: _Clutter) -> tuple[float, Floats]:
    """Nodes as far apart as they are in the graph, moved to the nearest free cells of a grid."""
    graph = nx.empty_graph(count)
    graph.add_edges_from(clutter.pairs.tolist())
    distances = nx.floyd_warshall_numpy(graph)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() / 2 + 1
    weights = 1 / (distances + np.eye(count)) ** 2 - np.eye(count)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    points = np.exp(2j * np.pi * np.arange(count) / count) * (1 + np.arange(count) % 3 / 10)
    for _ in range(200):  # stress majorisation
        offsets = points[:, None] - points
        points = inverse @ (weights * distances * offsets / (np.abs(offsets) + 1e-9)).sum(axis=1)
    width, height = math.ceil(math.sqrt(1.5 * count)), math.ceil(math.sqrt(1.3 * count))
    grid = np.array([(x, y) for x in range(width) for y in range(height)], dtype=np.float64)
    starts = []
    for turn in np.exp(2j * np.pi * np.arange(24) / 24):
        turned = np.column_stack([(points * turn).real, (points * turn).imag])
        turned -= turned.min(axis=0)
        turned *= np.minimum(1.1, grid[-1] / (turned.max(axis=0) + 1e-9))
        misses, taken = ((turned[:, None] - grid) ** 2).sum(axis=2).round(6), np.zeros(count, np.intp)
        for _ in range(count):
            node, cell = np.unravel_index(misses.argmin(), misses.shape)
            taken[node], misses[node], misses[:, cell] = cell, np.inf, np.inf
        starts.append(np.concatenate([grid[taken], np.delete(grid, taken, axis=0)]))
    start = min(starts, key=lambda slots: clutter(slots[:count]))
    return _improve(start, count, np.zeros(len(grid), np.intp), clutter)


def _indicators(arrows: Sequence[Arrow], latent: Sequence[bool]) -> dict[int, list[int]]:
    """Each latent variable's observed effects that cause nothing else. A shared one goes to the first."""
    causes = {a.tail for a in arrows if a.stroke == "solid"}
    owner: dict[int, int] = {}
    for arrow in sorted(arrows, key=lambda arrow: not arrow.is_loading):
        if arrow.stroke == "solid" and latent[arrow.tail] and not latent[arrow.head] and arrow.head not in causes:
            owner.setdefault(arrow.head, arrow.tail)
    return {factor: [node for node in owner if owner[node] == factor] for factor in owner.values()}


def _factor_columns(graph: nx.DiGraph[int], arrows: Sequence[Arrow], latent: Sequence[bool]) -> Floats | None:
    """Observed sources on the left, factors in the middle, and each factor's indicators beside it on the right."""
    indicators = _indicators(arrows, latent)
    measured = {node for nodes in indicators.values() for node in nodes}
    sources = [node for node in graph if not (latent[node] or graph.in_degree(node)) and graph.out_degree(node)]
    core = [node for node in _causal_order(graph) if node not in measured and node not in sources]
    if len(measured) < max(3, len(core)) or len(core) > _MOST_FACTORS_IN_A_COLUMN:
        return None
    # A long column is folded in two if no arrow needs the room beside it.
    direct = {*pairwise(core), *pairwise(core[::-1]), *((f, node) for f in indicators for node in indicators[f])}
    uses_both_sides = len(measured) > 12 and all(a.tail == a.head or (a.tail, a.head) in direct for a in arrows)
    cells, row = np.zeros((len(graph), 2)), 0.0
    for node in core:
        own = indicators.get(node, [])
        sides = {0: own[: len(own) // 2], 2: own[len(own) // 2 :]} if uses_both_sides else {2: own}
        height = max(len(sides[2]), 2.5)
        cells[node] = 1, row + (height - 1) / 2
        for column, side in sides.items():
            cells[side, 0], cells[side, 1] = column, cells[node, 1] + np.arange(len(side)) - (len(side) - 1) / 2
        row += height + 0.3
    wishes = sorted((float(np.mean(cells[list(graph.successors(node)), 1])), node) for node in sources)
    row = -math.inf
    for wish, node in wishes:
        row = max(wish, row + 1.5)
        cells[node] = -0.2, row
    if sources:
        cells[sources, 1] -= cells[sources, 1].mean() - np.mean([wish for wish, _ in wishes])
    return cells


def _unrolled(panel: Panel, steps: int, latent: Sequence[bool]) -> Placement:
    """A row for each variable and a column for each step. Indicators stand to the right of their factor."""
    count = len(panel.nodes) // steps
    last = [a._replace(tail=a.tail % count, head=a.head % count) for a in panel.arrows if a.head >= count * (steps - 1)]
    indicators = _indicators(last, latent)
    measured = {node for nodes in indicators.values() for node in nodes}
    order = []
    for node in _causal_order(_graph(count, [arrow for arrow in last if arrow.stroke == "solid"])):
        if node not in measured:
            own = indicators.get(node, [])
            order += [*own[: len(own) // 2], node, *own[len(own) // 2 :]]
    rows = np.argsort(order).astype(np.float64)
    if not measured:
        pairs = np.array([(a.tail, a.head) for a in last], dtype=np.intp).reshape(-1, 2)
        graph = nx.empty_graph(count)
        graph.add_edges_from(pairs.tolist())
        banded = np.argsort(list(nx.utils.cuthill_mckee_ordering(graph))).astype(np.float64)
        if np.abs(np.diff(banded[pairs])).sum() < 0.8 * np.abs(np.diff(rows[pairs])).sum():
            rows = banded
    shift = np.array([node in measured for node in range(count)], dtype=np.float64)
    columns = np.repeat(np.arange(steps), count) * (1.75 if measured else 1) + np.tile(shift, steps)
    is_tight = not any(
        a.stroke != "dashed" and a.head not in measured and abs(rows[a.head] - rows[a.tail]) == 1 for a in last
    )
    return Placement(np.column_stack([columns, np.tile(rows, steps)]), is_tight)


def place(panel: Panel) -> Placement:
    count, latent = len(panel.nodes), [node.is_latent for node in panel.nodes]
    if panel.steps is not None:
        return _unrolled(panel, panel.steps, latent)
    graph, clutter = _graph(count, panel.arrows), _Clutter(panel.arrows, count)
    columns = _factor_columns(graph, panel.arrows, latent)
    if columns is not None:
        return Placement(columns, True)
    layers_cost, layers = _layers(graph, clutter)
    if count < 3:
        return Placement(layers if graph.edges else layers[:, ::-1], False)
    if (
        count > 3
        and len(clutter.pairs) >= min(3 * count, 0.35 * count * (count - 1))
        and not nx.is_directed_acyclic_graph(graph)
    ):
        return Placement(_ring(graph, clutter)[1], False)  # on a ring, no arrow passes through a node
    is_tall = np.ptp(layers[:, 1]) >= 4 and all(a.tail != a.head or graph.degree(a.tail) > 3 for a in panel.arrows)
    # Layers show the causal order and a ring shows a loop, so both are preferred to the grid.
    (ring_cost, ring), (lattice_cost, lattice) = _ring(graph, clutter), _lattice(count, clutter)
    options = [
        (0.6 * layers_cost * max(1, np.ptp(layers[:, 0]) / 5) ** 2, Placement(layers, bool(is_tall))),
        (0.85 * ring_cost, Placement(ring, False)),
        (lattice_cost, Placement(lattice, False)),
    ]
    return min(options, key=lambda option: option[0])[1]
