"""What a maximum leaves open: the rows that move along flat directions, and the signs of latent variables."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..identifiability import Verdicts
from ..syntax import Specification
from ..system import Floats, VectorFunction
from .fit import is_determined


def unidentified_rows(
    verdicts: Verdicts, table: Specification, theta: Floats, flat: Floats, scales: Floats
) -> tuple[str, ...]:
    """The rows and `:=` names that the check, or the flat directions, leave open. Implicit rows are not listed."""
    found = {*verdicts.unidentifiable, *(n for n, v in verdicts.derived.items() if v.status == "unidentifiable")}
    if not found and not flat.size:
        return ()
    values = {row.name: row.value for row in table.rows if not row.is_implicit}
    values |= {one.name: one.expression for one in table.derived}
    if flat.size:
        determined = is_determined(VectorFunction(list(values.values()), table).jacobian(theta), flat, scales)
        found.update(name for name, is_known in zip(values, determined, strict=True) if not is_known)
    return tuple(name for name in values if name in found)


def conventional_signs(
    verdicts: Verdicts, table: Specification, theta: Floats, is_admissible: Callable[[Floats], bool]
) -> Floats:
    """-1 for the parameters to negate so that each latent variable of open sign has a positive first loading."""
    signs = np.ones(len(theta))
    if not verdicts.sign_flips:
        return signs
    paths = sorted(table.paths, key=lambda row: not row.is_loading)
    values = VectorFunction([row.value for row in paths], table)
    for flip in verdicts.sign_flips:
        flipped = signs * [-1.0 if parameter.name in flip.parameters else 1.0 for parameter in table.parameters]
        before, after = values(theta * signs), values(theta * flipped)
        turned = [i for i, row in enumerate(paths) if row.right in flip.variables and before[i] * after[i] < 0]
        if turned and before[turned[0]] < 0 and is_admissible(theta * flipped):
            signs = flipped
    return signs
