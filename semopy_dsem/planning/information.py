"""Power from the expected information, without fitting simulated studies.

The planned study is repeated many times over in one set of pseudo-data, and the fit's own likelihood gives the
information there at the true values. Divided by the repeats, that is the study's. A Wald test of a row with value `v`
and standard error `s` then rejects with the probability that a t variable with noncentrality `v / s` passes its
critical value. The repeats are further units, or days for a series whose groups are periods.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..data import prepare
from ..errors import OptionError, UnidentifiedError
from ..estimation import Fit, design_of, estimates_and_errors, fit_at, row_names, shown_rows
from ..options import normal_multiple
from ..phrases import listed
from ..syntax import Call, Expression, differentiate, evaluate, explicit_model, exponent_of, names_in
from ..system import Floats
from .balanced_draws import BalancedGenerator
from .study import Plan, checked

# Where the moments cannot be exact, this many rows and at least this many units leave errors of about 1%.
_ROWS = 30_000
_LEAST_UNITS = 300
_LARGEST_BLOCK = 1_000
_LEAST_BLOCK = 60
_MOST_GROUP_BLOCKS = 50
_ESTIMATES = 20_000


class ExpectedInformation:
    """Of a plan with this many steps, for one series or for any number of units."""

    def __init__(self, plan: Plan, steps: int, units: int, seed: int) -> None:
        self._plan, self._steps, self._units, self._seed = plan, steps, units, seed
        self._is_panel = units > 1
        self._fits: dict[object, Fit] = {}
        if plan.sources is None and plan.pilot is None:  # otherwise only the data show which sources are traits
            checked(plan.specification, plan.design(steps, units))
        self._values = plan.true_values(steps, units)

    def _draw(self, size: int, blocks: int) -> tuple[pd.DataFrame, BalancedGenerator]:
        plan, repeats = self._plan, size * blocks
        generator = BalancedGenerator(self._seed, size, plan.days or 1)
        return plan.draw(self._steps, self._units, generator, repeats), generator

    @cached_property
    def _pseudo_data(self) -> tuple[pd.DataFrame, int]:
        """With the number of repeats. Each group gets whole blocks of them."""
        plan, rows = self._plan, self._steps * (self._plan.days or 1)
        blocks = sum(plan.shares) // math.gcd(*plan.shares)
        while blocks > _MOST_GROUP_BLOCKS and min(plan.group_sizes(blocks // 2)) >= 10:
            blocks //= 2
        exact_size = max(self._draw(1, max(blocks, 2 * len(plan.shares)))[1].columns_wanted + 1, _LEAST_BLOCK)
        is_linear = not any(row.random for row in plan.specification.rows)
        has_drawn_design = plan.missing_rate or plan.dropout or plan.pilot or plan.sources is not None
        repeats = max(math.ceil(_ROWS / rows), _LEAST_UNITS if self._is_panel else 1)
        if is_linear and exact_size <= _LARGEST_BLOCK and exact_size * blocks <= 2 * repeats:
            size = exact_size
            blocks *= max(repeats // (size * blocks), 1) if has_drawn_design else 1
        else:
            size = math.ceil(repeats / blocks)
        return self._draw(size, blocks)[0], size * blocks

    @cached_property
    def _prepared(self) -> Any:
        plan, frame = self._plan, self._pseudo_data[0]
        options = replace(plan.fit_options(frame), se="observed")
        options = options if self._is_panel else replace(options, intercepts="pooled")
        specification, series = prepare(plan.specification, frame, options)
        return specification, series, options, design_of(specification, series, options)

    def fit(self, units: int) -> Fit:
        """On the pseudo-data, with the rows that a study of this many units gets."""
        specification, series, options, found = self._prepared
        planned = self._plan.design(self._steps, units)
        design = found._replace(waves=planned.waves, units=planned.units, segments=planned.segments)
        rows = explicit_model(specification, design).rows
        if rows not in self._fits:
            verdicts = checked(specification, design if self._is_panel else planned)
            fit = self._fits[rows] = fit_at(verdicts, series, options, self._values, design)
            if undetermined := [name for name in fit.unidentified if name not in verdicts.derived]:
                raise UnidentifiedError(
                    f"At these values no study can determine {listed(undetermined, quote='`')}, as when an instrument "
                    "has no effect or a factor no variance. Give other values."
                )
        return self._fits[rows]

    def true_values(self, units: int) -> pd.Series[float]:
        """Of each free row and `:=` row. Those that were not given, as of the first waves, are the pseudo-data's."""
        fit = self.fit(units)
        is_free = [not row.is_fixed for row in shown_rows(fit)] + [True] * len(fit.table.derived)
        return pd.Series(estimates_and_errors(fit)[0], pd.Index(row_names(fit), name="row"))[is_free]

    def _require_formula(self) -> None:
        plan = self._plan
        if self._is_panel and plan.options.intercepts == "pooled" and plan.between is not None:
            raise OptionError(
                "A pooled fit is biased where units differ, which the formula cannot show. "
                'Leave out between= or intercepts="pooled", or pass method="simulation".'
            )
        has_trend = any(term.function == "trend" for term in plan.specification.terms)
        if not self._is_panel and plan.specification.groups and has_trend:
            raise OptionError('The formula does not cover a trend across periods. Pass method="simulation" to `power`.')

    def table(self, units: int, alpha: float) -> pd.DataFrame:
        self._require_formula()
        fit, inflation = self.fit(units), self._pseudo_data[1] / units
        values, errors = estimates_and_errors(fit)
        errors = errors * math.sqrt(inflation)
        freedom = units - 1 if self._is_panel else math.inf
        power = _rejection_rate(values / errors, freedom, alpha)
        expressions = [*(row.value for row in shown_rows(fit)), *(row.expression for row in fit.table.derived)]
        for i, expression in enumerate(expressions):
            if _is_nonlinear(expression) and np.isfinite(values[i]):
                power[i] = _nonlinear_rejection_rate(expression, fit, inflation, _critical_value(freedom, alpha))
        table = pd.DataFrame({"value": values, "std_err": errors, "power": power}, row_names(fit))
        return table.reindex(self.true_values(units).index)


def _critical_value(freedom: float, alpha: float) -> float:
    from scipy.special import stdtrit

    return normal_multiple(1 - alpha) if math.isinf(freedom) else float(stdtrit(freedom, 1 - alpha / 2))


def _rejection_rate(noncentrality: Floats, freedom: float, alpha: float) -> Floats:
    """By the normal approximation to the noncentral t (Abramowitz and Stegun, 26.7.10)."""
    from scipy.special import ndtr

    critical = _critical_value(freedom, alpha)
    centre, spread = critical * (1 - 1 / (4 * freedom)), math.sqrt(1 + critical**2 / (2 * freedom))
    return np.asarray(ndtr((noncentrality - centre) / spread) + ndtr((-noncentrality - centre) / spread))


def _is_nonlinear(expression: Expression) -> bool:
    return any(names_in(differentiate(expression, name)) for name in names_in(expression))


def _nonlinear_rejection_rate(expression: Expression, fit: Fit, inflation: float, critical: float) -> float:
    """The standard error of a product such as `a*b` moves with the estimates, so these are drawn at random."""
    place = {parameter.name: i for i, parameter in enumerate(fit.table.parameters)}
    names = names_in(expression)
    at = [place[name] for name in names]
    covariance = fit.covariance[np.ix_(at, at)] * inflation
    estimates = np.random.default_rng(0).multivariate_normal(
        fit.theta[at], covariance, _ESTIMATES, check_valid="ignore"
    )

    def function(call: Call, argument: Floats) -> Any:
        return argument ** float(exponent_of(call)) if call.function == "^" else getattr(np, call.function)(argument)

    def at_estimates(part: Expression) -> Floats:
        return np.broadcast_to(evaluate(part, dict(zip(names, estimates.T, strict=True)), float, function), _ESTIMATES)

    with np.errstate(all="ignore"):
        slopes = np.array([at_estimates(differentiate(expression, name)) for name in names])
        errors = np.sqrt(np.einsum("in,ij,jn->n", slopes, covariance, slopes))
        return float(np.mean(np.abs(at_estimates(expression)) > critical * errors))
