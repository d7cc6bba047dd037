"""Stage 2: the transfer function between two nodes, by Mason's gain formula (Eq. 8 to 10).

The gain is `sum(P_k D_k) / D` over the forward paths P_k. The determinant D is 1, less the gains of all loops, plus the
products of each two that do not touch, and so on; D_k is D without the nodes of path k.

Reference: Mason (1956), Feedback theory: further properties of signal flow graphs, Proceedings of the IRE 44.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from ..errors import LimitError
from ..options import require_choice
from ..phrases import counted
from ..syntax import ONE
from .budget import Budget
from .equations import kept_pairs
from .expansion import Expansion
from .frequency import edge_gains, gain_symbol
from .network import ModelLike, Network, read_network, require_solvable
from .notation import EQUALS, GAP, NOTHING, Listing, Markup, Printable, route, words
from .ordering import in_structural_order
from .polynomials import Polynomial, Ratio, Term
from .ring import Element, Ring
from .topology import Topology, without

# Enough for a few hundred terms.
_STEPS_TO_PRINT = 200_000


class ForwardPath(NamedTuple):
    """`determinant` is that of the loops which the path does not touch. Both are written in the G_ij."""

    nodes: tuple[str, ...]
    gain: Polynomial
    determinant: Polynomial


class Loop(NamedTuple):
    """`nodes` ends where it starts."""

    nodes: tuple[str, ...]
    gain: Polynomial


@dataclass(frozen=True, repr=False)
class Gain(Printable):
    """`formula` is Eq. 9 in the G_ij, over the paths and loops of the sub-graph between the two nodes."""

    source: str
    target: str
    paths: tuple[ForwardPath, ...]
    loops: tuple[Loop, ...]
    formula: Ratio
    _network: Network

    @property
    def determinant(self) -> Polynomial:
        """Eq. 8."""
        return self.formula.denominator

    @property
    def expression(self) -> Any:
        """The gain as a sympy expression in the parameters and z."""
        from sympy import Symbol

        _, gains = edge_gains(self._network)
        return self.formula.expression.xreplace(
            {Symbol(gain_symbol(*ends).text): ratio.expression for ends, ratio in gains.items()}
        )

    @cached_property
    def expanded(self) -> Ratio:
        """The gain as two polynomials in z^-1, as in Eq. 10. Their size doubles with each node that has own lags."""
        return self._expand(Expansion.gain, Budget())

    @cached_property
    def transfer_function(self) -> Ratio:
        """What the equations are read from: `expanded`, over the source's own lags if it is on no loop (Eq. A-2)."""
        return self._expand(Expansion.transfer_function, Budget())

    def _expand(self, parts: Callable[[Expansion, int, int], tuple[Element, Element]], budget: Budget) -> Ratio:
        network = self._network
        ring = Ring(network.symbols.values(), budget)
        expansion = Expansion.of_network(network, ring, Topology(network, budget))
        ends = network.names.index(self.source), network.names.index(self.target)
        return Ratio(*map(ring.export, parts(expansion, *ends)))

    def lines(self) -> Iterable[Markup]:
        yield words("Mason's gain ") + route((self.source, self.target)) + words(" (Eq. 9)")
        for path in self.paths:
            determinant = words("determinant ") + path.determinant.markup()
            yield GAP.join([words("path ") + route(path.nodes), words("gain ") + path.gain.markup(), determinant])
        for loop in self.loops:
            yield words("loop ") + route(loop.nodes) + GAP + words("gain ") + loop.gain.markup()
        yield Markup("SD", r"\mathit{SD}") + EQUALS + self.determinant.markup()
        name = Markup("MG", r"\mathit{MG}")
        yield name + EQUALS + self.formula.markup()
        try:
            budget = Budget(_STEPS_TO_PRINT)
            expanded, with_own_lags = (self._expand(f, budget) for f in (Expansion.gain, Expansion.transfer_function))
        except LimitError:
            yield words("Written out in the parameters, it is too long to print.")
            return
        if self.paths:
            yield name + EQUALS + expanded.markup()
        if with_own_lags != expanded:
            yield words(f"with the own lags of {self.source} (Eq. A-2): ") + with_own_lags.markup()


@dataclass(frozen=True, repr=False)
class Gains(Listing[Gain]):
    """A sequence of Gain."""

    def lines(self) -> Iterable[Markup]:
        yield words(f"{counted(len(self), 'gain')} between observed variables")
        for gain in self:
            yield NOTHING
            yield from gain.lines()


def mason_gain(model: ModelLike, source: str, target: str) -> Gain:
    """The response of `target` to a unit input at `source`: an entry of (I - G(z))^-1. Either may be latent.

    Parameters
    ----------
    model : str, Model or Specification
        A model of one series, without levels, groups or `rv()`.
    source, target : str
        The names of two variables.

    Returns
    -------
    Gain

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    LimitError
        If the model has too many paths or loops.
    """
    network = read_network(model)
    require_choice("source", source, network.names)
    require_choice("target", target, network.names)
    return _FlowGraph(network, Budget()).gain(network.names.index(source), network.names.index(target))


def mason_gains(model: ModelLike) -> Gains:
    """The gains that the equations come from: one for each pair of observed variables that a path joins.

    Parameters
    ----------
    model : str, Model or Specification
        A model of one series, without levels, groups or `rv()`.

    Returns
    -------
    Gains

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    LimitError
        If the model has too many paths or loops.
    """
    budget = Budget()
    network = in_structural_order(read_network(model), budget).network
    graph = _FlowGraph(network, budget)
    return Gains(tuple(graph.gain(pair.source, pair.target) for pair in kept_pairs(network, graph.topology)))


class _FlowGraph:
    """The frequency-domain graph with one symbol G_ij on each edge."""

    def __init__(self, network: Network, budget: Budget) -> None:
        self._network, self.topology = network, Topology(network, budget)
        require_solvable(network)
        names = network.names
        arrows = sorted({(edge.target, edge.source) for edge in network.edges if edge.source != edge.target})
        self._symbols = {(cause, effect): gain_symbol(names[cause], names[effect]) for effect, cause in arrows}
        self._ring = Ring(self._symbols.values(), budget)
        variables = {ends: self._ring.variable(symbol) for ends, symbol in self._symbols.items()}
        self._expansion = Expansion(self._ring, self.topology, variables, {})
        self._determinant = cache(lambda nodes: self._ring.export(self._expansion.determinant(nodes)))
        self._loops = cache(lambda nodes: tuple(Loop(*self._along(loop)) for loop in self.topology.loops(nodes)))

    def gain(self, source: int, target: int) -> Gain:
        names, nodes = self._network.names, self.topology.between(self.topology.everything, source, target)
        formula = Ratio(self._ring.export(self._expansion.gain(source, target)[0]), self._determinant(nodes))
        paths = tuple(
            ForwardPath(*self._along(path), self._determinant(without(nodes, path)))
            for path in self.topology.paths(nodes, source, target)
        )
        return Gain(names[source], names[target], paths, self._loops(nodes), formula, self._network)

    def _along(self, walk: tuple[int, ...]) -> tuple[tuple[str, ...], Polynomial]:
        factors = tuple(self._symbols[ends] for ends in pairwise(walk))
        return tuple(self._network.names[node] for node in walk), Polynomial((Term(0, factors, ONE),))
