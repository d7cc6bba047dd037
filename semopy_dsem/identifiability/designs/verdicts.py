"""What the check of a designed study finds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from ...syntax import Design, Specification
from ..verdicts import Status, Verdicts, worst
from .horizon import WideVerdicts


@dataclass(frozen=True, kw_only=True)
class DesignVerdicts(Verdicts):
    """`specification` is the explicit table of `text` under `design`.

    Its implicit rows have verdicts too, but only the others count for the status, confoundings and ambiguities.
    """

    text: Specification
    design: Design
    wide: WideVerdicts

    @property
    def written(self) -> Specification:
        return self.text

    @cached_property
    def _shown(self) -> list[str]:
        return [row.name for row in self.specification.rows if not row.is_fixed and not row.is_implicit]

    @property
    def status(self) -> Status:
        return worst(self.rows[name].status for name in self._shown)

    @property
    def unidentifiable(self) -> tuple[str, ...]:
        return tuple(name for name in self._shown if self.rows[name].status == "unidentifiable")

    def regime(self, level: int = 1, group: str | None = None, wave: int | None = None) -> Verdicts:
        """The same evidence, for the rows that the text asks for at one level, in one group and in one wave."""
        regime = self.specification.regime(level, group, wave)
        rows = tuple(row for row in regime.rows if not row.is_implicit and not row.is_cross_level)
        return Verdicts(replace(regime, rows=rows), self.rows, self.derived, (), (), self.sign_flips, self.evidence)
