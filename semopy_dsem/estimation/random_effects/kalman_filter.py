"""The Kalman filter over a batch of pieces, with its derivatives by the reverse (adjoint) recursion.

A step is `a = transition @ state + forcing @ inputs + e`, where `a` holds the variables and then the older lags that
the next state keeps. The filter is linear in the data, so it runs on every column of a piece at once. With innovations
`v` of covariance `F`, a step adds `-(count * log|F| + v' inv(F) v) / 2` to the log-likelihood (Durbin and Koopman 2012,
Time Series Analysis by State Space Methods, sections 4.3 and 5.7). Arrays end in the axes (nodes, pieces).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers
from .pieces import Batch
from .stacks import identity, inverse_and_log_determinant, product, transposed


class StateSpace(NamedTuple):
    """One regime's matrices, or the derivatives with respect to them."""

    transition: Floats
    forcing: Floats
    noise: Floats


class _Update(NamedTuple):
    precision: Floats
    weighted_innovations: Floats
    gain: Floats | None  # None in the last step


class _Prediction(NamedTuple):
    state: Floats | None  # None at the start of a unit or day
    spread: Floats | None  # transition @ state covariance, or None where the state is known


class Filter:
    """`leading` columns are the mean and the unit means. The log-likelihood is
    `-(deviance + [1, u] @ squares @ [1, u]) / 2` for unit means `u`, without its constant.
    """

    def __init__(self, batch: Batch, systems: Mapping[int, StateSpace], next_state: Integers, leading: int) -> None:
        self._batch, self._systems, self._next_state, self._leading = batch, systems, next_state, leading
        self._predictions: list[_Prediction] = []
        self._updates: dict[int, _Update] = {}
        stack = next(iter(systems.values())).noise.shape[2:]
        self.deviance, self.squares = np.zeros(stack), np.zeros((leading, leading, *stack))
        state, covariance = batch.state, None
        for place, step in enumerate(batch.steps):
            system = systems[step.regime]
            mean, joint, spread = product(system.forcing, step.inputs), system.noise, None
            if state is not None:
                mean = _sum(product(system.transition, state), mean)
            if covariance is not None:
                spread = product(system.transition, covariance)
                joint = joint + product(spread, transposed(system.transition))
            self._predictions.append(_Prediction(state, spread))
            state, covariance = _rows(mean, next_state), _block(joint, next_state, next_state)
            if len(step.observed):
                precision, weighted = self._observe(place, mean, joint)
                gain = None
                if place + 1 < len(batch.steps):
                    cross = _block(joint, next_state, step.observed)
                    gain = product(cross, precision)
                    state = _sum(product(cross, weighted), state)
                    covariance = covariance - product(gain, transposed(cross))
                self._updates[place] = _Update(precision, weighted, gain)

    def _observe(self, place: int, mean: Floats, joint: Floats) -> tuple[Floats, Floats]:
        step, leading = self._batch.steps[place], self._leading
        innovations = _sum(-_rows(mean, step.observed), step.values)
        covariance = _block(joint, step.observed, step.observed)
        if step.pair_is_seen is not None:
            covariance = np.where(step.pair_is_seen, covariance, identity(len(covariance)))
        precision, log_determinant = inverse_and_log_determinant(covariance)
        if step.pair_is_seen is not None:
            precision *= step.pair_is_seen
        weighted = product(precision, innovations)
        self.squares += product(transposed(innovations[:, :leading]), weighted[:, :leading])
        self.deviance += self._batch.counts * log_determinant
        self.deviance += np.einsum("ij...,ij...->...", innovations[:, leading:], weighted[:, leading:])
        return precision, weighted

    def derivatives(self, moments: Floats) -> dict[int, StateSpace]:
        """Of the log-likelihood, averaged over unit means with `E [1, u]' [1, u] = moments`."""
        totals = {regime: StateSpace(*map(np.zeros_like, system)) for regime, system in self._systems.items()}
        later: tuple[Floats, Floats] | None = None
        for place, step in reversed(list(enumerate(self._batch.steps))):
            transition, total = self._systems[step.regime].transition, totals[step.regime]
            by_mean, by_joint = self._reverse_update(place, later, moments)
            state, spread = self._predictions[place]
            total.noise[...] += by_joint
            total.forcing[...] += _outer(by_mean, step.inputs)
            if state is not None:
                total.transition[...] += _outer(by_mean, state)
            if state is not None and spread is not None:
                total.transition[...] += 2 * product(by_joint, spread)
                back = transposed(transition)
                later = product(back, by_mean[:, : state.shape[1]]), product(back, product(by_joint, transition))
        return totals

    def _reverse_update(
        self, place: int, later: tuple[Floats, Floats] | None, moments: Floats
    ) -> tuple[Floats, Floats]:
        """From derivatives with respect to the next state and its covariance, to those for this step's prediction."""
        step, state, leading = self._batch.steps[place], self._next_state, self._leading
        size, observed = len(self._systems[step.regime].noise), step.observed
        if place not in self._updates:
            assert later is not None  # a piece ends with an observation
            return _placed_rows(later[0], state, size), _placed_block(later[1], state, state, size)
        precision, weighted, gain = self._updates[place]
        by_mean = np.concatenate([product(weighted[:, :leading], moments), weighted[:, leading:]], axis=1)
        by_covariance = (product(by_mean, transposed(weighted)) - self._batch.counts * precision) / 2
        if later is None or gain is None:
            return _placed_rows(by_mean, observed, size), _placed_block(by_covariance, observed, observed, size)
        by_state, by_state_covariance = later
        through_gain, pulled = product(transposed(gain), by_state), product(by_state_covariance, gain)
        by_covariance += product(transposed(gain), pulled) - _outer(through_gain, weighted)
        by_joint = (
            _placed_block(by_covariance, observed, observed, size)
            + _placed_block(_outer(by_state, weighted) - 2 * pulled, state, observed, size)
            + _placed_block(by_state_covariance, state, state, size)
        )
        by_mean = _placed_rows(by_mean - through_gain, observed, size) + _placed_rows(by_state, state, size)
        return by_mean, (by_joint + transposed(by_joint)) / 2


def _sum(fresh: Floats, other: Floats) -> Floats:
    """Of matrices whose missing last columns are zero. `fresh` may be overwritten."""
    if fresh.shape[1] < other.shape[1]:
        fresh, other = np.broadcast_to(other, other.shape[:2] + fresh.shape[2:]).copy(), fresh
    fresh[:, : other.shape[1]] += other
    return fresh


def _outer(wider: Floats, narrower: Floats) -> Floats:
    return product(wider[:, : narrower.shape[1]], transposed(narrower))


def _is_everything(places: Integers, size: int) -> bool:
    return bool(places.tolist() == list(range(size)))


def _rows(matrices: Floats, rows: Integers) -> Floats:
    return matrices if _is_everything(rows, len(matrices)) else matrices[rows]


def _block(matrices: Floats, rows: Integers, columns: Integers) -> Floats:
    if _is_everything(rows, len(matrices)) and _is_everything(columns, len(matrices)):
        return matrices
    return matrices[rows[:, None], columns]


def _placed_rows(block: Floats, rows: Integers, size: int) -> Floats:
    if _is_everything(rows, size):
        return block
    whole = np.zeros((size, *block.shape[1:]))
    whole[rows] = block
    return whole


def _placed_block(block: Floats, rows: Integers, columns: Integers, size: int) -> Floats:
    if _is_everything(rows, size) and _is_everything(columns, size):
        return block
    whole = np.zeros((size, size, *block.shape[2:]))
    whole[rows[:, None], columns] = block
    return whole
