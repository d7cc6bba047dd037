"""Groebner bases over a prime field, by Faugere's F4 algorithm, in the graded reverse lexicographic order.

Buchberger's criterion asks that the S-polynomial of every pair of basis elements reduce to zero. F4 takes a batch of
pairs of the lowest degree and reduces them together. Here each monomial carries one FLINT vector with its coefficient
in every polynomial of the batch, so a reducer is applied to all of them at once and the large sparse Macaulay matrix
is never stored. What remains is row-reduced, and its rows join the basis. Gebauer and Moeller's rules discard pairs.

References: Faugere (1999), A new efficient algorithm for computing Groebner bases (F4), Journal of Pure and Applied
Algebra 139; Gebauer and Moeller (1988), On an installation of Buchberger's algorithm, J. Symbolic Computation 6.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from heapq import heapify, heappop, heappush
from itertools import compress
from operator import getitem, or_
from struct import Struct
from typing import Any, NamedTuple, TypeAlias

from flint import nmod_mat

from .deadline import Deadline, TooLargeError

# Coefficients by exponent vector.
Dense: TypeAlias = dict[tuple[int, ...], int]

# These systems collapse as soon as a few equations of low degree turn up, so small batches save most of the work.
_PAIRS_AT_ONCE = 128
# Together these keep the memory under about 1 GB, and each call into FLINT, which nothing can interrupt, short.
_MOST_BASIS_TERMS, _MOST_MATRIX_CELLS, _MOST_MONOMIALS, _MOST_PAIRS = 8_000_000, 4_000_000, 200_000, 1_000_000


class _Monomials:
    """Monomials as integers that add when the monomials multiply, and that fall as the monomial order rises.

    The low bits hold the exponents, each in a field whose top bit stays clear. Above them is minus the degree.
    """

    def __init__(self, size: int, degree: int) -> None:
        width, code = (8, "B") if degree < 16 else (16, "H")
        self.highest_degree = (1 << (width - 1)) - 1
        self._fields, self._width, self._bits = Struct(f"<{size}{code}"), width, width * size
        self._mask = (1 << self._bits) - 1
        self._guards = sum(1 << (width * (i + 1) - 1) for i in range(size))
        self.require_degree(degree)

    def require_degree(self, degree: int) -> None:
        if degree > self.highest_degree:
            raise TooLargeError

    def pack(self, exponents: Sequence[int]) -> int:
        return int.from_bytes(self._fields.pack(*exponents), "little") - (sum(exponents) << self._bits)

    def exponents(self, monomial: int) -> tuple[int, ...]:
        return self._fields.unpack((monomial & self._mask).to_bytes(self._fields.size, "little"))

    def degree(self, monomial: int) -> int:
        return -(monomial >> self._bits)

    def any_divides(self, divisors: Iterable[int], monomial: int) -> bool:
        """A field that is too small borrows from its top bit."""
        guards = self._guards
        return guards in map(guards.__and__, map((monomial | guards).__sub__, divisors))

    def common_factor(self, monomials: Iterable[int], first: int) -> int:
        for monomial in monomials:
            if not (first := first - self.cofactor(first, monomial)):
                break
        return first

    def cofactor(self, one: int, other: int) -> int:
        """What `other` must be multiplied by to become the least common multiple of the two."""
        differences = ((one | self._guards) - other) & self._mask
        has_excess = differences & self._guards
        excess = differences & (has_excess - (has_excess >> (self._width - 1)))
        # Casting out nines, in the base of the fields, sums them.
        return excess - ((excess % ((1 << self._width) - 1)) << self._bits)


class _Element(NamedTuple):
    """The rule that `leader` equals the sum of `coefficients * monomials`."""

    leader: int
    monomials: list[int]
    coefficients: list[Any]


class _Pair(NamedTuple):
    order: int  # minus the least common multiple of the leaders, so that the smallest comes first
    older: int
    newer: int


def _members(bits: int) -> Iterator[int]:
    while bits:
        highest = bits.bit_length() - 1
        yield highest
        bits ^= 1 << highest


class _Basis:
    """Sets of elements are integers with a bit for each."""

    def __init__(self, monomials: _Monomials, size: int, prime: int, deadline: Deadline) -> None:
        self.monomials, self._prime, self._deadline = monomials, prime, deadline
        self.elements: list[_Element] = []
        self.minimal = 0  # the elements whose leader no other's divides
        self.pairs: list[_Pair] = []
        self._terms = 0
        # For each unknown and exponent, the elements whose leader has a higher one.
        self._exceeding: list[defaultdict[int, int]] = [defaultdict(int) for _ in range(size)]

    def _divisors(self, monomial: int) -> int:
        exceeding: int = reduce(or_, map(getitem, self._exceeding, self.monomials.exponents(monomial)))
        return exceeding ^ ((1 << len(self.elements)) - 1)

    def add(self, element: _Element) -> None:
        """Also queues its pairs, except those that a smaller new pair implies and those with coprime leaders."""
        self._deadline.enforce()
        monomials, new = self.monomials, len(self.elements)
        exponents = monomials.exponents(element.leader)
        sharing = reduce(or_, (exceeding[0] for exceeding in compress(self._exceeding, exponents)), 0)
        partner_of = {}
        for old in _members(self.minimal & sharing if element.leader else self.minimal):
            leader = self.elements[old].leader
            cofactor = monomials.cofactor(leader, element.leader)
            partner_of[cofactor] = old
            if cofactor + element.leader == leader:
                self.minimal ^= 1 << old
        kept: list[int] = []
        for cofactor in sorted(partner_of, reverse=True):
            if not monomials.any_divides(kept, cofactor):
                kept.append(cofactor)
                heappush(self.pairs, _Pair(-(cofactor + element.leader), partner_of[cofactor], new))

        self.minimal |= 1 << new
        self.elements.append(element)
        for exceeding, exponent in zip(self._exceeding, exponents, strict=True):
            for lower in range(exponent):
                exceeding[lower] |= 1 << new
        self._terms += len(element.monomials)
        if self._terms > _MOST_BASIS_TERMS or len(self.pairs) > _MOST_PAIRS:
            raise TooLargeError

    def _is_implied(self, pair: _Pair) -> bool:
        """The chain criterion: a later element has smaller pairs with both."""
        multiple, cofactor = -pair.order, self.monomials.cofactor
        one, other = self.elements[pair.older].leader, self.elements[pair.newer].leader
        later = self._divisors(multiple) >> (pair.newer + 1) << (pair.newer + 1)
        thirds = (self.elements[i].leader for i in _members(later))
        return any(multiple - third not in (cofactor(one, third), cofactor(other, third)) for third in thirds)

    def next_batch(self) -> list[_Pair]:
        degree = self.monomials.degree(-self.pairs[0].order)
        batch: list[_Pair] = []
        while self.pairs and len(batch) < _PAIRS_AT_ONCE and self.monomials.degree(-self.pairs[0].order) == degree:
            self._deadline.enforce()
            if not self._is_implied(pair := heappop(self.pairs)):
                self.monomials.require_degree(degree)
                batch.append(pair)
        return batch

    def _unit(self, place: int, width: int) -> Any:
        vector = nmod_mat(1, width, self._prime)
        vector[0, place] = 1
        return vector

    def s_polynomials(self, batch: Sequence[_Pair]) -> dict[int, Any]:
        """For each monomial, its coefficient in each S-polynomial."""
        columns: defaultdict[int, Any] = defaultdict(lambda: nmod_mat(1, len(batch), self._prime))
        for place, pair in enumerate(batch):
            self._deadline.enforce()
            older, newer = self.elements[pair.older], self.elements[pair.newer]
            shift = -pair.order - older.leader
            for monomial, coefficient in zip(older.monomials, older.coefficients, strict=True):
                columns[monomial + shift][0, place] = coefficient
            shift = -pair.order - newer.leader
            for monomial, coefficient in zip(newer.monomials, newer.coefficients, strict=True):
                columns[monomial + shift][0, place] -= coefficient
            if len(columns) > _MOST_MONOMIALS:
                raise TooLargeError
        return dict(columns)

    def normal_forms(self, columns: dict[int, Any]) -> dict[int, Any]:
        """Rewrites monomials from the highest down until no leader divides any. Uses up `columns`."""
        queue, remainder = list(columns), {}
        heapify(queue)
        while queue:
            monomial = heappop(queue)
            vector = columns.pop(monomial)
            if not vector:
                continue
            if not (divisors := self._divisors(monomial)):
                remainder[monomial] = vector
                continue
            self._deadline.enforce()
            if len(columns) + len(remainder) > _MOST_MONOMIALS:
                raise TooLargeError
            # The newest divisor has the most reduced tail.
            leader, monomials, coefficients = self.elements[divisors.bit_length() - 1]
            shift = monomial - leader
            for lower, coefficient in zip(monomials, coefficients, strict=True):
                lower += shift
                if lower in columns:
                    columns[lower] += vector * coefficient
                else:
                    columns[lower] = vector * coefficient
                    heappush(queue, lower)
        return remainder

    def row_reduce(self, columns: dict[int, Any]) -> list[_Element]:
        """`columns` must run from the highest monomial down, as the elements then do."""
        if not columns:
            return []
        if len(columns) * next(iter(columns.values())).ncols() > _MOST_MATRIX_CELLS:
            raise TooLargeError
        matrix, rank = nmod_mat([vector.entries() for vector in columns.values()], self._prime).transpose().rref()
        elements = []
        for place in range(rank):
            self._deadline.enforce()
            row = (-self._unit(place, matrix.nrows()) * matrix).entries()
            is_used = list(map(bool, row))
            leader, *monomials = compress(columns, is_used)
            elements.append(_Element(leader, monomials, list(compress(row, is_used))[1:]))
        return elements

    def columns_of(self, polynomials: Sequence[Iterable[tuple[int, Any]]]) -> dict[int, Any]:
        columns: defaultdict[int, Any] = defaultdict(lambda: nmod_mat(1, len(polynomials), self._prime))
        for place, terms in enumerate(polynomials):
            for monomial, coefficient in terms:
                columns[monomial][0, place] = coefficient
        return dict(columns)


def groebner_basis(
    polynomials: Sequence[Dense], size: int, prime: int, deadline: Deadline, *, nonzero: bool = False
) -> list[Dense]:
    """The reduced basis. Raises OutOfTimeError at the deadline, and TooLargeError at a cap on memory or degree.

    With `nonzero`, monomial factors are divided out as they turn up. That keeps every solution without a zero in it,
    and removes whole families of the others early.
    """
    monomials = _Monomials(size, max(sum(powers) for polynomial in polynomials for powers in polynomial))
    basis = _Basis(monomials, size, prime, deadline)

    def absorb(columns: dict[int, Any]) -> None:
        while found := basis.row_reduce(basis.normal_forms(columns)):
            quotients = []
            for element in found:
                basis.add(element)
                if nonzero and (factor := monomials.common_factor(reversed(element.monomials), element.leader)):
                    terms = [(element.leader, -1), *zip(element.monomials, element.coefficients, strict=True)]
                    quotients.append([(monomial - factor, value) for monomial, value in terms])
            columns = basis.columns_of(quotients)

    packed = [[(monomials.pack(powers), value) for powers, value in one.items()] for one in polynomials]
    for first in range(0, len(packed), 8 * _PAIRS_AT_ONCE):
        absorb(basis.columns_of(packed[first : first + 8 * _PAIRS_AT_ONCE]))
    while basis.pairs:
        absorb(basis.s_polynomials(basis.next_batch()))

    reduced = []
    for element in (basis.elements[i] for i in _members(basis.minimal)):
        tail = basis.normal_forms(basis.columns_of([zip(element.monomials, element.coefficients, strict=True)]))
        terms = {monomials.exponents(monomial): int(-vector[0, 0]) for monomial, vector in tail.items()}
        reduced.append({monomials.exponents(element.leader): 1} | terms)
    return reduced
