"""Beside a variance that differs between units, it is the correlation that all units share."""

from __future__ import annotations

from collections import Counter

from ...errors import ModelError
from ...syntax import Row, Specification, names_in


def scaled_covariances(table: Specification) -> dict[Row, list[Row]]:
    """The level 1 covariances beside random variances, each with those variances."""
    random = {(row.left, row.group): row for row in table.covariances if row.random is not None}
    uses = Counter(name for row in table.rows for name in names_in(row.value))
    scaled = {}
    for row in table.covariances:
        if row.level == 2 or row.is_variance or row.is_zero:
            continue
        is_at_start = row.wave is not None and row.wave <= table.start_waves
        sides = [name for name in (row.left, row.right) if not (is_at_start and name in table.start_variables)]
        if variances := [random[name, row.group] for name in sides if (name, row.group) in random]:
            if not isinstance(row.value, str) or uses[row.value] > 1:
                raise ModelError(
                    f"`{row.name}` cannot be fixed or tied, because the variance of '{variances[0].left}' differs "
                    "between units and the covariance changes with it. Leave it free, or fix it at 0."
                )
            scaled[row] = variances
    return scaled
