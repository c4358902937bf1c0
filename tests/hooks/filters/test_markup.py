import sys
import unicodedata

import pytest

from hooks.filters import REDACTED
from hooks.visible import visible_text
from tests.hooks.filters.samples import GITHUB, make, streamed

FILTERS = make(patterns=[r"\bBLUEBIRD\b"])
PARTED = {
    "BLUE**BIRD**": "**{}**",
    "**BLUE**BIRD": "**{}**",
    "BL*UE*BIRD": "{}",
    "***BLUE***BIRD": "***{}***",
    "**a BLUE**BIRD": "**a {}**",
    "**BLUE**_BIRD_": "**{0}**_{0}_",
    "BLUE`BIRD`": "`{}`",
    "BLUE~~BIRD~~": "~~{}~~",
    "BLUE||BIRD||": "||{}||",
    "BLUE__BIRD__": "__{}__",
    "_BLUEBIRD_": "_{}_",
    "&#66;LUE&#x42;IRD": "{}",
    "BLUE\u200bBI&shy;RD": "{}",
    "BLUE[BIRD](https://a.test)": "[{}](https://a.test)",
    "BLUE![BIRD](a.png)": "[{}](a.png)",
    "[BLUE](https://a.test/(b) 'c)')BIRD": "[{}]",
    "[BLUE](<a b>)BIRD": "[{}]",
    "BLUE[](a)BIRD": "{}",
}


@pytest.mark.parametrize("source", PARTED)
def test_a_word_parted_by_markup_is_caught_and_the_marks_still_pair(source):
    expected = f"See {PARTED[source].format(REDACTED)} now"
    assert FILTERS.redact(f"See {source} now") == expected
    assert streamed(FILTERS, f"See {source} now") == expected
    assert "BLUEBIRD" in visible_text(source)


@pytest.mark.parametrize(
    "source",
    [
        GITHUB.replace("_", "\\_"),
        f"ghp_**{GITHUB[4:]}**",
        f"ghp_[{GITHUB[4:9]}](a){GITHUB[9:]}",
        f"{GITHUB[:9]}<b>{GITHUB[9:]}</b>",
        f"[a](https://a.test/?k=%67hp%5F{GITHUB[4:]})",
        f"x](ghp_**{GITHUB[4:]}**)",
        f"[{GITHUB[:9]}][1]{GITHUB[9:]}",
    ],
    ids=range(7),
)
def test_a_token_is_caught_in_every_reading(source):
    assert FILTERS.scan(source)[1] == ["github"]
    assert GITHUB[-9:] not in streamed(FILTERS, source)


def test_no_format_character_can_part_a_word():
    characters = map(chr, range(sys.maxunicode))
    hidden = "".join(c for c in characters if unicodedata.category(c) == "Cf")
    assert FILTERS.redact(f"BLUE{hidden}BIRD") == REDACTED
    assert visible_text(f"BLUE{hidden}BIRD") == "BLUEBIRD"


@pytest.mark.parametrize(
    ("source", "visible"),
    [
        ("2 * 3 || a[0] and snake_case", "2 * 3 || a[0] and snake_case"),
        ("# Title\n\n- one\n- `a||b||` ||c `d`||", "Title\none\na||b|| c d"),
        ("```py\n__init__(**a)\n```", "__init__(**a)"),
        ("a\\*b\nc", "a*b\nc"),
    ],
)
def test_visible_text_keeps_what_only_looks_like_markup(source, visible):
    assert visible_text(source) == visible
