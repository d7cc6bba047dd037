"""The table of a panel, rewritten in parameters in which its likelihood has no boundary, pole or ridge.

The free covariance of the unit means becomes loadings on standard normal factors, `u = U f` with `U` symmetric, and so
stays positive semidefinite. Where the paths are the same in every wave, the factors enter the equations instead, as
random intercepts `eta`, which stay finite as a root passes through 1:

    y[t] = sum(B[k] y[t - k]) + eta + e[t],   u = inv(I - sum(B)) eta.

The table regresses the first waves on the unit means, which fails where those have little variance. If each unit starts
once, the regression is turned round (Wooldridge 2005, Journal of Applied Econometrics 20): the disturbances `xi` of the
first waves, and of unrestricted sources, become level 2 variables, and `eta = P xi + H f`. With days, `eta = H f` and
the first waves load on `f`.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Literal, TypeAlias

from ...syntax import ONE, Design, Level, Parameter, Row, Specification

Form: TypeAlias = Literal["root", "intercepts", "starts first"]

# No name or label in a model text can hold a backtick.
STANDARDISED = "`standardised"
# A source or a first wave may be an exact function of the rest, as an age or an untreated baseline is.
LEAST_SHARE_UNEXPLAINED = 1e-4


def form_for(table: Specification, design: Design, start: str) -> Form:
    """The factors enter the equations only where all later waves share their paths, and each first one has its own."""
    last_start = (row for row in table.covariances if row.wave == table.start_waves and row.is_variance)
    is_seasonal = table.start_waves > 2 and not any(row.value == row.name for row in last_start)
    has_paths_by_wave = table.source_form == "centred second order" or "paths" in design.by_wave
    if is_seasonal or has_paths_by_wave or design.has_periods or start not in ("conditional", "none"):
        return "root"
    return "intercepts" if design.has_days else "starts first"


def factor_of(name: str) -> str:
    return f"`factor {name}"


def disturbance_of(name: str, wave: int | None) -> str:
    return f"`disturbance {name} {wave}"


def free_equations(table: Specification) -> list[tuple[str, int]]:
    """The variables and waves whose equations are regressions on all that came before, in order."""
    found = {(row.left, row.wave) for row in table.rows if row.is_cross_level and row.right in table.variables}
    found |= {(row.left, row.wave) for row in table.covariances if row.wave and row.wave <= table.start_waves}
    waves = range(1, table.last_wave + 1)
    return [(name, wave) for wave in waves for name in table.start_variables if (name, wave) in found]


def with_factors(table: Specification, means: tuple[str, ...], form: Form) -> Specification:
    """The same parameters, of which the covariances of `means` and the paths from them are now loadings."""
    assert table.between is not None
    moved = free_equations(table) if form == "starts first" else []
    rows, roots = [], set()
    for row in table.rows:
        own = row._replace(label=STANDARDISED, is_implicit=True)
        if row.level == 2 and row.kind == "covariance" and row.left in means:
            roots.add(row.value)
            loading = own._replace(kind="path", level=2 if form == "root" else 1, is_cross_level=form != "root")
            for name, other in dict.fromkeys([(row.left, row.right), (row.right, row.left)]):
                rows.append(loading._replace(left=name, right=factor_of(other)))
        elif row.kind == "covariance" and (row.left, row.wave) in moved:
            left, right = disturbance_of(row.left, row.wave), disturbance_of(row.right, row.wave)
            rows.append(own._replace(left=left, right=right, level=2, wave=None))
            if row.is_variance:
                rows.append(own._replace(value=Fraction(LEAST_SHARE_UNEXPLAINED)))
                rows.append(own._replace(kind="path", right=left, value=ONE, is_cross_level=True))
        elif form == "root" or not (row.level == 2 or row.is_cross_level) or row.right not in table.variables:
            rows.append(row)
        elif (row.left, row.wave) in moved:
            rows.append(own._replace(left=row.right, right=disturbance_of(row.left, row.wave), wave=None))
        elif row.wave is not None:
            rows.append(own._replace(right=factor_of(row.right)))
    factors = tuple(map(factor_of, means))
    rows += [Row("covariance", name, name, 0, ONE, STANDARDISED, level=2) for name in factors]
    latent = (*factors, *(disturbance_of(*equation) for equation in moved))
    kept = tuple(name for name in table.between.variables if form == "root" or name not in table.variables)
    return replace(
        table,
        rows=tuple(rows),
        parameters=tuple(Parameter(one.name) if one.name in roots else one for one in table.parameters),
        between=Level((*latent, *kept), latent),
    )
