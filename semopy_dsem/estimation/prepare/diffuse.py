"""What the diffuse start of variables with a written unit root absorbs.

A flat prior on the first states leaves the likelihood unchanged when any solution of the homogeneous equations, such as
a constant, a line or a fixed seasonal pattern, is added to the data (de Jong 1991, Annals of Statistics 19). The
least squares solution is taken out beforehand, so that rounding does not depend on it either.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ...graph import descendants, longest_lags
from ...syntax import Specification
from ...system import Floats, Integers, companion_matrix
from .structure import generic_system

_LARGEST_GROWTH = 1e15


def absorbed_trends(
    specification: Specification, diffuse: tuple[str, ...], values: Floats, bounds: Integers
) -> Floats | None:
    """(grid rows, variables): in each segment, the solution nearest to `values` that holds for any parameters."""
    paths, lagged = [row for row in specification.paths if not row.is_zero], longest_lags(specification.paths)
    moved: set[str] = set()
    for name in diffuse:
        effects = descendants(paths, [name])
        if all(row.is_fixed for row in paths if row.right in effects) and effects.intersection(lagged) <= set(diffuse):
            moved |= effects
    slots = [slot for slot, name in enumerate(specification.observed) if name in moved]
    if not slots:
        return None
    places = [place for place, name in enumerate(specification.variables) if name in moved]
    transition, newest = companion_matrix(generic_system(specification, 0).among(places), least_depth=1)
    solutions = np.empty((np.diff(bounds).max(), len(places), len(transition)))
    solutions[0] = transition[newest]
    for step in range(1, len(solutions)):
        solutions[step] = solutions[step - 1] @ transition
    if not np.abs(solutions).max() < _LARGEST_GROWTH:
        return None
    observed = solutions[:, [specification.variables[place] not in specification.latent for place in places]]
    trends = np.zeros((len(values), len(specification.variables)))
    for begin, end in pairwise(bounds.tolist()):
        cells = values[begin:end, slots]
        seen = ~np.isnan(cells)
        basis = observed[: end - begin][seen]
        lengths = np.maximum(np.linalg.norm(basis, axis=0), 1e-300)
        first_states = np.linalg.lstsq(basis / lengths, cells[seen], rcond=1e-12)[0] / lengths
        trends[begin:end, places] = solutions[: end - begin] @ first_states
    return trends
