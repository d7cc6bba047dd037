"""The paper's verdict on each edge: by Theorem 1 where it applies, and otherwise by the reduced matrices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..identifiability import BEST_TO_WORST, Status, Verdict, worst
from .network import ModelLike, Network, read_network
from .notation import Markup, Printable, words
from .reduction import Reduction, reduce_matrices
from .theorem import Finding, TheoremOne, theorem_one


@dataclass(frozen=True, repr=False)
class PaperVerdicts(Printable):
    """A finding for each free path, loading and covariance of disturbances. `reduction` is None under Theorem 1."""

    findings: tuple[Finding, ...]
    theorem: TheoremOne
    reduction: Reduction | None

    @property
    def statuses(self) -> dict[str, Status]:
        return {finding.row: finding.status for finding in self.findings}

    @property
    def status(self) -> Status:
        return worst(finding.status for finding in self.findings)

    def lines(self) -> Iterable[Markup]:
        return [words(f"The paper's verdict: {self.status}"), *(finding.markup() for finding in self.findings)]


def paper_verdicts(model: ModelLike) -> PaperVerdicts:
    """The paper's verdict on each free path, loading and covariance of disturbances.

    Parameters
    ----------
    model : str, Model or Specification
        A model of one series, without levels, groups or `rv()`.

    Returns
    -------
    PaperVerdicts

    Raises
    ------
    ModelError
        If the paper's method cannot express the model.
    LimitError
        If the model has too many paths or loops.
    """
    network = read_network(model)
    theorem = theorem_one(network)
    if theorem.applies:
        return PaperVerdicts(theorem.findings, theorem, None)
    reduction = reduce_matrices(network)
    verdicts = _made_symmetric(network, dict(_counted(network, reduction)), dict(reduction.roles))
    findings = (Finding(row, *verdicts[unknown]) for row, unknown in network.unknown_of.items())
    return PaperVerdicts(tuple(findings), theorem, reduction)


def _counted(network: Network, reduction: Reduction) -> Iterator[tuple[str, Verdict]]:
    dummy_of = {e.unknown: network.names[e.source] for e in network.edges if network.names[e.source] in network.dummies}
    for solved in reduction.solved:
        yield solved.parameter, Verdict("global", f"stands alone after reduction ({solved.origin.markup().text})")
    for group in reduction.groups:
        for parameter in group.parameters:
            if len(group):
                reason = f"in a group of {group.size}"
            elif parameter in dummy_of:
                reason = f"an edge of the dummy latent variable {dummy_of[parameter]}, on no path between observed ones"
            else:
                reason = "in no equation: no gain between two observed variables depends on it"
            yield parameter, Verdict(group.status, reason)


def _made_symmetric(network: Network, verdicts: dict[str, Verdict], roles: dict[str, int]) -> dict[str, Verdict]:
    """Where the graph is symmetric, the choice of gains cannot be. The mirror image of a choice is as valid."""
    best: dict[int, str] = {}
    for unknown in sorted(verdicts, key=lambda unknown: BEST_TO_WORST.index(verdicts[unknown].status)):
        best.setdefault(roles[unknown], unknown)
    mirrored = {}
    for unknown, verdict in verdicts.items():
        twin = best[roles[unknown]]
        if verdicts[twin].status != verdict.status:
            reason = f"as for {network.symbols[twin].text}, which a symmetry of the graph exchanges with it"
            mirrored[unknown] = Verdict(verdicts[twin].status, reason)
    return verdicts | mirrored
