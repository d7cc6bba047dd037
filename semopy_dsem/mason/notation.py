"""One description of a formula, written out as plain text and as LaTeX."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar, overload

from ..phrases import escape_latex
from ..syntax import quote

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Markup:
    """`latex` is in math mode."""

    text: str
    latex: str

    def __add__(self, other: Markup) -> Markup:
        return Markup(self.text + other.text, self.latex + other.latex)

    def join(self, parts: Iterable[Markup]) -> Markup:
        listed = list(parts)
        return Markup(self.text.join(part.text for part in listed), self.latex.join(part.latex for part in listed))

    def bracketed(self) -> Markup:
        return Markup(f"({self.text})", rf"\left({self.latex}\right)")


NOTHING = Markup("", "")
EQUALS = Markup(" = ", " = ")
COMMA = Markup(", ", r",\ ")
ARROW = Markup(" -> ", r" \to ")
GAP = Markup("   ", r" \qquad ")


def words(text: str) -> Markup:
    """Prose or a user's name, which stays text in LaTeX."""
    return Markup(text, rf"\text{{{escape_latex(text)}}}")


def named(name: str) -> Markup:
    """A name inside a symbol. Quoting it as the model text does keeps different symbols apart."""
    return Markup(quote(name), words(name).latex)


def indexed(letter: Markup, *names: str) -> Markup:
    index = Markup(",", ",").join(map(named, names))
    return Markup(f"{letter.text}[{index.text}]", f"{letter.latex}_{{{index.latex}}}")


def route(names: Iterable[str]) -> Markup:
    return ARROW.join(map(words, names))


def fraction(numerator: Markup, denominator: Markup) -> Markup:
    if denominator.text == "1":
        return numerator
    above, below = (f"({part.text})" if " " in part.text else part.text for part in (numerator, denominator))
    return Markup(f"{above} / {below}", rf"\frac{{{numerator.latex}}}{{{denominator.latex}}}")


class Printable(ABC):
    """Prints as text, converts to LaTeX, and shows as a formula in a notebook."""

    @abstractmethod
    def lines(self) -> Iterable[Markup]: ...

    def __repr__(self) -> str:
        return "\n".join(line.text for line in self.lines())

    __str__ = __repr__

    def to_latex(self) -> str:
        """For math mode, with the amsmath package."""
        lines = [line.latex for line in self.lines()]
        if len(lines) == 1:
            return lines[0]
        return "\\begin{aligned}\n" + " \\\\\n".join(f"& {line}" for line in lines) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.to_latex()}$$"


@dataclass(frozen=True, repr=False)
class Listing(Printable, Sequence[_Item]):
    """A stage that is a sequence."""

    items: tuple[_Item, ...]

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[_Item, ...]: ...
    def __getitem__(self, index: int | slice) -> _Item | tuple[_Item, ...]:
        return self.items[index]
