"""The result of a fit."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..display.page import frame_table, picture, preformatted
from ..estimation import Fit, estimate_columns, row_names
from ..identifiability.equivalents import find_equivalents
from ..phrases import listed
from ..pictured import Paged
from ..report import Report
from ..system import Floats
from .dynamics import Dynamics
from .judging import Judging, compare, select_lags

__all__ = ["Result", "compare", "select_lags"]


class Result(Dynamics, Judging, Paged):
    """A fitted model. Immutable, and can be pickled."""

    _title = "Fitted model"
    _equivalents: Sequence[Floats]

    def __init__(self, fit: Fit, equivalents: Sequence[Floats] | None = None) -> None:
        if equivalents is None:
            equivalents = find_equivalents(fit.verdicts, fit.theta)
            fit = replace(fit, warnings=(*fit.warnings, _twin_warning(fit, equivalents))) if equivalents else fit
        super().__init__(fit)
        object.__setattr__(self, "_equivalents", equivalents)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._fit, self._equivalents)

    @property
    def report(self) -> Report:
        """The check that preceded the fit."""
        return Report(self._fit.verdicts)

    def equivalent_solutions(self) -> list[pd.DataFrame]:
        """Other admissible estimates that fit any data equally well, apart from signs of latent variables."""
        tables = (pd.DataFrame(estimate_columns(replace(self._fit, theta=theta))) for theta in self._equivalents)
        return [table[["lval", "op", "rval", "Estimate"]] for table in tables]

    def _marks(self) -> dict[str, Any]:
        columns = estimate_columns(self._fit)
        pairs = zip(columns["Estimate"].tolist(), columns["p-value"].tolist(), strict=True)
        return {"estimates": dict(zip(row_names(self._fit), pairs, strict=True))}

    def _page_sections(self) -> dict[str, Callable[[], str]]:
        specification = self.specification
        sections = super()._page_sections() | {
            "Identifiability": self.report._repr_html_,
            "Estimates": self._repr_html_,
        }
        if self._equivalents:
            sections["Equivalent solutions"] = lambda: "".join(map(frame_table, self.equivalent_solutions()))
        sections["Fit statistics"] = lambda: preformatted(self.fit_statistics())
        sections["Explained variance"] = lambda: frame_table(
            self.r_squared().rename_axis("variable").reset_index(name="R-squared")
        )
        tests = (self.test_whiteness, self.test_normality) if specification.max_lag else (self.test_normality,)
        sections["Residual tests"] = lambda: "".join(preformatted(test()) for test in tests)
        if not specification.max_lag:
            return sections
        sections["Roots"] = lambda: frame_table(self.roots().head(12))
        plots: dict[str, Callable[[], Any]] = {
            "Residual autocorrelations": self.plot_residual_autocorrelations,
            "Impulse responses": self.plot_responses,
        }
        plots |= {"Latent trajectories": self.plot_latent} if specification.latent else {}
        plots |= {} if specification.sources else {"Forecast": self.plot_forecast}
        return sections | {title: partial(_plotted, plot, title) for title, plot in plots.items()}


def _plotted(plot: Callable[[], Any], title: str) -> str:
    return picture(plot(), title)


def _twin_warning(fit: Fit, equivalents: Sequence[Floats]) -> str:
    values = fit.layout.row_values
    same = np.all([np.isclose(values(theta), values(fit.theta), rtol=1e-6, atol=0) for theta in equivalents], axis=0)
    names = [row.name for row, is_same in zip(fit.specification.rows, same, strict=True) if not is_same]
    others = "Another admissible solution fits" if len(equivalents) == 1 else f"{len(equivalents)} other solutions fit"
    return (
        f"{others} these or any data equally well, with other values of {listed(names)}. "
        "See result.equivalent_solutions(); only theory or a bound can choose among them."
    )
