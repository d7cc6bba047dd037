"""Arithmetic on parameters, held as trees so that no text is ever evaluated."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

from .. import limits
from ..errors import LimitError

FUNCTIONS = ("exp", "log", "sqrt", "abs", "sin", "cos")


@dataclass(frozen=True, slots=True)
class Call:
    """`+` or `*` of any number of arguments, `^` with a rational exponent, or one of FUNCTIONS."""

    function: str
    arguments: tuple[Expression, ...]
    size: int = field(compare=False, repr=False)
    depth: int = field(compare=False, repr=False)


# A string is the name of a parameter.
Expression: TypeAlias = Fraction | str | Call

ZERO, ONE = Fraction(0), Fraction(1)


def call(function: str, *arguments: Expression) -> Call:
    calls = [argument for argument in arguments if isinstance(argument, Call)]
    size = len(arguments) + sum(inner.size for inner in calls)
    return Call(function, arguments, size, 1 + max((inner.depth for inner in calls), default=0))


def require_small(expression: Expression, what: str) -> Expression:
    """Definitions that refer to each other can grow exponentially when written out."""
    if isinstance(expression, Call) and (
        expression.size > limits.EXPRESSION_TERMS or expression.depth > 2 * limits.NESTING
    ):
        raise LimitError(
            f"Written out in full, {what} has more than {limits.EXPRESSION_TERMS:,} terms "
            f"or {2 * limits.NESTING} levels. Simplify it."
        )
    return expression


def add(*terms: Expression) -> Expression:
    numbers, others = _operands("+", terms)
    return _combine("+", sum(numbers, ZERO), ZERO, others)


def multiply(*factors: Expression) -> Expression:
    numbers, others = _operands("*", factors)
    return _combine("*", math.prod(numbers, start=ONE), ONE, others) if all(numbers) else ZERO


def _operands(function: str, given: Iterable[Expression]) -> tuple[list[Fraction], list[Expression]]:
    """The numbers and the rest, with sums in a sum and products in a product opened up."""
    flat = [
        part
        for operand in given
        for part in (operand.arguments if isinstance(operand, Call) and operand.function == function else (operand,))
    ]
    return [x for x in flat if isinstance(x, Fraction)], [x for x in flat if not isinstance(x, Fraction)]


def _combine(function: str, constant: Fraction, neutral: Fraction, others: list[Expression]) -> Expression:
    kept = [_require_short(constant), *others] if constant != neutral or not others else others
    return kept[0] if len(kept) == 1 else call(function, *kept)


def _require_short(number: Fraction) -> Fraction:
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > 1000:
        raise OverflowError
    return number


def is_affine(expression: Expression) -> bool:
    """Whether it is a number plus multiples of parameters."""
    if not isinstance(expression, Call):
        return True
    varying = [argument for argument in expression.arguments if not isinstance(argument, Fraction)]
    is_sum = expression.function == "+" or (expression.function == "*" and len(varying) == 1)
    return is_sum and all(map(is_affine, varying))


def negate(expression: Expression) -> Expression:
    return multiply(-ONE, expression)


def power(base: Expression, exponent: Fraction) -> Expression:
    if isinstance(base, Fraction) and exponent.denominator == 1:
        return _require_short(base**exponent.numerator)
    if isinstance(base, Fraction):
        return _rounded(math.pow, base, exponent)
    if exponent in (0, 1):
        return base if exponent else ONE
    return call("^", base, exponent)


def apply(function: str, argument: Expression) -> Expression:
    if isinstance(argument, Fraction):
        return abs(argument) if function == "abs" else _rounded(getattr(math, function), argument)
    return call(function, argument)


def _rounded(function: Callable[..., float], *arguments: Fraction) -> Fraction:
    try:
        return _require_short(Fraction(function(*arguments)))
    except ValueError:
        raise ArithmeticError from None


def exponent_of(expression: Call) -> Fraction:
    exponent = expression.arguments[1]
    assert isinstance(exponent, Fraction)
    return exponent


def names_in(expression: Expression) -> list[str]:
    """The parameters that occur, in order of first appearance."""
    if isinstance(expression, str):
        return [expression]
    return names_in_all(expression.arguments) if isinstance(expression, Call) else []


def names_in_all(expressions: Iterable[Expression]) -> list[str]:
    """The parameters that occur in any of these, in order of first appearance."""
    names = []
    for expression in expressions:
        if isinstance(expression, str):
            names.append(expression)
        elif isinstance(expression, Call):
            names += names_in_all(expression.arguments)
    return list(dict.fromkeys(names))


def irrational_parts(expression: Expression) -> list[Call]:
    """The distinct functions and roots that occur, inner ones first."""
    if not isinstance(expression, Call):
        return []
    parts = [part for argument in expression.arguments for part in irrational_parts(argument)]
    if expression.function in FUNCTIONS or (expression.function == "^" and exponent_of(expression).denominator != 1):
        parts.append(expression)
    return list(dict.fromkeys(parts))


def substitute(expression: Expression, replacements: Mapping[str, Expression]) -> Expression:
    if not isinstance(expression, Call):
        return replacements.get(expression, expression) if isinstance(expression, str) else expression
    arguments = [substitute(argument, replacements) for argument in expression.arguments]
    match expression.function:
        case "+":
            return add(*arguments)
        case "*":
            return multiply(*arguments)
        case "^":
            return power(arguments[0], exponent_of(expression))
    return apply(expression.function, arguments[0])


def differentiate(expression: Expression, name: str) -> Expression:
    if not isinstance(expression, Call):
        return ONE if expression == name else ZERO
    arguments = expression.arguments
    slopes = [differentiate(argument, name) for argument in arguments]
    if expression.function == "+":
        return add(*slopes)
    if expression.function == "*":
        return add(*(multiply(slope, *arguments[:i], *arguments[i + 1 :]) for i, slope in enumerate(slopes) if slope))
    return multiply(_outer_slope(expression), slopes[0]) if slopes[0] else ZERO


def _outer_slope(expression: Call) -> Expression:
    inner = expression.arguments[0]
    match expression.function:
        case "^":
            exponent = exponent_of(expression)
            if exponent.denominator == 1:
                return multiply(exponent, power(inner, exponent - 1))
            return multiply(exponent, expression, power(inner, -ONE))
        case "exp":
            return expression
        case "log":
            return power(inner, -ONE)
        case "sqrt":
            return multiply(Fraction(1, 2), expression, power(inner, -ONE))
        case "abs":
            return multiply(expression, power(inner, -ONE))
        case "sin":
            return call("cos", inner)
    return negate(call("sin", inner))


def evaluate(
    expression: Expression,
    values: Mapping[str, Any],
    number: Callable[[Fraction], Any],
    function: Callable[[Call, Any], Any],
) -> Any:
    """The value in any ring: `number` embeds constants, `function` applies a function or root to a value."""
    if not isinstance(expression, Call):
        return values[expression] if isinstance(expression, str) else number(expression)
    first = evaluate(expression.arguments[0], values, number, function)
    if expression.function in ("+", "*"):
        others = (evaluate(argument, values, number, function) for argument in expression.arguments[1:])
        return sum(others, first) if expression.function == "+" else math.prod(others, start=first)
    if expression.function == "^" and exponent_of(expression).denominator == 1:
        return first ** exponent_of(expression).numerator
    return function(expression, first)
