"""Which parts of a Markdown text are converted, and when."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hooks.latex import MathStream
from hooks.latex.formula import to_unicode
from tests.adapters.render.readers import PLATFORMS, shown

ROOT = Path(__file__).parents[3]


def stream():
    return MathStream(is_sensitive=lambda _: False)


def converted(text):
    """The result for the whole text, which must be that for one character at a time too."""
    whole, live = stream().finish(text), stream()
    assert "".join(map(live.feed, text)) + live.finish() == whole
    return whole


@pytest.mark.parametrize(
    ("text", "result"),
    [
        (r"Soak $\rightarrow$ boil, \(2 \times 3\) cups.", "Soak → boil, 2 × 3 cups."),
        ("Let $x$ be $ n + 1 $, $-3$ or $f(2) = 5$.", "Let x be n + 1, -3 or f(2) = 5."),
        (r"H$_2$O at 25$^\circ$C, the $n$th 10 $\mu$m", "H₂O at 25°C, the nth 10 μm"),
        (r"So $$E=mc^2$$ and \[x = 1\] and \( y \).", "So E=mc² and x = 1 and y."),
        ("Then:\n\\[\n  a^2\n\\]\nDone.", "Then:\na²\nDone."),
        ("$$\nTotal cost = 15\n$$", "Total cost = 15"),
        (r"It is **\boxed{\frac{1}{2}}**.", "It is **1/2**."),
        ("\\begin{align}\na &= b \\\\\n\n&= c\n\\end{align}", "a = b\n= c"),
        ("设$v=\\frac{s}{t}$，其中$t>0$。", "设v=s/t，其中t>0。"),
        (r"At $5 each, $n$ cost $\$5 \times n$.", "At $5 each, n cost $5 × n."),
        ("`$a$` and $b$", "`$a$` and b"),
        ("`C:\\` and $b$", "`C:\\` and b"),
        ("A stray ` mark.\n\n$b$", "A stray ` mark.\n\nb"),
        ("```\n$a$\n```\n$b$", "```\n$a$\n```\nb"),
        ("> ```\n> $a$\n\n$b$", "> ```\n> $a$\n\nb"),
        ("1. So:\n\n    $$x^2$$", "1. So:\n\n    x²"),
        ("- $$a \\\\ b^2$$\n- c", "- a\n  b²\n- c"),
        ("> $$\n> a \\\\\n> b\n> $$", "> a\n> b"),
        ("| $|x|$ | $$a \\\\ b^2$$ |", "| \\|x\\| | a; b² |"),
    ],
)
def test_math_is_converted_where_it_stands(text, result):
    assert converted(text) == result


@pytest.mark.parametrize(
    "text",
    [
        "$5 and $10",
        "$5-$10, $5k–$10k, $5/$6 or US$5 and A$7",
        "5$ or 6$",
        "5 $ or 6 $",
        "$ 5 and $ 6",
        "$5, 6$",
        "**$5** or **$6**",
        "3 * $20 = $60",
        "价格$5，另一个10$。",
        "Price ($), tax ($), in $/kg or $/lb",
        "| $5 | 6$ |\n|-|-|\n|$5|6$|",
        "Rated $$ or $$$, ($$) and ($$), $-$$",
        "Price: $$\nGood food\nPrice: $$",
        "$HOME/$USER and $PATH:$HOME/bin",
        '${A}${B} $(a)$(b) "$a" "$b" $a$b $foo_bar$baz $x=$y $this->$x',
        r"$HOME\bin;$PATH and $env:TEMP\x\$name",
        r"C:\$Recycle.Bin\$x D:\old\[x=1\] \\host\c$\a\d$",
        "https://example.com/$x$ www.example.com/$y$ [a](/$z$)",
        r"\[1\] \[x\] \[1, 2\] \[citation needed\] \(see above\) \(optional\) file\(s\)",
        r"\$x\$",
        r"Run sed 's/\(a\)/\1b/' and then grep '\(foo\|bar\)' on it.",
        r"`$x^2$` and ``a ` \(y\)``",
        "`a\n$x^2$`",
        "````tex\n```\n$x^2$\n````",
        "- a\n  ~~~\n  \\(x\\)\n  ~~~",
        "```\n$x^2$",
        "Code:\n\n    $x^2$",
        "- a\n\n      $x^2$",
        r"Cut short: $\frac{a}{",
        r"$\frac{a}$ and \begin{document} x \end{document}",
    ],
)
def test_what_is_not_math_stays_as_written(text):
    assert converted(text) == text


@pytest.mark.parametrize(
    ("so_far", "released"),
    [
        ("Plain words", "Plain words"),
        ("It is $5 for one", "It is $5 for one"),
        ("It is $5.\nOr", "It is $5.\nOr"),
        ("只要$5，很", "只要$5，很"),
        ("Run `echo $a + b", "Run `echo $a + b"),
        ("```sh\necho $a + b", "```sh\necho $a + b"),
        (r"So $\frac{a}{", "So "),
        (r"So $\frac{a}{b}$ and", "So a/b and"),
    ],
)
def test_only_what_may_still_be_math_is_held_back(so_far, released):
    assert "".join(map(stream().feed, so_far)) == released


@pytest.mark.parametrize("opener", ["$", "$$", r"\(", r"\[", r"\boxed{", r"\begin{align}"])
def test_a_formula_that_never_closes_is_let_go(opener):
    deltas = [opener, *[r"\alpha + "] * 600]
    assert "".join(deltas).startswith(released := "".join(map(stream().feed, deltas)))
    assert len(released) > 5000


PIECES = [
    *"$$${}^_[]()|&`\\ \n*=.x1字，",
    *["$$", "\n\n", "```", "> ", "- ", "    ", "C:", "http://", "two words", "$x^2$"],
    *[
        f"\\{name}"
        for name in [*"()[]\\,", "frac", "sqrt", "alpha", "left", "right", "hat", "over"]
    ],
    *[r"\text{", r"\boxed{"],
    *[r"\begin{align}", r"\end{align}"],
]


@settings(max_examples=500, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.sets(st.integers(1, 80)))
def test_any_cutting_gives_the_same_result(text, cuts):
    live = stream()
    pieces = [live.feed(text[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]
    assert "".join(pieces) + live.finish() == converted(text)


MARKS = [*"*|[]()<>#-+=.:!1a ", "**", "://", "a@b.co", r"\_", r"\&amp;", r"\backslash ", r"\\"]


@settings(max_examples=300, derandomize=True)
@given(
    st.lists(st.sampled_from(MARKS), max_size=8).map("".join),
    st.sampled_from(["", "Look:\n", "See "]),
)
def test_a_formula_never_turns_into_markup(marks, lead):
    latex = f"{marks} \\\\ {marks}"
    if lines := to_unicode(latex):
        for platform in PLATFORMS:
            seen = shown(platform, converted(f"{lead}\\[ {latex} \\]"))
            assert re.sub(r"[\s\u200b]", "", seen) == re.sub(r"\s", "", lead + "".join(lines))


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        ("$1$. One\n$1$. Two", "1. One\n1. Two"),
        ("$[a]$(https://example.com)", "[a](https://example.com)"),
        (r"$\{x:|x|<1\}$", "{x: |x|<1}"),
    ],
)
def test_a_formula_makes_no_markup_with_its_neighbours(text, seen):
    assert shown("telegram", converted(text)) == seen


@pytest.mark.parametrize("unit", ["$", "$a", "\\[", "\\", "\\boxed{", "$\\frac{", "\\begin{align}"])
def test_a_flood_of_delimiters_comes_through_whole(unit):
    text = unit * (80_000 // len(unit))
    assert stream().finish(text) == text


def test_the_work_for_one_text_is_bounded():
    assert stream().finish("$x$ " * 3000) == "x " * 2000 + "$x$ " * 1000


def test_text_without_math_does_not_load_the_symbols():
    program = "import sys, hooks.latex as it; it.MathStream(bool).finish('$5 or $6'); "
    program += "sys.exit('pylatexenc' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], cwd=ROOT).returncode == 0


def test_the_examples_in_the_manual_hold():
    rows = re.findall(r"(?m)^\| `(\$.+\$)` \| (.+) \|$", (ROOT / "docs/chats.md").read_text())
    assert rows
    assert [shown("telegram", converted(latex)) for latex, _ in rows] == [text for _, text in rows]
