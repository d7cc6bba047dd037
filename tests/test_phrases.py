from itertools import count

from semopy_dsem.phrases import counted, listed


def test_lists_read_as_prose():
    assert [listed("aab"[:size]) for size in range(4)] == ["", "a", "a", "a and b"]
    assert listed("abc", quote="`", last="or") == "`a`, `b` or `c`"
    assert listed("abcde", 3) == "a, b and 3 others"
    assert listed("ab", 1) == "a and 1 other"
    assert listed(count(), 3, total=2_000, separator="; ") == "0; 1 and 1,998 others"


def test_nouns_agree_with_their_number():
    assert [counted(1, "row"), counted(1_200, "row"), counted(0, "person", "people")] == [
        "1 row",
        "1,200 rows",
        "0 people",
    ]
