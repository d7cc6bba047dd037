"""Granger tests: whether one variable's past helps to predict another, given the past of all the rest.

That is a question about the reduced form `(I - C)^-1 Bk`, so a lag that acts through a simultaneous path counts.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from ..errors import OptionError
from ..estimation import Fit
from ..graph import reachable
from ..options import require_choice
from ..phrases import listed
from ..system import multipliers
from .chi_square import ChiSquareTest
from .columns import has_latent_dynamics
from .wald import wald


class _ReducedForm:
    def __init__(self, fit: Fit) -> None:
        specification, layout, system = fit.specification, fit.layout, fit.system
        self.fit, self.position = fit, specification.position
        self.caveat = ", given the past of the latent variables too" if has_latent_dynamics(specification) else ""
        reach = reachable(specification, (row for row in specification.paths if not row.lag))
        self.response = multipliers(system.paths[0], reach)
        self.coefficients = self.response @ system.paths
        present = np.zeros(system.paths.shape)
        at = layout.path_rows[[not row.is_zero for row in specification.paths]]
        present[layout.lag_slot[at], layout.left[at], layout.right[at]] = 1.0
        self.exists = reach @ present > 0
        self.exists[0] = False
        rows, parameters, slopes = layout.row_values.jacobian_entries(fit.theta)
        is_path = np.isin(rows, layout.path_rows)
        rows, self.parameters, self.slopes = rows[is_path], parameters[is_path], slopes[is_path]
        self.left, self.right, self.slot = layout.left[rows], layout.right[rows], layout.lag_slot[rows]

    def test(self, causes: Sequence[str], effects: Sequence[str]) -> ChiSquareTest:
        past, present = listed(causes, quote="`"), listed(effects, quote="`")
        hypothesis = f"the past of {past} does not help to predict {present}{self.caveat}"
        to, of = (np.array([self.position[name] for name in names]) for names in (effects, causes))
        slots, i, j = np.nonzero(self.exists[:, to[:, None], of])
        if not len(slots):
            return ChiSquareTest(hypothesis, note="The model assumes this. Add the lagged path to test it.")
        slots, to, of = slots[:, None], to[i, None], of[j, None]
        near = np.flatnonzero((self.slot == 0) | (self.right == of).any(axis=0))
        slot, right = self.slot[near], self.right[near]
        carried = np.where(slot == 0, self.coefficients[slots, right, of], (slot == slots) & (right == of))
        terms = self.response[to, self.left[near]] * carried * self.slopes[near]
        moving = terms.any(axis=0)
        if not terms.any(axis=1).all():
            return ChiSquareTest(hypothesis, note="The model fixes this effect at a value other than zero.")
        used, places = np.unique(self.parameters[near][moving], return_inverse=True)
        slopes = np.zeros((len(used), len(slots)))
        np.add.at(slopes, places, terms[:, moving].T)
        return wald(self.fit, hypothesis, self.coefficients[slots, to, of].ravel(), slopes.T, used)


def granger_test(fit: Fit, cause: str | Iterable[str], effect: str | Iterable[str]) -> ChiSquareTest:
    specification = fit.specification
    causes, effects = _names("cause", cause, specification.variables), _names("effect", effect, specification.modelled)
    return _ReducedForm(fit).test(causes, effects)


def _names(argument: str, given: str | Iterable[str], known: Sequence[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names:
        raise OptionError(f"{argument} is empty. Name at least one variable.")
    for name in names:
        require_choice(argument, name, known)
    return list(dict.fromkeys(names))


def granger_table(fit: Fit) -> pd.DataFrame:
    """Every pair of different variables that the model links over time. Indicators stand for their factors."""
    specification, reduced = fit.specification, _ReducedForm(fit)
    names = specification.variables
    structural = {row.left for row in specification.paths if not row.is_loading}
    rows = []
    for cause, effect in zip(*np.nonzero(reduced.exists.any(axis=0).T), strict=True):
        if cause != effect and names[effect] in structural:
            test = reduced.test([names[cause]], [names[effect]])
            rows.append((names[cause], names[effect], test.statistic, test.df, test.pvalue, test.note))
    table = pd.DataFrame(rows, columns=["cause", "effect", "statistic", "df", "pvalue", "note"])
    return table if rows else table.astype(dict.fromkeys(["statistic", "df", "pvalue"], float))
