"""What `identify(text, method="mason")` returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import mason
from .display.mason import as_html, as_latex, as_text
from .identifiability import Repair, Status, Verdicts, find_repairs
from .mason.comparison import Comparison, compare
from .pictured import Paged
from .report import Report
from .syntax import Specification

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class MasonReport(Paged):
    """The paper's verdicts, with the exact ones beside them, and the stages that lead to them.

    A stage that the verdicts did not need is computed when first read, and may then be past a limit.
    """

    paper: mason.PaperVerdicts
    verdicts: Verdicts
    _title = "Identifiability by the paper's method"

    @property
    def specification(self) -> Specification:
        """The parameter table that was checked."""
        return self.verdicts.specification

    @property
    def status(self) -> Status:
        """The worst of the paper's verdicts."""
        return self.paper.status

    @property
    def exact_status(self) -> Status:
        """The worst of the exact verdicts."""
        return self.verdicts.status

    @property
    def table(self) -> pd.DataFrame:
        """`status` and `reason` are the paper's, and `status` is "not_assessed" where the paper says nothing."""
        import pandas as pd

        return pd.DataFrame(list(self._rows), columns=list(Comparison._fields)).astype({"differs": bool})

    @property
    def differences(self) -> tuple[str, ...]:
        """The names of the rows on which the two methods differ."""
        return tuple(row.name for row in self._rows if row.differs)

    def repairs(self) -> list[Repair]:
        """The exact check's repairs. The paper offers none.

        Returns
        -------
        list of Repair
        """
        return find_repairs(self.verdicts)

    @property
    def graph(self) -> mason.FrequencyGraph:
        """Stage 1: the model in the frequency domain."""
        return mason.frequency_graph(self.specification)

    def gain(self, source: str, target: str) -> mason.Gain:
        """Mason's gain from one variable to another, with its paths and loops.

        Parameters
        ----------
        source, target : str
            The names of two variables.

        Returns
        -------
        Gain

        Raises
        ------
        OptionError
            If the model has no such variable.
        LimitError
            If the model has too many paths or loops.
        """
        return mason.mason_gain(self.specification, source, target)

    @cached_property
    def gains(self) -> mason.Gains:
        """Stage 2: the gains between observed variables."""
        return mason.mason_gains(self.specification)

    @cached_property
    def equations(self) -> mason.Equations:
        """Stage 3: the identifiability equations."""
        return mason.identifiability_equations(self.specification)

    @cached_property
    def matrices(self) -> mason.Matrices:
        """Stage 4: their matrices, before any reduction."""
        return mason.identifiability_matrices(self.equations)

    @cached_property
    def reduction(self) -> mason.Reduction:
        """Stage 4: the reduced matrices, in groups."""
        return self.paper.reduction or mason.reduce_matrices(self.specification)

    @property
    def theorem(self) -> mason.TheoremOne:
        """Stage 5: whether Theorem 1 applies, and what it says."""
        return self.paper.theorem

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for `json.dumps`.

        Returns
        -------
        dict
        """
        return {
            "method": "mason",
            "status": self.status,
            "exact_status": self.exact_status,
            "theorem_1_applies": self.theorem.applies,
            "differences": list(self.differences),
            "parameters": [row._asdict() for row in self._rows],
        }

    def to_latex(self) -> str:
        """The table and its conclusion, for text mode.

        Returns
        -------
        str
        """
        return as_latex(self._headline, self._rows)

    def __repr__(self) -> str:
        return as_text(self._headline, self._rows)

    def _repr_html_(self) -> str:
        return as_html(self._headline, self._rows)

    def _marks(self) -> dict[str, Any]:
        return Report(self.verdicts)._marks()

    def _page_sections(self) -> dict[str, Callable[[], str]]:
        return Report(self.verdicts)._page_sections() | {"The paper's method": self._repr_html_}

    @cached_property
    def _rows(self) -> tuple[Comparison, ...]:
        return compare(self.paper, self.verdicts)

    @property
    def _headline(self) -> str:
        return f"The paper's method: {self.status}. The exact check: {self.exact_status}."
