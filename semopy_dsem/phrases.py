"""Names, lists and counts in messages, and text in LaTeX."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "`": r"\textasciigrave{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "~": r"$\sim$", "\u2212": "$-$"}
    | {letter: f"$\\{name}$" for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)}
)


def listed(
    names: Iterable[object],
    most: int = 6,
    quote: str = "",
    *,
    total: int | None = None,
    separator: str = ", ",
    last: str = "and",
) -> str:
    """Each name once, as in "a, b and c", or "a, b and 7 others" if there are more than `most`.

    Given their `total`, only as many names are read as are shown, so they may come from a long generator.
    """
    distinct = list(dict.fromkeys(names) if total is None else islice(names, most))
    total = len(distinct) if total is None else total
    shown = [f"{quote}{name}{quote}" for name in distinct[:most]]
    if total > most:
        del shown[max(most - 1, 1) :]
        shown.append(counted(total - len(shown), "other"))
    return f"{separator.join(shown[:-1])} {last} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """As in "1 row" and "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to a misspelt one, or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(str(word).casefold()[:200], by_folded, n=1)
    return f" Did you mean '{by_folded[nearest[0]]}'?" if nearest else ""


def escape_latex(text: str) -> str:
    """Text that LaTeX prints as it stands. Scripts other than Latin and Greek need XeLaTeX or LuaLaTeX."""
    return text.translate(_LATEX_ESCAPES)
