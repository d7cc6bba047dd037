"""An order of the nodes that follows from the graph alone, by colour refinement.

Which gain of a pair is kept, and the order in which the reduction rules are applied, can change a verdict. So both
follow this order, and never the names or the order of the lines.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from .budget import Budget
from .network import Network, require_solvable
from .topology import Topology


class Ordered(NamedTuple):
    """Unknowns share a number in `roles` when a symmetry of the graph exchanges them."""

    network: Network
    roles: dict[str, int]


def in_structural_order(network: Network, budget: Budget) -> Ordered:
    """Causes come before their effects, and within a loop the nodes with most parents come first."""
    size = len(network.names) - len(network.dummies)
    topology, real = Topology(network, budget), (1 << size) - 1
    topology.require_few_loops()
    require_solvable(network)
    places = [
        (
            0,
            sum(topology.layers(real, node, topology.parents)).bit_count(),
            -(topology.parents[node] & real).bit_count(),
            network.names[node] in network.latent,
        )
        for node in range(size)
    ]
    item_of = {name: size + index for index, name in enumerate(network.symbols)}
    colouring = _Colouring(network, item_of, budget)
    colours = colouring.refined(_ranks([*places, *[(1,)] * len(item_of)]))

    # Refinement alone cannot tell apart the nodes of a regular graph. Seen from each node in turn, they differ.
    shared = Counter(colours)
    views = [
        colouring.view_from(item, colours) if shared[colour] > 1 and colouring.has_edges(item) else 0
        for item, colour in enumerate(colours)
    ]
    colours = colouring.refined(_ranks(list(zip(colours, views, strict=True))))
    roles = {name: colours[item] for name, item in item_of.items()}

    while tied := [colour for colour, count in Counter(colours[:size]).items() if count > 1]:
        colours = colouring.singling_out(colours.index(min(tied)), colours)
    order = [*sorted(range(size), key=colours.__getitem__), *range(size, len(network.names))]
    return Ordered(network.renumbered(order), roles)


def _ranks(keys: Sequence[Any]) -> list[int]:
    rank = {key: index for index, key in enumerate(sorted(set(keys)))}
    return [rank[key] for key in keys]


class _Colouring:
    """Colour refinement on the nodes and the unknowns. Dummies lie on no path between variables, so are left out."""

    def __init__(self, network: Network, item_of: dict[str, int], budget: Budget) -> None:
        size = len(network.names) - len(network.dummies)
        edges = [edge for edge in network.edges if edge.source < size]
        kinds = _ranks([(edge.lag, Fraction(0) if edge.unknown else edge.factor) for edge in edges])
        self._budget, self._cost = budget, 30 * len(edges) + 10 * (size + len(item_of))
        self._links: list[list[tuple[int, int, int, int]]] = [[] for _ in range(size + len(item_of))]
        for edge, kind in zip(edges, kinds, strict=True):
            ends = (edge.source, edge.target, item_of[edge.unknown] if edge.unknown else edge.target)
            for end, item in enumerate(ends):
                self._links[item].append((3 * kind + end, *ends))

    def has_edges(self, item: int) -> bool:
        return bool(self._links[item])

    def refined(self, colours: list[int]) -> list[int]:
        while (finer := _ranks(self._surroundings(colours))) != colours:
            colours = finer
        return colours

    def singling_out(self, chosen: int, colours: list[int]) -> list[int]:
        return self.refined(_ranks([(colour, item != chosen) for item, colour in enumerate(colours)]))

    def view_from(self, item: int, colours: list[int]) -> int:
        # Tuples of integers hash alike under every hash seed.
        return hash(tuple(sorted(self._surroundings(self.singling_out(item, colours)))))

    def _surroundings(self, colours: list[int]) -> list[tuple[Any, ...]]:
        self._budget.spend(self._cost)
        return [
            (colour, *sorted([(kind, colours[a], colours[b], colours[c]) for kind, a, b, c in links]))
            for colour, links in zip(colours, self._links, strict=True)
        ]
