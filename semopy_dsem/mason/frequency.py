"""Stage 1: the model in the frequency domain (Eq. 4 to 7).

The z-transform turns a lag of k into a factor `z^-k`. Each node's own lags are divided out, which leaves a signal flow
graph whose edges carry ratios of polynomials in `z^-1`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import networkx as nx

from ..syntax import ONE
from .network import ModelLike, Network, read_network
from .notation import EQUALS, GAP, Markup, Printable, fraction, indexed, route, words
from .polynomials import Polynomial, Ratio, Term

if TYPE_CHECKING:
    _DiGraph = nx.DiGraph[str]
else:
    _DiGraph = nx.DiGraph


class FrequencyGraph(Printable, _DiGraph):
    """A networkx graph with an edge from each cause to its effect.

    An edge has `gain`, G_ij(z) as a sympy expression, and `ratio`, the same for printing. A node has `latent`,
    `dummy`, and `own_lags`, the Polynomial that divides its incoming gains and its disturbance.
    """

    def lines(self) -> Iterable[Markup]:
        yield words("Frequency-domain graph (Eq. 7)")
        for source, target, edge in self.edges(data=True):
            yield route((source, target)) + GAP + gain_symbol(source, target) + EQUALS + edge["ratio"].markup()
        for name, node in self.nodes(data=True):
            disturbance = fraction(Markup("sigma^2", r"\sigma^2"), node["own_lags"].markup())
            line = indexed(Markup("xi", r"\xi"), name) + EQUALS + disturbance
            yield line + GAP + words("dummy latent" if node["dummy"] else "latent") if node["latent"] else line


def frequency_graph(model: ModelLike) -> FrequencyGraph:
    """The graph of Eq. 7, frozen. Each covariance of disturbances adds a dummy latent node (Section 6).

    Parameters
    ----------
    model : str, Model or Specification
        A model of one series, without levels, groups or `rv()`.

    Returns
    -------
    FrequencyGraph

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    """
    network = read_network(model)
    own_lags, gains = edge_gains(network)
    graph = FrequencyGraph()
    for name, polynomial in own_lags.items():
        graph.add_node(name, latent=name in network.latent, dummy=name in network.dummies, own_lags=polynomial)
    for (source, target), ratio in gains.items():
        graph.add_edge(source, target, gain=ratio.expression, ratio=ratio)
    nx.freeze(graph)
    return graph


def gain_symbol(source: str, target: str) -> Markup:
    return indexed(Markup("G", "G"), target, source)


def edge_gains(network: Network) -> tuple[dict[str, Polynomial], dict[tuple[str, str], Ratio]]:
    """Each node's own-lag polynomial, and G_ij(z) by cause and effect."""
    own = {name: [Term(0, (), ONE)] for name in network.names}
    incoming: dict[tuple[str, str], list[Term]] = {}
    for edge in network.edges:
        source, target = network.names[edge.source], network.names[edge.target]
        factors = (network.symbols[edge.unknown],) if edge.unknown else ()
        if source == target:
            own[target].append(Term(edge.lag, factors, -edge.factor))
        else:
            incoming.setdefault((source, target), []).append(Term(edge.lag, factors, edge.factor))
    own_lags = {name: Polynomial(tuple(terms)) for name, terms in own.items()}
    return own_lags, {ends: Ratio(Polynomial(tuple(terms)), own_lags[ends[1]]) for ends, terms in incoming.items()}
