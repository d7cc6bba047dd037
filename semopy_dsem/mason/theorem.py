"""Stage 5: Theorem 1, which needs no gains and so has no limit on size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx

from ..identifiability import Status, Verdict
from .network import ModelLike, Network, read_network
from .notation import GAP, Markup, Printable, words


class Finding(NamedTuple):
    """The paper's verdict on one row."""

    row: str
    status: Status
    reason: str

    def markup(self) -> Markup:
        return GAP.join([words(self.row), words(self.status), words(self.reason)])


@dataclass(frozen=True, repr=False)
class TheoremOne(Printable):
    """`obstacle` names a condition of the theorem that fails. There are findings only if none does."""

    obstacle: str | None
    findings: tuple[Finding, ...]

    @property
    def applies(self) -> bool:
        return self.obstacle is None

    def lines(self) -> Iterable[Markup]:
        if self.obstacle:
            return [words(f"Theorem 1 does not apply: {self.obstacle}.")]
        heading = words("Theorem 1 applies: every variable is observed, and the only loops are own lags.")
        return [heading, *(finding.markup() for finding in self.findings)]


def theorem_one(model: ModelLike) -> TheoremOne:
    """Whether the paper's Theorem 1 applies, and if so its verdict on each edge.

    Parameters
    ----------
    model : str, Model or Specification
        A model of one series, without levels, groups or `rv()`.

    Returns
    -------
    TheoremOne

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    """
    network = read_network(model)
    graph: nx.DiGraph[int] = nx.DiGraph()
    graph.add_nodes_from(range(len(network.names)))
    graph.add_edges_from((edge.source, edge.target) for edge in network.edges if edge.source != edge.target)
    if obstacle := _obstacle(network, graph):
        return TheoremOne(obstacle, ())

    self_looped = {edge.target for edge in network.edges if edge.source == edge.target}
    verdicts = {}
    for edge in network.edges:
        name = network.names[edge.target]
        if edge.source != edge.target:
            verdict = Verdict("global", "the edge is on no self-loop")
        elif plain := [network.names[n] for n in nx.all_neighbors(graph, edge.target) if n not in self_looped]:
            verdict = Verdict("global", f"{name} has a neighbour without a self-loop, {min(plain)}")
        else:
            verdict = Verdict("local", f"{name} has no neighbour without a self-loop")
        verdicts[edge.unknown] = verdict
    findings = (
        Finding(row, verdicts[unknown].status, f"Theorem 1: {verdicts[unknown].reason}")
        for row, unknown in network.unknown_of.items()
    )
    return TheoremOne(None, tuple(findings))


def _obstacle(network: Network, graph: nx.DiGraph[int]) -> str | None:
    if network.dummies:
        return f"correlated disturbances add the dummy latent variable {min(network.dummies)}"
    if network.latent:
        return f"{min(network.latent)} is latent"
    looped = [nodes for nodes in nx.strongly_connected_components(graph) if len(nodes) > 1]
    if looped:
        return f"{min(network.names[node] for nodes in looped for node in nodes)} is on a loop with other variables"
    # The proof takes every edge for an unknown of its own, and both cases turn on the self-loops being unknown.
    if tied := [unknown for unknown, uses in Counter(network.unknown_of.values()).items() if uses > 1]:
        return f"the parameter {min(tied)} is on several edges"
    if fixed := [network.names[e.target] for e in network.edges if e.source == e.target and not e.unknown]:
        return f"an own lag of {min(fixed)} is fixed"
    return None
