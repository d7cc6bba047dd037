"""The model, and the two things to do with it: check and fit."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, overload

import networkx as nx

from .display.verdicts import refusal_text
from .errors import DsemWarning, ModelError, OptionError, UnidentifiedError
from .graph import build_graph, unroll, write_graph
from .identifiability import DEFAULT_TIMEOUT, Verdicts, check
from .interop import Drawable, describe_semopy_model, to_semopy
from .options import BY_WAVE, GROUP_EQUAL, as_choices, require_choice
from .pictured import Pictured
from .report import Report
from .syntax import Specification, names_in, read_model

if TYPE_CHECKING:
    import pandas as pd

    from .mason_report import MasonReport
    from .result import Result


class Model(Drawable, Pictured):
    """A dynamic structural equation model, from its text or from a networkx graph."""

    def __init__(self, description: str | nx.DiGraph[Any]) -> None:
        self._specification = read_model(write_graph(description) if isinstance(description, nx.Graph) else description)
        self._verdicts: Verdicts | None = None
        self._latest: Result | None = None

    def __repr__(self) -> str:
        return f"Model({self.description!r})"

    @property
    def specification(self) -> Specification:
        """The parameter table, with every default added."""
        return self._specification

    @property
    def description(self) -> str:
        return self._specification.text

    @property
    def graph(self) -> nx.MultiDiGraph[str]:
        """A new graph on each access. Edges run from cause to effect and carry `lag`, `label` and `value`."""
        return build_graph(self._specification)

    def unroll(self, steps: int) -> nx.DiGraph[tuple[str, int]]:
        """The graph over `steps` time steps, with nodes `(variable, t)`."""
        return unroll(self._specification, steps)

    @overload
    def identify(self, method: Literal["exact"] = ..., **options: Any) -> Report: ...
    @overload
    def identify(self, method: Literal["mason"], **options: Any) -> MasonReport: ...
    def identify(self, method: Any = "exact", **options: Any) -> Any:
        """The same as `identify(model, ...)`."""
        return identify(self, method, **options)

    def simulate(self, steps: int, **options: Any) -> pd.DataFrame:
        """The same as `simulate(text, steps, ...)`."""
        return simulate(self, steps, **options)

    def fit(
        self,
        frame: pd.DataFrame,
        time: str | None = None,
        unit: str | None = None,
        day: str | None = None,
        intercepts: str = "random",
        missing: str = "ml",
        initial: str | None = None,
        se: str | None = None,
        allow_unidentified: bool = False,
        *,
        feedback: bool = True,
        by_wave: str | Sequence[str] = (),
        group: str | None = None,
        group_equal: str | Sequence[str] = (),
        interval: str | float | timedelta | None = None,
        allow_extremes: bool = False,
        progress: bool | None = None,
    ) -> Result:
        """Checks the model, then estimates it by maximum likelihood. docs/estimation.md explains the options."""
        from .estimation import FitOptions, fit_frame
        from .result import Result

        options = FitOptions(
            time,
            unit,
            day,
            intercepts,
            missing,
            initial,
            se or "observed",
            allow_unidentified,
            feedback=feedback,
            by_wave=as_choices("by_wave", by_wave, BY_WAVE),
            group=group,
            group_equal=as_choices("group_equal", group_equal, GROUP_EQUAL),
            interval=interval,
            allow_extremes=allow_extremes,
            progress=progress,
        )
        result = self._latest = Result(fit_frame(self._checked_for(frame, allow_unidentified), frame, options))
        for message in result.warnings:
            warnings.warn(message, DsemWarning, stacklevel=2)
        return result

    def fit_units(
        self,
        frame: pd.DataFrame,
        unit: str | None = None,
        *,
        n_jobs: int | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Fits each unit of a panel on its own, into one tidy table. `options` are those of `fit`."""
        from .estimation import FitOptions, fit_units

        settings = FitOptions(unit=unit, **options)
        return fit_units(self._checked_for(frame, settings.allow_unidentified), frame, settings, n_jobs, progress)

    def to_semopy(
        self,
        frame: pd.DataFrame,
        time: str | None = None,
        unit: str | None = None,
        day: str | None = None,
        intercepts: str | None = None,
        missing: str | None = None,
    ) -> Any:
        """A fitted `semopy.Model` on lagged columns. It pools units and drops incomplete rows: see docs/semopy.md."""
        return to_semopy(self._checked_for(frame, False).specification, frame, time, unit, day, intercepts, missing)

    def inspect(self, std_est: bool = False) -> pd.DataFrame:
        """The estimates of the latest fit."""
        return self.last_result.inspect(std_est=std_est)

    @property
    def last_result(self) -> Result:
        if self._latest is None:
            raise OptionError("This model has not been fitted. Call `model.fit(frame)` first.")
        return self._latest

    def _check(self) -> Verdicts:
        if self._verdicts is None:
            self._verdicts = check(self._specification)
        return self._verdicts

    def _checked_for(self, frame: pd.DataFrame, allow_unidentified: bool) -> Verdicts:
        self._refuse_interactions(set(getattr(frame, "columns", ())))
        verdicts = self._check()
        # A latent random walk absorbs an intercept that the user never asked for. The fit sets it to zero and says so.
        unasked = {row.name for row in self._specification.intercepts if not row.is_written}
        if not allow_unidentified and not unasked.issuperset(verdicts.unidentifiable):
            raise UnidentifiedError(refusal_text(verdicts, Report(verdicts).repairs()))
        return verdicts

    def _refuse_interactions(self, columns: set[object]) -> None:
        """In `y ~ x*z` only the data show that x was meant as a variable, not as a label."""
        specification = self._specification
        suspects = [row for row in specification.paths if row.label is not None and row.label in columns]
        expressions = [row.expression for row in specification.derived]
        expressions += [row.expression for row in specification.inequalities]
        for suspect in suspects:
            others = [*expressions, *(row.value for row in specification.rows if row is not suspect)]
            if suspect.value == suspect.label and not any(suspect.label in names_in(other) for other in others):
                raise ModelError(
                    f"`{suspect.label}*{suspect.rval}` in the equation of {suspect.left} labels a coefficient, but "
                    f"`{suspect.label}` is also a column of the data. For an interaction, compute the product as a "
                    "column; for a label, choose another name."
                )


@overload
def identify(
    model: object, method: Literal["exact"] = ..., *, timeout: float = ..., variances: str = ..., seed: int = ...
) -> Report: ...
@overload
def identify(
    model: object, method: Literal["mason"], *, timeout: float = ..., variances: str = ..., seed: int = ...
) -> MasonReport: ...
def identify(
    model: object, method: str = "exact", *, timeout: float = DEFAULT_TIMEOUT, variances: str = "free", seed: int = 0
) -> Report | MasonReport:
    """Which parameters the data can determine, for a text, a graph, a Model or a semopy model.

    After `timeout` seconds, parameters not yet proved `global` or `local` stay `at_least_local`. `variances="known"`
    takes every free variance as 1. `seed` picks the random point at which the proof is carried out.
    """
    require_choice("method", method, ("exact", "mason"))
    require_choice("variances", variances, ("free", "known"))
    model = _as_model(model)
    known = variances == "known"
    specification = read_model(model.description, known_variances=True) if known else model.specification

    def exact() -> Verdicts:
        is_default = (known, timeout, seed) == (False, DEFAULT_TIMEOUT, 0)
        return model._check() if is_default else check(specification, timeout, seed)

    if method == "exact":
        return Report(exact())
    from .mason import paper_verdicts
    from .mason_report import MasonReport

    return MasonReport(paper_verdicts(specification), exact())


def simulate(model: object, steps: int, **options: Any) -> pd.DataFrame:
    """Data from a model whose values are given, for planning a study. docs/dynamics.md lists the options."""
    from .dynamics import simulate_model

    return simulate_model(_as_model(model).specification, steps, **options)


def _as_model(model: object) -> Model:
    if isinstance(model, Model):
        return model
    description: Any = model if isinstance(model, str | nx.Graph) else describe_semopy_model(model)
    return Model(description)
