"""One step of the Kalman filter and of its backward (adjoint) recursion, for a batch of series at once.

A step is `a = transition @ state + forcing @ inputs + e`. Some entries of `a` are observed, and some are the next
state. With innovations `v` of covariance `F`, it adds `-(log|F| + v' inv(F) v) / 2` to the log-likelihood. The backward
recursion gives the derivatives `r` and `(r r' - N) / 2` of the log-likelihood in the predicted mean and covariance,
and with them both the score and the smoothed state (Durbin and Koopman 2012, Time Series Analysis by State Space
Methods).

The filter is linear in the data, so a mean may have several columns, of which missing last ones are zero. Arrays are
(rows, columns, parameter values, series), as in `batched_algebra`.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from ...system import Flags, Floats, Integers
from ..batched_algebra import identity, inverse_and_log_determinant, product, transposed

Entries: TypeAlias = Integers | slice
Gradients: TypeAlias = tuple[Floats, Floats]  # in a mean and in a covariance


def entries(places: Integers) -> Entries:
    """A slice where these are consecutive, which selects without copying."""
    first = int(places[0]) if len(places) else 0
    return slice(first, first + len(places)) if (np.diff(places) == 1).all() else places


class StateSpace(NamedTuple):
    """The matrices of a step, or the derivatives with respect to them."""

    transition: Floats
    forcing: Floats
    noise: Floats

    def predict(
        self, inputs: Floats, state: Floats | None, covariance: Floats | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """The mean and covariance of `a`, and its covariance with the state. None stands for zero."""
        mean = product(self.forcing, inputs)
        if state is not None:
            mean = _sum(product(self.transition, state), mean)
        if covariance is None:
            return mean, self.noise, None
        with_state = product(self.transition, covariance)
        return mean, self.noise + product(with_state, transposed(self.transition)), with_state

    def backward(self, by_mean: Floats, by_covariance: Floats) -> Gradients:
        """From the gradients in the prediction to those in the state."""
        back = transposed(self.transition)
        return product(back, by_mean), product(back, product(by_covariance, self.transition))


class Observation(NamedTuple):
    observed: Entries
    values: Floats
    pair_is_seen: Flags | None  # None if every series has all of the observed entries


class Update:
    """A prediction, conditioned on an observation. `whitened` is `inv(F) v`."""

    def __init__(self, mean: Floats, covariance: Floats, observation: Observation) -> None:
        self._observed, values, pair_is_seen = observation
        self._size = len(mean)
        self.innovations = _sum(-mean[self._observed], values)
        own = covariance[self._observed][:, self._observed]
        if pair_is_seen is not None:
            own = np.where(pair_is_seen, own, identity(len(own)))
        self._precision, self.log_determinant = inverse_and_log_determinant(own)
        if pair_is_seen is not None:
            self._precision *= pair_is_seen
        self.whitened = product(self._precision, self.innovations)

    def filtered(self, mean: Floats, covariance: Floats, kept: Entries) -> tuple[Floats, Floats]:
        """The mean and covariance of the prediction's `kept` entries, which are the next state."""
        with_observed = covariance[kept][:, self._observed]
        self._kept, self._gain = kept, product(with_observed, self._precision)
        mean = _sum(product(with_observed, self.whitened), mean[kept])
        return mean, covariance[kept][:, kept] - product(self._gain, transposed(with_observed))

    def backward(self, later: Gradients | None, weighted: Floats, counts: Floats | float = 1.0) -> Gradients:
        """The gradients in the prediction, from the `later` ones in the filtered state.

        A series stands for `counts` alike. `weighted` is `whitened` times the second moments of the columns' weights.
        """
        size, observed, stack = self._size, self._observed, weighted.shape[2:]
        own = (product(weighted, transposed(self.whitened)) - counts * self._precision) / 2
        if later is None and len(own) == size:
            return weighted, own
        by_mean, by_covariance = np.zeros((size, *weighted.shape[1:])), np.zeros((size, size, *stack))
        with_observed = np.zeros((size, len(own), *stack))
        if later is not None:
            unexplained = identity(size)[self._kept] + np.zeros(stack)
            unexplained[:, observed] -= self._gain
            by_mean[:, : later[0].shape[1]] = product(transposed(unexplained), later[0])
            by_covariance = product(transposed(unexplained), product(later[1], unexplained))
            with_observed = product(by_mean, transposed(self.whitened))
        by_mean[observed] += weighted
        with_observed[observed] += own
        by_covariance[:, observed] += with_observed
        return by_mean, (by_covariance + transposed(by_covariance)) / 2


def _sum(fresh: Floats, other: Floats) -> Floats:
    """Of matrices whose missing last columns are zero. `fresh` may be overwritten."""
    if fresh.shape[1] < other.shape[1]:
        fresh, other = np.broadcast_to(other, other.shape[:2] + fresh.shape[2:]).copy(), fresh
    fresh[:, : other.shape[1]] += other
    return fresh
