"""Names in messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice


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
