"""A unit's log-likelihood given its random slopes and variances, with its gradient.

Given those, the unit is linear and Gaussian. The Kalman filter integrates its latent variables and missing cells, and
leaves a quadratic `h' u - u' J u / 2` in its means `u`, which is integrated exactly over their normal distribution.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...system import Floats, Integers
from ..batched_algebra import identity, inverse_and_log_determinant, product, transposed
from ..multilevel import Gradients, StateSpace, Update
from .sufficient_statistics import Batch
from .within_level import Family, WithinLevel

_MOST_THREADS = 4
_CHUNK_CELLS = 2_000_000  # what one pass of the filter holds at a time, so that it stays in the processor's cache


class Evaluation(NamedTuple):
    """Arrays end in the axes (nodes, units)."""

    value: Floats
    gradient: Floats  # in the random slopes and variances, the prior mean of the unit means, and level 1 parameters
    mean_information: Floats  # minus the Hessian in that prior mean


class Block:
    """Some units, which are evaluated together."""

    def __init__(self, within: WithinLevel, units: Integers, batches: Sequence[Batch]) -> None:
        self.within, self.units, self._batches = within, units, batches
        size = within.outputs
        self.work = sum(len(one.counts) * size * (size + step.columns) for one in batches for step in one.steps)

    def evaluate(self, cells: Floats, slopes: Floats, effects: Floats, mean_root: Floats) -> Evaluation:
        """`cells` are those at effects of zero, (cells, nodes or 1), with derivatives `slopes` in the parameters.

        `effects` holds the random slopes and variances and then the prior mean of the unit means. `mean_root` is a root
        of their prior covariance, (means, means, 1, units).
        """
        nodes = effects.shape[1]
        cells = np.broadcast_to(cells, (len(cells), nodes))
        edges = np.linspace(0, nodes, min(nodes, 1 + nodes * self.work // _CHUNK_CELLS) + 1).astype(int)
        chunks = list(map(slice, edges[:-1], edges[1:]))

        def evaluate_chunk(chunk: slice) -> Evaluation:
            with np.errstate(all="ignore"):
                return self._evaluate(cells[:, chunk, None], slopes, effects[:, chunk], mean_root)

        if len(chunks) == 1:
            return evaluate_chunk(chunks[0])
        # NumPy's loops release the interpreter, and the chunks do not depend on the number of threads.
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            parts = list(pool.map(evaluate_chunk, chunks))
        return Evaluation(*(np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True)))

    def _evaluate(self, fixed: Floats, slopes: Floats, effects: Floats, mean_root: Floats) -> Evaluation:
        within, shape = self.within, effects.shape[1:]
        random, prior_mean = effects[: within.random], effects[within.random :]
        cells, multiplier = within.cells_at(fixed, random)
        forms = [_ReducedForm(family, cells, within.shift) for family in within.families]

        leading = 1 + len(prior_mean)
        deviance, squares, filters = np.zeros(shape), np.zeros((leading, leading, *shape)), []
        for batch in self._batches:
            filters.append(_Filter(batch, forms, within, leading))
            batch.owners.add(filters[-1].deviance, deviance)
            batch.owners.add(filters[-1].squares, squares)
        value, by_mean, mean_information, moments = _integrate_means(squares, prior_mean, mean_root)

        totals = [StateSpace(*map(np.zeros_like, form.system)) for form in forms]
        for batch, one in zip(self._batches, filters, strict=True):
            for regime, derivatives in one.derivatives(batch.owners.select(moments)).items():
                family, inputs = within.regimes[regime]
                for total, part in zip(_with_inputs(totals[family], inputs), derivatives, strict=True):
                    batch.owners.add(part, total)
        by_cell = np.zeros_like(cells)
        for form, derivatives in zip(forms, totals, strict=True):
            form.set_gradient(by_cell, derivatives)
        by_random = np.tensordot(within.exponents.T, by_cell[within.scaled] * cells[within.scaled], 1)
        by_cell[within.scaled] *= multiplier
        by_random += np.tensordot(within.loadings.T, by_cell, 1)
        gradient = np.concatenate([by_random, by_mean, np.tensordot(slopes.T, by_cell, 1)])
        return Evaluation(value - deviance / 2, gradient, mean_information)


class _Filter:
    """The Kalman filter over a batch of pieces, whose `leading` columns are the mean and the unit means `u`.

    The log-likelihood is `-(deviance + [1, u] @ squares @ [1, u]) / 2`, without its constant.
    """

    def __init__(self, batch: Batch, forms: Sequence[_ReducedForm], within: WithinLevel, leading: int) -> None:
        next_state, self._size = within.next_state, within.outputs - len(within.shift)
        self._batch, self._next_state, self._leading = batch, next_state, leading
        self._systems: dict[int, StateSpace] = {}
        for regime in {step.regime for step in batch.steps}:
            family, inputs = within.regimes[regime]
            system = forms[family].with_older_lags if len(batch.steps) > 1 else forms[family].system
            self._systems[regime] = StateSpace(*map(batch.owners.select, _with_inputs(system, inputs)))
        self._steps: list[tuple[Floats | None, Floats | None, Update | None]] = []
        shape = next(iter(self._systems.values())).noise.shape[2:]
        self.deviance, self.squares = np.zeros(shape), np.zeros((leading, leading, *shape))
        state, covariance = batch.state, None
        for step in batch.steps:
            mean, joint, with_state = self._systems[step.regime].predict(step.inputs, state, covariance)
            update = Update(mean, joint, step.observation) if step.observation else None
            self._steps.append((state, with_state, update))
            if update is None:
                state, covariance = mean[next_state], joint[next_state][:, next_state]
                continue
            innovations, whitened = update.innovations, update.whitened
            self.squares += product(transposed(innovations[:, :leading]), whitened[:, :leading])
            self.deviance += batch.counts * update.log_determinant
            self.deviance += np.einsum("ij...,ij...->...", innovations[:, leading:], whitened[:, leading:])
            if step is not batch.steps[-1]:
                state, covariance = update.filtered(mean, joint, next_state)

    def derivatives(self, moments: Floats) -> dict[int, StateSpace]:
        """Of the log-likelihood, averaged over unit means with `E [1, u]' [1, u] = moments`."""
        size = self._size  # the rows that only age a lag have no parameters
        totals = {
            regime: StateSpace(*map(np.zeros_like, (transition[:size], forcing[:size], noise[:size, :size])))
            for regime, (transition, forcing, noise) in self._systems.items()
        }
        later: Gradients | None = None
        for step, (state, with_state, update) in zip(self._batch.steps[::-1], self._steps[::-1], strict=True):
            system, total = self._systems[step.regime], totals[step.regime]
            if update is not None:
                weighted = update.whitened.copy()
                weighted[:, : self._leading] = product(weighted[:, : self._leading], moments)
                by_mean, by_joint = update.backward(later, weighted, self._batch.counts)
            else:
                assert later is not None  # a piece ends with an observation
                by_mean, by_joint = self._placed(later, len(system.noise))
            total.noise[...] += by_joint[:size, :size]
            total.forcing[...] += product(by_mean[:size, : step.inputs.shape[1]], transposed(step.inputs))
            if state is not None:
                total.transition[...] += product(by_mean[:size, : state.shape[1]], transposed(state))
            if state is not None and with_state is not None:
                total.transition[...] += 2 * product(by_joint[:size], with_state)
                later = system.backward(by_mean[:, : state.shape[1]], by_joint)
        return totals

    def _placed(self, of_state: Gradients, size: int) -> Gradients:
        """Among all `size` entries of a step."""
        (by_mean, by_covariance), places = of_state, np.arange(size)[self._next_state]
        if places.tolist() == list(range(size)):
            return of_state
        whole = np.zeros((size, *by_mean.shape[1:])), np.zeros((size, size, *by_mean.shape[2:]))
        whole[0][places], whole[1][places[:, None], places] = by_mean, by_covariance
        return whole


def _with_inputs(system: StateSpace, inputs: slice) -> StateSpace:
    return system._replace(forcing=system.forcing[:, inputs])


def _integrate_means(squares: Floats, prior_mean: Floats, root: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The integral's log, its gradient and information in the prior mean, and the posterior moments of `[1, u]`."""
    information, linear, prior_mean = squares[1:, 1:], -squares[1:, :1], prior_mean[:, None]
    standardised = identity(len(root)) + product(transposed(root), product(information, root))
    inverse, log_determinant = inverse_and_log_determinant(standardised)
    covariance = product(root, product(inverse, transposed(root)))
    slope = linear - product(information, prior_mean)
    move = product(covariance, slope)
    value = (((linear + slope) * prior_mean + slope * move).sum(axis=(0, 1)) - squares[0, 0] - log_determinant) / 2
    mean = np.concatenate([np.ones((1, 1, *value.shape)), prior_mean + move])
    moments = mean * transposed(mean)
    moments[1:, 1:] += covariance
    remaining = information - product(information, product(covariance, information))
    return value, (slope - product(information, move))[:, 0], remaining, moments


class _ReducedForm:
    """A family's equations solved for their own variables, at every node."""

    def __init__(self, family: Family, cells: Floats, shift: Floats) -> None:
        self._family, self._shift = family, shift
        self._slopes, noise = cells[family.slopes], cells[family.omega]
        self._impact = None
        if family.current is not None:
            self._impact = inverse_and_log_determinant(identity(len(family.omega)) - cells[family.current])[0]
            self._slopes = product(self._impact, self._slopes)
            noise = product(self._impact, product(noise, transposed(self._impact)))
        self.system = StateSpace(self._slopes[:, : shift.shape[1]], self._slopes[:, shift.shape[1] :], noise)

    @cached_property
    def with_older_lags(self) -> StateSpace:
        """With the rows that carry them to a further step."""
        if not len(self._shift):
            return self.system
        (transition, forcing, noise), kept, none = self.system, (0, len(self._shift)), (0, 0)
        shift = np.broadcast_to(self._shift[:, :, None, None], self._shift.shape + noise.shape[2:])
        padded = np.pad(forcing, (kept, none, none, none)), np.pad(noise, (kept, kept, none, none))
        return StateSpace(np.concatenate([transition, shift]), *padded)

    def set_gradient(self, by_cell: Floats, derivatives: StateSpace) -> None:
        family, by_noise = self._family, derivatives.noise
        by_slopes = np.concatenate([derivatives.transition, derivatives.forcing], axis=1)
        if self._impact is not None:
            back = transposed(self._impact)
            by_slopes, by_noise = product(back, by_slopes), product(back, by_noise)
            through_noise = 2 * product(by_noise, self.system.noise)
            by_cell[family.current] = product(by_slopes, transposed(self._slopes)) + through_noise
            by_noise = product(by_noise, self._impact)
        by_cell[family.slopes], by_cell[family.omega] = by_slopes, by_noise
