"""The graph of a model: reachability and feedback groups, its networkx form, and a graph as model text."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, Any

import networkx as nx

from . import limits
from .errors import LimitError, ModelError
from .options import require_whole_number
from .syntax import (
    PLAIN,
    Cell,
    Command,
    Comparison,
    Modifier,
    Relation,
    Row,
    Specification,
    collect_cells,
    quote,
    read_statements,
    write_cell,
    write_term,
)

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def longest_lags(paths: Iterable[Row]) -> dict[str, int]:
    """The longest lag of each variable that is lagged."""
    longest: dict[str, int] = {}
    for row in paths:
        if row.lag > longest.get(row.right, 0):
            longest[row.right] = row.lag
    return longest


def causal_graph(paths: Iterable[Row]) -> nx.DiGraph[str]:
    """An edge from cause to effect for each path, whatever its lag, that is not fixed at zero."""
    graph: nx.DiGraph[str] = nx.DiGraph()  # given the edges here, older versions of networkx import pandas
    graph.add_edges_from((row.right, row.left) for row in paths if not row.is_zero)
    return graph


def descendants(paths: Iterable[Row], causes: Iterable[str]) -> set[str]:
    """The causes, and every variable that they affect along these paths."""
    return _reached(causal_graph(paths), causes)


def ancestors(paths: Iterable[Row], effects: Iterable[str]) -> set[str]:
    """The effects, and every variable that affects one of them along these paths."""
    return _reached(causal_graph(paths).reverse(copy=False), effects)


def _reached(graph: nx.DiGraph[str], starts: Iterable[str]) -> set[str]:
    starts = set(starts)
    return starts.union(*nx.bfs_layers(graph, [name for name in starts if name in graph]))


def reachable(specification: Specification, paths: Iterable[Row]) -> NDArray[np.bool_]:
    """The transitive closure by Warshall's algorithm: `[i, j]` says whether variable i is j or one of its effects."""
    import numpy as np

    position = specification.position
    reach = np.eye(len(position), dtype=np.bool_)
    edges = [(position[row.left], position[row.right]) for row in paths if not row.is_zero]
    for effect, cause in edges:
        reach[effect, cause] = True
    for middle in {effect for effect, _ in edges} & {cause for _, cause in edges}:
        reach[reach[:, middle]] |= reach[middle]
    return reach


def feedback_groups(specification: Specification, paths: Iterable[Row], *, delayed: bool = False) -> list[list[str]]:
    """The sets of variables that all affect each other along these paths: the strongly connected components.

    A variable that depends on its own past is a group by itself. With `delayed`, only groups with a lagged path inside
    them are given. The groups and their members are in the order of `specification.variables`.
    """
    paths = [row for row in paths if not row.is_zero]
    position = specification.position
    components = list(nx.strongly_connected_components(causal_graph(paths)))
    component_of = {name: number for number, component in enumerate(components) for name in component}
    closed = {
        component_of[row.left]
        for row in paths
        if component_of[row.left] == component_of[row.right] and (row.lag or not delayed)
    }
    groups = [sorted(components[number], key=position.__getitem__) for number in closed]
    return sorted(groups, key=lambda group: position[group[0]])


def build_graph(specification: Specification) -> nx.MultiDiGraph[str]:
    """Edges run from cause to effect, keyed by lag. What is not a path is kept in the graph's own attributes."""
    statements = read_statements(specification.text)
    terms, _ = collect_cells(statement for statement in statements if isinstance(statement, Relation))
    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph(covariances={}, intercepts={}, statements=[])
    latent, sources = set(specification.latent), set(specification.sources)
    for name in specification.variables:
        graph.add_node(name, latent=name in latent, source=name in sources)
    for row in specification.rows:
        if not row.is_written:
            continue
        modifier = terms[Cell.of(row)].modifier
        data: dict[str, Any] = {
            "label": row.label,
            "value": float(row.value) if isinstance(row.value, Fraction) else None,
        }
        data |= {"negated": True} if modifier.is_negated else {}
        data |= {} if modifier.start is None else {"start": modifier.start}
        if row.kind == "path":
            graph.add_edge(row.right, row.left, key=row.lag, lag=row.lag, loading=row.is_loading, **data)
        elif row.kind == "covariance":
            graph.graph["covariances"][row.left, row.right] = data
        else:
            graph.graph["intercepts"][row.left] = data
    for statement in statements:
        if not isinstance(statement, Relation) and not (
            isinstance(statement, Command) and statement.action == "LATENT"
        ):
            line = statement.origin.excerpt
            if not isinstance(statement, Comparison) or line not in graph.graph["statements"][-1:]:
                graph.graph["statements"].append(line)
    return graph


def unroll(specification: Specification, steps: int) -> nx.DiGraph[tuple[str, int]]:
    """Nodes are `(variable, t)` for t in `range(steps)`. Edges from before t = 0 are left out."""
    require_whole_number("steps", steps, 1)
    if steps * (len(specification.variables) + len(specification.paths)) > limits.UNROLLED_ELEMENTS:
        raise LimitError(f"{steps:,} steps give over {limits.UNROLLED_ELEMENTS:,} nodes and edges. Use fewer steps.")
    compact = build_graph(specification)
    graph: nx.DiGraph[tuple[str, int]] = nx.DiGraph()
    for time in range(steps):
        graph.add_nodes_from(((name, time), {**data, "time": time}) for name, data in compact.nodes(data=True))
        graph.add_edges_from(
            ((cause, time - data["lag"]), (effect, time), data)
            for cause, effect, data in compact.edges(data=True)
            if data["lag"] <= time
        )
    return graph


def write_graph(graph: nx.DiGraph[Any]) -> str:
    """The text of the model that a directed graph describes, with the attributes of `build_graph`, all optional."""
    if not isinstance(graph, nx.DiGraph):
        raise ModelError("A model needs the direction of each edge. Pass a networkx DiGraph or MultiDiGraph.")
    if len({str(node) for node in graph}) < len(graph):
        raise ModelError("Two nodes have the same name when written as text. Rename one.")
    latent = [quote(str(node)) for node, data in graph.nodes(data=True) if data.get("latent")]
    equations: defaultdict[tuple[str, str], list[tuple[str, int, Modifier]]] = defaultdict(list)
    for cause, effect, data in graph.edges(data=True):
        where = f"the edge from {cause!r} to {effect!r}"
        lag = data.get("lag", 0)
        if not isinstance(lag, Real) or not 0 <= float(lag) < math.inf or float(lag) % 1:
            raise ModelError(f"The lag of {where} is {lag!r}. Give a whole number from 0 up.")
        if data.get("loading") and not lag and graph.nodes[cause].get("latent"):
            equations["=~", str(cause)].append((str(effect), 0, _modifier(data, where)))
        else:
            equations["~", str(effect)].append((str(cause), int(float(lag)), _modifier(data, where)))
    lines = [f"DEFINE(latent) {' '.join(latent)}"] if latent else []
    for (operator, left), terms in equations.items():
        first, _, modifier = terms[0]
        if operator == "=~" and all(not modifier.value for _, _, modifier in terms) and modifier.value is None:
            terms[0] = (first, 0, modifier._replace(is_freed=True))
        lines.append(f"{quote(left)} {operator} {' + '.join(write_term(*term) for term in terms)}")
    covariances = graph.graph.get("covariances", {})
    for pair in covariances:
        if all(node in graph for node in pair):
            data = covariances[pair] if isinstance(covariances, Mapping) else {}
            lines.append(write_cell(Cell.covariance(*map(str, pair)), _modifier(data, f"the covariance {pair!r}")))
    for node, data in graph.graph.get("intercepts", {}).items():
        if node in graph:
            lines.append(write_cell(Cell("intercept", str(node), "1"), _modifier(data, f"the intercept of {node!r}")))
    mentioned = {*graph.graph.get("intercepts", {}), *(node for pair in covariances for node in pair)}
    lone = (str(node) for node in nx.isolates(graph) if node not in mentioned)
    lines += [write_cell(Cell.covariance(name, name), PLAIN) for name in lone]
    return "\n".join([*lines, *graph.graph.get("statements", ())]) + "\n"


def _modifier(data: Mapping[str, Any], where: str) -> Modifier:
    value, start, label = data.get("value"), data.get("start"), data.get("label")
    for number in (value, start):
        if number is not None and not (isinstance(number, Real) and math.isfinite(number)):
            raise ModelError(f"A value of {where} is {number!r}. Give a finite number, or None to leave it free.")
    return Modifier(
        value=None if value is None else _simplest(float(value)),
        label=None if label is None else str(label),
        is_negated=bool(data.get("negated")),
        start=None if start is None else float(start),
    )


def _simplest(number: float) -> Fraction:
    """Recovers 1/3 from its float, so that a label's fixed value still agrees with its constraint."""
    simple = Fraction(number).limit_denominator(10_000)
    return simple if float(simple) == number else Fraction(repr(number))
