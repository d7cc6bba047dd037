"""How persistent the drivers of a stationary start are, which says what they did before the first row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..prepare.sample import Sample
from ..prepare.sources import pairwise_products, unit_means

_WHOLE_UNITS = 30
_HORIZON = 100


class Persistence(NamedTuple):
    """A first-order autoregression of standardised drivers around `levels`, one row for each run."""

    transition: Floats
    covariance: Floats
    levels: Floats


def _root_and_inverse(covariance: Floats) -> tuple[Floats, Floats]:
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10
    return vectors[:, kept] * np.sqrt(values[kept]), (vectors[:, kept] / np.sqrt(values[kept])).T


def _stable_transition(variance: Floats, lagged: Floats) -> tuple[Floats, Floats]:
    root, inverse = _root_and_inverse(variance)
    left, sizes, right = np.linalg.svd(inverse @ lagged @ inverse.T)
    return root @ (left * np.minimum(sizes, 0.99)) @ right @ inverse, root @ root.T


def _centring_weights(lengths: Integers, unit: Integers) -> Floats:
    """What centring on each unit's own mean takes from the moments, as weights on the autocovariances by lag.

    The rows are for the variance and for the first autocovariance, on both sides, and for the latter on one side only.
    """
    rows, pairs = np.bincount(unit, lengths)[unit, None], np.bincount(unit, lengths - 1)[unit, None]
    overlaps = np.maximum(lengths[:, None] - np.arange(min(lengths.max(), _HORIZON)), 0) / rows
    weights = np.array([overlaps, overlaps * (2 - pairs / rows), 2 * (overlaps > 0) / rows]).sum(axis=1)
    weights[:2, 0] /= 2
    return np.asarray(weights / np.maximum([lengths.sum(), (lengths - 1).sum(), (lengths - 1).sum()], 1)[:, None])


def persistence(values: Floats, design: Sample) -> Persistence:
    """By moments. `values` holds standardised drivers for `design.rows`."""
    unit = design.row_unit if design.random else np.zeros(len(values), dtype=np.intp)
    means, present = np.nan_to_num(unit_means(values, unit, int(unit.max()) + 1)), np.unique(unit)
    lengths, is_used = design.end - design.begin, np.bincount(unit, np.isnan(values).any(axis=1)) == 0
    if not design.random or is_used[present].sum() < _WHOLE_UNITS:  # the weights below are for units without gaps
        is_used[:] = True
    deviations = np.where(is_used[unit, None], values - means[unit], np.nan)
    later = np.delete(np.arange(len(values)), np.cumsum(lengths) - lengths)
    variance, lagged = pairwise_products(deviations)[0], pairwise_products(deviations[later], deviations[later - 1])[0]
    transition, covariance = _stable_transition(variance, lagged)
    if not design.random or not values.size:
        return Persistence(transition, covariance, np.repeat(means[:1], len(lengths), axis=0))

    weights = _centring_weights(lengths[is_used[design.unit]], design.unit[is_used[design.unit]])
    for _ in range(200):
        autocovariances = [covariance]
        while len(autocovariances) < weights.shape[1]:
            autocovariances.append(transition @ autocovariances[-1])
        for_variance, both_sides, one_side = np.tensordot(weights, autocovariances, 1)
        noise, previous = for_variance + for_variance.T, transition
        transition, covariance = _stable_transition(variance + noise, lagged + both_sides + (both_sides - one_side).T)
        if np.abs(transition - previous).max() < 1e-4:
            break
    grand = means[present].mean(axis=0)
    root, inverse = _root_and_inverse(pairwise_products(means[present] - grand)[0])
    shares, axes = np.linalg.eigh(inverse @ noise @ inverse.T)
    reliability = root @ (axes * np.clip(1 - shares, 0, 1)) @ axes.T @ inverse
    return Persistence(transition, covariance, (grand + (means - grand) @ reliability.T)[design.unit])
