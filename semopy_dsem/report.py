"""The result of the exact check."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .display.page import preformatted
from .display.verdicts import Section, as_html, as_text, headline, sections
from .identifiability import (
    Ambiguity,
    Confounding,
    Repair,
    Status,
    TwinExample,
    Verdict,
    Verdicts,
    find_repairs,
    judge_effect,
)
from .pictured import Paged
from .syntax import Specification

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = ("lval", "op", "rval", "label", "status", "reason")


@dataclass(frozen=True, repr=False, eq=False)
class Report(Paged):
    """Which parameters the data can determine, why, and how to repair the rest. Immutable, and can be pickled."""

    _verdicts: Verdicts
    _title = "Identifiability"

    @property
    def specification(self) -> Specification:
        return self._verdicts.specification

    @property
    def status(self) -> Status:
        """The worst verdict of any parameter."""
        return self._verdicts.status

    @property
    def table(self) -> pd.DataFrame:
        """One row for each parameter that is not fixed, and for each `:=` row."""
        import pandas as pd

        return pd.DataFrame(self._records(), columns=list(_COLUMNS))

    @property
    def confounded(self) -> tuple[Confounding, ...]:
        """The groups of unidentifiable parameters."""
        return self._verdicts.confoundings

    @property
    def ambiguities(self) -> tuple[Ambiguity, ...]:
        """The groups of `local` parameters."""
        return self._verdicts.ambiguities

    def effect(self, cause: str, effect: str, lag: int | str = 0) -> Verdict:
        """The verdict on the total effect after `lag` steps, or with `lag="long-run"` on its sum over all lags."""
        return judge_effect(self._verdicts, cause, effect, lag)

    def repairs(self) -> list[Repair]:
        """A few smallest changes that make the model identified, best first."""
        return list(self._repairs)

    def twins(self) -> list[pd.DataFrame]:
        """Two admissible sets of values with the same law, for each ambiguity beyond a sign where they were found."""
        import pandas as pd

        examples = filter(None, self._examples.values())
        return [pd.DataFrame.from_dict(dict(example), orient="index", columns=["one", "other"]) for example in examples]

    def to_dict(self) -> dict[str, Any]:
        """Everything in the report, in types that JSON has."""
        return {
            "status": self.status,
            "parameters": [dict(zip(_COLUMNS, record, strict=True)) for record in self._records()],
            "confounded": [group._asdict() for group in self.confounded],
            "ambiguities": [group._asdict() | {"example": self._examples.get(group)} for group in self.ambiguities],
            "repairs": [repair._asdict() for repair in self._repairs],
        }

    def __repr__(self) -> str:
        return as_text(headline(self._verdicts), self._sections())

    def _repr_html_(self) -> str:
        return as_html(headline(self._verdicts), self._sections())

    def _marks(self) -> dict[str, Any]:
        return {"verdicts": {name: verdict.status for name, verdict in self._verdicts.rows.items()}}

    def _page_sections(self) -> dict[str, Callable[[], str]]:
        parts = super()._page_sections() | {"Verdicts": self._repr_html_}
        if self._repairs:
            parts["The first repair in full"] = lambda: preformatted(self._repairs[0].description.strip())
        return parts

    def _sections(self) -> list[Section]:
        return list(sections(self._verdicts, self._repairs, self._examples))

    def _records(self) -> list[tuple[str, ...]]:
        specification, verdicts = self._verdicts.specification, self._verdicts
        free = (row for row in specification.rows if not row.is_fixed)
        return [
            *((row.left, row.op, row.rval, row.label or "", *verdicts.rows[row.name]) for row in free),
            *((row.name, ":=", row.text, row.name, *verdicts.derived[row.name]) for row in specification.derived),
        ]

    @cached_property
    def _repairs(self) -> tuple[Repair, ...]:
        return tuple(find_repairs(self._verdicts))

    @cached_property
    def _examples(self) -> dict[Ambiguity, TwinExample | None]:
        beyond_signs = [group for group in self.ambiguities if not group.only_signs]
        if not beyond_signs:
            return {}
        from .identifiability.equivalents import find_examples

        return dict(zip(beyond_signs, find_examples(self._verdicts, beyond_signs), strict=True))
