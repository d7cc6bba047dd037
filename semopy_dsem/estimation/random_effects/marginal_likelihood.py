"""The marginal likelihood of a panel with random slopes and variances.

For unit i with effects `b`, it is the integral of `f(y_i | b) N(b; m_i, S_i)`. `conditional_likelihood` gives `f`,
level 2 gives `m` and `S`, and `adaptive_quadrature` integrates, for a block of units at a time (Pinheiro and Bates
1995, Approximations to the log-likelihood function in the nonlinear mixed-effects model).
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..linear_algebra import LOG_TWO_PI, invert
from ..multilevel import BetweenLevel, Cells, Normal, RegressionMetric, groups_of
from ..optimize import report_step
from .adaptive_quadrature import LEAST_SPREAD, Integral, Nodes, Proposal
from .conditional_likelihood import Block
from .normal_approximation import NormalApproximation
from .quadrature_rules import Rule, first_rule
from .sufficient_statistics import Pieces
from .within_level import WithinLevel

_BLOCK_UNITS, _BLOCK_CELLS, _BLOCK_NODES = 256, 500_000, 100_000
# Draws mix the directions, so they need a wider posterior than a grid does.
_LEAST_SPREAD_OF_DRAWS = 0.02
_LEAST_SWING, _LEAST_RELAXATION = 0.01, 0.1


class Proposals(NamedTuple):
    """What places the next nodes. A proposal that swings to and fro goes only the share `relaxation` of the way."""

    approximation: NormalApproximation
    relaxation: Floats
    offset: Floats  # the last `Integral.offset`


class Integration(NamedTuple):
    """One pass over the data. `approximation` is of the marginal likelihood, and `proposals` place the next nodes."""

    internal: Floats
    rule: Rule
    integral: Integral
    remainder: Floats  # see `Nodes.remainder`
    proposal: Proposal
    approximation: NormalApproximation
    proposals: Proposals

    def with_curvature(self, cross_information: Floats, parameter_information: Floats) -> Integration:
        approximation, proposals = (
            replace(one, cross_information=cross_information, parameter_information=parameter_information)
            for one in (self.approximation, self.proposals.approximation)
        )
        return self._replace(approximation=approximation, proposals=self.proposals._replace(approximation=proposals))


class MarginalLikelihood:
    def __init__(self, cells: Cells, shrinkage: Floats) -> None:
        """The objective is the log-likelihood less `shrinkage @ parameters**2 / 2`."""
        self.cells, self.shrinkage, self.within, self.groups = cells, shrinkage, WithinLevel(cells), groups_of(cells)
        panel, self.units = cells.panel, cells.panel.study.units
        self._pieces = Pieces(panel, self.within.linear, self.within.inputs)
        count = max(-(-self.units // _BLOCK_UNITS), panel.values.size // _BLOCK_CELLS)
        self.blocks = self._blocks(np.arange(self.units), count)
        self.work = sum(block.work for block in self.blocks)
        self._metric = RegressionMetric(cells)
        self.constant = -np.count_nonzero(~np.isnan(panel.values)) * LOG_TWO_PI / 2
        self.rows = np.bincount(panel.study.unit, panel.is_seen, self.units)
        self.median_rows, self.first_rule = float(np.median(self.rows)), first_rule(self.within.random)
        # Draws follow the order of the units' data and not of their labels, so that relabelling changes nothing.
        totals = np.bincount(panel.study.unit, np.nansum(panel.values**2, axis=1), self.units)
        self.seeds = np.argsort(np.argsort(totals, kind="stable"))
        self._nodes: dict[tuple[Rule, tuple[int, ...]], list[tuple[Block, Floats, Floats]]] = {}
        self.covarying = [self._covarying(group.matrix) for group in self.groups]

    def _blocks(self, units: Integers, count: int) -> list[Block]:
        parts = np.array_split(units, min(count, len(units)))
        return [Block(self.within, part, list(self._pieces.batches(part))) for part in parts]

    def _covarying(self, matrix: Integers) -> Integers:
        omega = matrix[:, : len(matrix)]
        is_used = self.cells.is_free[omega] | (self.cells(np.ones(self.cells.parameters))[omega] != 0)
        return np.flatnonzero(is_used.diagonal() & ((is_used & is_used.diagonal()).sum(axis=1) > 1))

    def metric(self, internal: Floats, values: Floats, prior: Normal) -> Floats:
        average = prior.mean[:, : self.within.random].mean(axis=0)
        return self._metric(internal, self.within.all_cells_at(internal, values, average))

    def between(self, values: Floats) -> BetweenLevel:
        return BetweenLevel(self.groups, values, self.within.effects)

    def first_proposals(self, internal: Floats) -> Proposals:
        """As if each unit's rows had confirmed the prior mean. Raises LinAlgError where level 2 has no density."""
        prior, own = self.between(self.cells(internal)).prior, internal[self.within.parameters]
        units, size = prior.mean.shape
        precision = np.diag(np.arange(size) < self.within.random) * (self.rows[:, None, None] / 2 + 4)
        approximation = NormalApproximation(
            prior,
            own,
            value=np.zeros(units),
            gradient=np.zeros((units, size)),
            information=invert(np.eye(size) + precision @ prior.covariance) @ precision,
            parameter_gradient=np.zeros((units, len(own))),
            cross_information=np.zeros((units, size, len(own))),
            parameter_information=np.zeros((len(own), len(own))),
        )
        return Proposals(approximation, np.ones(units), np.zeros((units, 2 * self.within.random)))

    def nodes(self, internal: Floats, proposal: Proposal, rule: Rule, units: tuple[int, ...] = ()) -> Iterator[Nodes]:
        """For these units or else all, a block at a time. Raises LinAlgError where the data have no density."""
        if (rule, units) not in self._nodes:
            count = max(len(units) * rule.size // _BLOCK_NODES, len(units) * len(self.blocks) // self.units) + 1
            blocks = self._blocks(np.array(units), count) if units else self.blocks
            self._nodes[rule, units] = [(one, *rule.nodes_and_weights(self.seeds[one.units])) for one in blocks]
        cells, slopes = self.within.fixed_cells(internal), self.within.slopes(internal)
        for block, nodes, weights in self._nodes[rule, units]:
            report_step()
            yield Nodes(block, cells, slopes, proposal.of_units(block.units), nodes, weights)

    def integrate(
        self, internal: Floats, proposals: Proposals, rule: Rule, *, is_near: bool = False
    ) -> Integration | None:
        """None where the data have no density. The curvature in level 1 is taken from `proposals`.

        If the point `is_near` the one that those were made for, any rule can undo their error by its weights.
        """
        parameters, size = internal[self.within.parameters], len(self.within.effects)
        least_spread = LEAST_SPREAD if rule.points else _LEAST_SPREAD_OF_DRAWS
        parts, remainder = [], np.zeros((len(parameters),) * 2)
        try:
            prior = self.between(self.cells(internal)).prior
            proposal = Proposal.of(proposals.approximation, prior, parameters, self.within.random, least_spread)
            for nodes in self.nodes(internal, proposal, rule._replace(finer=())):
                parts.append(nodes.integral(reweighs=rule.is_fine or is_near, matches_moments=rule.is_fine))
                remainder += nodes.remainder()
            integral = Integral(*map(np.concatenate, zip(*parts, strict=True)))
            for finer, units in rule.finer:
                for nodes in self.nodes(internal, proposal, finer, units):
                    for field, part in zip(integral, nodes.integral(reweighs=True, matches_moments=True), strict=True):
                        field[nodes.units] = part
        except np.linalg.LinAlgError:
            return None

        def approximation(gradient: Floats, information: Floats) -> NormalApproximation:
            return replace(
                proposals.approximation,
                prior=proposal.prior,
                parameters=parameters,
                value=integral.value,
                gradient=gradient[:, :size],
                information=information,
                parameter_gradient=gradient[:, size:],
            )

        relaxation = proposals.relaxation if rule.is_simplex else _relaxed(proposals, integral)
        gradient, held = integral.next_gradient.copy(), 1 - relaxation[:, None]
        gradient[:, :size] += held * (proposal.gradient - gradient[:, :size])
        information = integral.next_information + held[:, None] * (proposal.information - integral.next_information)
        following = Proposals(approximation(gradient, information), relaxation, integral.offset)
        marginal = approximation(integral.gradient, integral.information)
        return Integration(internal, rule, integral, remainder, proposal, marginal, following)


def _relaxed(before: Proposals, integral: Integral) -> Floats:
    """Halved where the offset has turned back by over a third of its length, and doubled where most of it remains."""
    length, along = (before.offset**2).sum(axis=1), (integral.offset * before.offset).sum(axis=1)
    is_comparable = (length > _LEAST_SWING) & ((integral.offset**2).sum(axis=1) < 9 * length)
    factors = np.select([is_comparable & (along < -length / 3), along > 0.7 * length], [0.5, 2.0], 1.0)
    return np.asarray(np.clip(factors * before.relaxation, _LEAST_RELAXATION, 1.0))
