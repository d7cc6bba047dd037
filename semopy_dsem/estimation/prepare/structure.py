"""Questions about a model's graph that estimation asks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ...syntax import Row, Specification, substitute
from ...system import Flags, Floats, Layout, System, roots
from ..linear_algebra import triangular_root


def depths(paths: Iterable[Row]) -> dict[str, int]:
    """The longest lag of each variable that is lagged."""
    deepest: dict[str, int] = {}
    for row in paths:
        if row.lag > deepest.get(row.right, 0):
            deepest[row.right] = row.lag
    return deepest


def reachable(specification: Specification, paths: Iterable[Row]) -> Flags:
    """`[i, j]` says whether variable i is j or one of its effects along these paths."""
    position = specification.position
    reach = np.eye(len(position), dtype=np.bool_)
    edges = [(position[row.left], position[row.right]) for row in paths if not row.is_zero]
    for effect, cause in edges:
        reach[effect, cause] = True
    for middle in {effect for effect, _ in edges} & {cause for _, cause in edges}:
        reach[reach[:, middle]] |= reach[middle]
    return reach


def tainted(specification: Specification, reach: Flags) -> Flags:
    """`[j, i]` says whether i's disturbance, or one that covaries with it, reaches variable j."""
    position, taint = specification.position, reach.copy()
    for row in specification.covariances:
        if not row.is_variance and not row.is_zero:
            left, right = position[row.left], position[row.right]
            taint[:, left] |= reach[:, right]
            taint[:, right] |= reach[:, left]
    return taint


def generic_system(specification: Specification, seed: int) -> System:
    """The system at a random point with small coefficients."""
    layout = Layout(specification)
    size = 0.5 / max(1, len(specification.paths)) ** 0.5
    return layout.system(
        layout.row_values(np.random.default_rng(seed).uniform(0.3, 1, len(specification.parameters)) * size)
    )


def unit_root_variables(specification: Specification) -> tuple[str, ...]:
    """The variables of each feedback group that the text itself keeps from being stationary."""
    position = specification.position
    suspects = {position[row.left] for row in specification.paths if row.lag and not isinstance(row.value, str)}
    if not suspects:
        return ()
    reach = reachable(specification, specification.paths)
    systems = [generic_system(specification, seed) for seed in (0, 1)]
    found: set[int] = set()
    for group in {tuple(np.flatnonzero(reach[i] & reach[:, i]).tolist()) for i in suspects}:
        try:
            one, other = (roots(system, group) for system in systems)
        except np.linalg.LinAlgError:
            continue
        outside = one[np.abs(one) > 1 - 1e-5]
        if np.any(np.abs(outside[:, None] - other) < 1e-4):
            found.update(group)
    return tuple(specification.variables[i] for i in sorted(found))


def independent_columns(matrix: Floats, tolerance: float = 1e-6) -> list[int]:
    """The columns that are not combinations of earlier ones, to within this share of their length."""
    if not matrix.size:
        return []
    root = triangular_root(matrix)
    basis, kept = np.zeros((len(root), 0)), []
    for i, column in enumerate(root.T):
        rest = column - basis @ (basis.T @ column)
        length = np.linalg.norm(rest)
        if length > tolerance * np.linalg.norm(column):
            basis = np.column_stack([basis, rest / length])
            kept.append(i)
    return kept


def with_values(specification: Specification, values: Mapping[str, float]) -> Specification:
    """The specification with these parameters fixed, and without its `:=` rows."""
    if not values:
        return specification
    numbers = {name: Fraction(value if abs(value) > 1e-100 else 0) for name, value in values.items()}
    return replace(
        specification,
        rows=tuple(row._replace(value=substitute(row.value, numbers)) for row in specification.rows),
        parameters=tuple(parameter for parameter in specification.parameters if parameter.name not in values),
        derived=(),
        inequalities=tuple(
            rule._replace(expression=substitute(rule.expression, numbers)) for rule in specification.inequalities
        ),
    )
