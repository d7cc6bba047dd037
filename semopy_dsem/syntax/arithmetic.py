"""Syntax trees to expressions in labels."""

from __future__ import annotations

import re
from fractions import Fraction

from ..errors import LimitError
from .expressions import FUNCTIONS, ONE, Expression, add, apply, multiply, negate, power
from .parser import NAMES, Node, NodeError

_MAX_EXPONENT = 64


def is_constant(node: Node) -> bool:
    if node.kind in ("signed", "group", "sum", "product", "power"):
        return all(map(is_constant, node.children))
    return node.kind in ("NUMBER", "SIGN", "TIMES")


def read_label(node: Node) -> str:
    if node.kind == "NAME" and re.fullmatch(r"(?i:inf|infinity|nan)|NA|START|[0-9_.]+", node.word):
        raise NodeError(node, f"`{node.word}` is neither a finite number nor a usable label. Write one of those.")
    return node.name


def read_constant(node: Node) -> Fraction:
    value = read_expression(node)
    if not isinstance(value, Fraction):
        raise NodeError(node, "only a number can stand here. Write one, such as 0.5.")
    return value


def read_expression(node: Node) -> Expression:
    try:
        return _operation(node)
    except ArithmeticError:
        raise NodeError(node, "this has no finite value that can be held. Use ordinary numbers.") from None


def _operation(node: Node) -> Expression:
    parts = node.children
    if node.kind in NAMES:
        return read_label(node)
    if node.kind == "NUMBER":
        if len(node.word) > 400 or re.search(r"[eE][+-]?0*[1-9][0-9]{3}", node.word):
            raise OverflowError
        return add(Fraction(node.word))
    if node.kind == "group":
        return read_expression(parts[0])
    if node.kind == "signed":
        return multiply(-ONE if parts[0].word == "-" else ONE, read_expression(parts[1]))
    if node.kind in ("sum", "product"):
        operands = [read_expression(parts[0])]
        for sign, operand in zip(parts[1::2], map(read_expression, parts[2::2]), strict=True):
            if sign.word == "-":
                operands.append(negate(operand))
            else:
                operands.append(power(operand, -ONE) if sign.word == "/" else operand)
        return add(*operands) if node.kind == "sum" else multiply(*operands)
    if node.kind == "power":
        exponent = read_constant(parts[1])
        if abs(exponent) > _MAX_EXPONENT:
            raise NodeError(parts[1], f"exponents go up to {_MAX_EXPONENT}. Use a smaller one.", LimitError)
        return power(read_expression(parts[0]), exponent)
    if node.kind == "call" and node.word in FUNCTIONS and len(node.arguments) == 1:
        return apply(node.word, read_expression(parts[0]))
    raise NodeError(node, f"arithmetic takes labels, numbers, + - * / ^ and {', '.join(FUNCTIONS)}. Use those.")
