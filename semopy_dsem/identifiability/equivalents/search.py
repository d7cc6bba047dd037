"""Real, admissible parameter values that are equivalent to given ones, by a numerical search.

The verdicts never rest on this. They say how many solutions there are; this shows some of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...syntax import Row, names_in
from ...system import Floats, Layout, VectorFunction, roots
from ..local.jacobian_rank import analyse_rank
from ..verdicts import Ambiguity, TwinExample, Verdicts
from .spectral_distance import DistrictLaw

_EFFORT = 3_000_000  # counted in DistrictLaw.cost and not by a clock, so that a busy machine finds the same
_STARTS_AFTER_FIT = 150
_EXAMPLE_POINTS, _STARTS_FOR_EXAMPLE = 12, 9
_SAME_LAW, _SAME_VALUE = 1e-9, 1e-5


class _ExhaustedError(Exception):
    pass


class _Search:
    def __init__(self, verdicts: Verdicts) -> None:
        self.verdicts, self.specification = verdicts, verdicts.specification
        self.blocks = analyse_rank(self.specification, "equivalents").blocks
        self.layout = Layout(self.specification)
        parameters = self.specification.parameters
        self.index = {parameter.name: i for i, parameter in enumerate(parameters)}
        self.lower, self.upper = np.array([(parameter.lower, parameter.upper) for parameter in parameters]).T
        self.inequalities = VectorFunction(
            [row.expression for row in self.specification.inequalities], self.specification
        )
        rows = self.specification.rows
        self.is_variance = self._mask(row for row in rows if row.is_variance)
        self.is_path = self._mask(self.specification.paths)
        self.effort = 0
        self.random = np.random.default_rng(0)

    def _mask(self, rows: Iterable[Row]) -> Any:
        names = {name for row in rows for name in names_in(row.value)}
        return np.array([name in names for name in self.index])

    def is_admissible(self, theta: Floats) -> bool:
        values = self.layout.row_values(theta)
        slack = 1e-7 * np.abs(theta)
        if not (
            np.isfinite(values).all() and (self.lower - slack <= theta).all() and (theta <= self.upper + slack).all()
        ):
            return False
        omega = self.layout.system(values).omega
        listed = np.flatnonzero(np.diag(omega))
        scale = np.sqrt(np.abs(np.diag(omega)[listed]))
        correlations = omega[np.ix_(listed, listed)] / np.outer(scale, scale)
        return bool(
            (self.inequalities(theta) >= -1e-9).all() and np.linalg.eigvalsh(correlations).min(initial=0) > -1e-7
        )

    def is_stable(self, theta: Floats) -> bool:
        """Unit roots are allowed, since the text may fix them."""
        system = self.layout.system(self.layout.row_values(theta))
        return bool(np.abs(roots(system, range(self.layout.size))).max(initial=0) < 1 + 1e-6)

    def random_point(self) -> Floats | None:
        is_covariance = self._mask(self.specification.covariances)
        is_lagged = self._mask(row for row in self.specification.paths if row.lag)
        for attempt in range(40):
            theta = self.random.choice([-1, 1], len(self.index)) * self.random.uniform(0.3, 0.9, len(self.index))
            theta *= np.where(is_covariance, 0.4, 1) * np.where(is_covariance | is_lagged, 0.9**attempt, 1)
            theta = np.where(self.is_variance, self.random.uniform(0.5, 1.5, len(theta)), theta)
            inside = self.random.uniform(0.1, 0.9, len(theta)) * np.minimum(self.upper - self.lower, 1)
            theta = np.round(theta, 2 + attempt // 10)
            theta = np.where(
                theta <= self.lower, self.lower + inside, np.where(theta >= self.upper, self.upper - inside, theta)
            )
            if self.is_admissible(theta) and self.is_stable(theta):
                return theta
        return None

    def twins(self, theta: Floats, ambiguity: Ambiguity, starts: int) -> Iterator[Floats]:
        """Admissible ones that differ from `theta`, and from each other, by more than the signs of latent variables."""
        from scipy.optimize import least_squares

        rows = self.specification.rows
        differing = [i for i, row in enumerate(rows) if row.name in ambiguity.rows]
        block = next(block for block in self.blocks if set(names_in(rows[differing[0]].value)) & set(block.parameters))
        doubtful = (row for row in rows if not row.is_fixed and self.verdicts.rows[row.name].status != "global")
        moving = sorted({self.index[n] for row in doubtful for n in names_in(row.value) if n in block.parameters})
        laws = [DistrictLaw(district, self.specification, theta) for district in block.districts]
        sizes = {name: size for law in laws for name, size in law.natural_sizes().items()}
        scale = np.array([sizes[self.specification.parameters[i].name] for i in moving])

        def point(standardised: Floats) -> Floats:
            moved = theta.copy()
            moved[moving] = standardised * scale
            return moved

        def distance(standardised: Floats, may_whiten: bool = True) -> Floats:
            self.effort -= sum(law.cost for law in laws)
            if self.effort <= 0:
                raise _ExhaustedError
            return np.concatenate([law.distance(point(standardised), may_whiten) for law in laws])

        known = [self.layout.row_values(theta)[differing]]
        most = ambiguity.solutions >> len(ambiguity.signs) if ambiguity.solutions else starts
        for start in islice(self._starts(theta[moving] / scale, moving), starts):
            if len(known) >= most or self.effort <= 0:
                return
            try:
                found = least_squares(distance, start, method="trf", xtol=1e-13, ftol=1e-5, gtol=1e-14, max_nfev=40).x
                if not np.abs(distance(found, may_whiten=False)).max() < _SAME_LAW:
                    continue
                if not all(law.keeps_poles(point(found)) for law in laws):
                    continue
            except (np.linalg.LinAlgError, ValueError, _ExhaustedError):  # ValueError: no finite spectrum at the start
                continue
            twin = self._with_signs_of(theta, point(found))
            values = self.layout.row_values(twin)[differing]
            if not any(np.allclose(values, other, rtol=_SAME_VALUE, atol=0) for other in known):
                known.append(values)
                if self.is_admissible(twin):
                    yield twin

    def _starts(self, standardised: Floats, moving: Sequence[int]) -> Iterator[Floats]:
        """Of usual size, of any size, and near the given values, in turn."""
        size, random = len(moving), self.random
        is_variance, is_path = self.is_variance[moving], self.is_path[moving]
        while True:
            for paths in (random.normal(0, 0.7, size), random.standard_cauchy(size)):
                yield np.where(is_variance, random.uniform(0.2, 1, size), np.where(is_path, paths, standardised))
            signs = np.where(is_variance | (random.random(size) < 0.8), 1, -1)
            yield standardised * signs * np.exp(random.normal(0.3, 1, size))

    def _with_signs_of(self, theta: Floats, twin: Floats) -> Floats:
        for flip in self.verdicts.sign_flips:
            odd = [self.index[name] for name in flip.parameters]
            leader = next((i for i in odd if self.lower[i] >= 0 or self.upper[i] <= 0), odd[0])
            twin[odd] *= 1 if twin[leader] * theta[leader] >= 0 else -1
        return twin


def find_examples(verdicts: Verdicts, ambiguities: Sequence[Ambiguity]) -> list[TwinExample | None]:
    """For each ambiguity, two stable and admissible values of every free row, or None if none were found."""
    search = _Search(verdicts)

    def example(ambiguity: Ambiguity) -> TwinExample | None:
        search.effort = _EFFORT // max(2, len(ambiguities))
        for _ in range(_EXAMPLE_POINTS):
            theta = search.random_point() if search.effort > 0 else None
            if theta is None:
                break
            for twin in filter(search.is_stable, search.twins(theta, ambiguity, _STARTS_FOR_EXAMPLE)):
                pairs = zip(search.specification.rows, *map(search.layout.row_values, (theta, twin)), strict=True)
                return {row.name: (float(one), float(other)) for row, one, other in pairs if not row.is_fixed}
        return None

    with np.errstate(all="ignore"):
        return list(map(example, ambiguities))


def find_equivalents(verdicts: Verdicts, theta: Floats) -> list[Floats]:
    """Admissible values with the same law as `theta`, each differing from it in one ambiguity by more than signs."""
    ambiguities = [ambiguity for ambiguity in verdicts.ambiguities if not ambiguity.only_signs]
    if not ambiguities:
        return []
    search, found = _Search(verdicts), []
    with np.errstate(all="ignore"):
        for ambiguity in ambiguities:
            search.effort = _EFFORT
            found += list(search.twins(theta, ambiguity, _STARTS_AFTER_FIT))
    return found
