"""The complex roots of a polynomial system from one known root, by monodromy.

Of `f(x) = 0`, as many equations are kept as there are unknowns. A root of `f(x) = b` is followed by Newton's method
while b runs round a circle through 0. It often returns as another root, and such loops connect all simple roots. A step
that jumps to another path does no harm, so the steps need no control.

Reference: Duff, Hill, Jensen, Lee, Leykin and Sommars (2019), Solving polynomial systems via homotopy continuation and
monodromy, IMA Journal of Numerical Analysis 39.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from .moment_equations import Array

_STEPS, _POLISHING_STEPS = 40, 10
_SOLVED, _FAR = 1e-9, 1e6


def roots_by_monodromy(
    root: Array, evaluate: Callable[[Array], tuple[Array, Array]], paths: int, random: np.random.Generator
) -> Iterator[tuple[Array, int]]:
    """Without end: the roots of the whole system that a batch of loops reached, and the points evaluated for it.

    `evaluate` gives each point's residuals, and their derivatives with a row for each unknown.
    """
    from scipy.linalg import qr

    size = len(root)
    kept = qr(evaluate(root[None])[1][0], mode="r", pivoting=True)[1][:size]
    known = root[None].astype(np.complex128)
    circle = [*(1 - np.exp(2j * np.pi * np.arange(1, _STEPS) / _STEPS)), *[0] * _POLISHING_STEPS]
    while True:
        points = known[random.integers(len(known), size=paths)]
        direction = random.normal(size=(paths, size)) + 1j * random.normal(size=(paths, size))
        direction *= np.exp(random.uniform(-4, 1, size=(paths, 1)))
        for place in circle:
            residuals, slopes = evaluate(points)
            jacobians = slopes[:, :, kept].swapaxes(1, 2) + 1e-14 * np.eye(size)
            gaps = residuals[:, kept] - place * direction
            points = points - np.linalg.solve(jacobians, gaps[..., None])[..., 0]
            points[~(np.abs(points).max(axis=1) < _FAR)] = root
        is_simple = np.linalg.cond(jacobians) < 1e9
        for point in points[is_simple & (np.abs(gaps).max(axis=1) < _SOLVED)]:
            if not np.isclose(known, point, rtol=1e-5, atol=1e-5).all(axis=1).any():
                known = np.vstack([known, point])
        yield points[is_simple & (np.abs(residuals).max(axis=1) < _SOLVED)], paths * len(circle)
