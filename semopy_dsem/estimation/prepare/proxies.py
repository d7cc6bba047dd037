"""Rough stand-ins for latent variables, from which starting values are regressed: principal components."""

from __future__ import annotations

from collections import defaultdict
from fractions import Fraction

import numpy as np

from ...syntax import Row
from ...system import Floats
from ..linear_algebra import diagonal_scale, zero_filled
from .pairwise import column_means, pairwise_products
from .scaling import Scaling


def add_proxies(table: Floats, scaling: Scaling) -> None:
    """Fill the latent columns of standardised rows, each with the first principal component of its effects."""
    specification = scaling.specification
    position = specification.position
    effects: dict[str, list[Row]] = defaultdict(list)
    for row in specification.paths:
        if not row.is_zero and row.left != row.right:
            effects[row.right].append(row)
    unexplained, waiting = table.copy(), list(specification.latent)
    while waiting:
        name = min(waiting, key=lambda name: _readiness([row.left in waiting for row in effects[name]]))
        rows = [row for row in effects[name] if row.left not in waiting]
        rows = [row for row in rows if row.is_loading] or rows
        soonest = min((row.lag for row in rows), default=0)
        rows = [row for row in rows if row.lag == soonest]
        waiting.remove(name)
        columns = [position[row.left] for row in rows]
        children = _delayed(unexplained[:, columns], -soonest)
        proxy = _component(children)
        if proxy is None:
            proxy = np.random.default_rng(len(waiting)).standard_normal(len(table))
        else:
            loadings = pairwise_products(children, proxy[:, None])[:, 0]
            # Latent variables with the same effects must not get the same proxy.
            if any(position[row.left] in columns for other in waiting for row in effects[other]):
                unexplained[:, columns] -= 0.8 * zero_filled(_delayed(proxy, soonest))[:, None] * loadings
            proxy = _placed(proxy, rows, loadings, scaling)
        table[:, position[name]] = unexplained[:, position[name]] = proxy


def _readiness(is_waiting: list[bool]) -> tuple[bool, bool]:
    """Sorts first a variable whose effects all have values, and then one with some that have."""
    return all(is_waiting), any(is_waiting)


def _delayed(values: Floats, steps: int) -> Floats:
    """The row at the edge is repeated, since one from the other end would be an outlier in a trending series."""
    return values.take(np.arange(len(values)) - steps, axis=0, mode="clip") if steps else values


def _component(children: Floats) -> Floats | None:
    centred = children - column_means(children)
    products = pairwise_products(centred)
    if not products.any():
        return None
    spread = diagonal_scale(products)
    axis = np.linalg.eigh(products / spread / spread[:, None])[1][:, -1]
    axis *= np.sign(axis[0]) or 1.0
    known = scores = centred @ (axis / spread)
    if np.isnan(scores).any():
        weight = ~np.isnan(children) @ axis**2
        scores = zero_filled(centred) @ (axis / spread) / np.where(weight > 0.05, weight, np.nan)
        known = scores[weight > 0.05]
    size = (known @ known / max(len(known), 1)) ** 0.5
    return scores / size if size else None


def _placed(proxy: Floats, rows: list[Row], loadings: Floats, scaling: Scaling) -> Floats:
    """Scaled to agree with a fixed loading, and shifted to agree with a fixed intercept."""
    specification, scale, centre = scaling.specification, scaling.scale, scaling.centre
    position = specification.position
    latent, loadings = position[rows[0].right], np.copysign(np.maximum(np.abs(loadings), 0.2), loadings)
    marker = next((i for i, row in enumerate(rows) if row.is_fixed), 0)
    child, value = position[rows[marker].left], rows[marker].value
    size = 0.9 * loadings[marker] * scale[child] / float(value) / scale[latent] if isinstance(value, Fraction) else 1.0
    if centre[latent] or child in scaling.unrestricted or latent in scaling.absorbed:
        return proxy * size
    fixed = [r.value for r in specification.intercepts if r.left == rows[marker].left]
    intercept = float(fixed[0]) if fixed and isinstance(fixed[0], Fraction) else 0.0
    return np.asarray((proxy + (centre[child] - intercept) / scale[child] / loadings[marker]) * size)
