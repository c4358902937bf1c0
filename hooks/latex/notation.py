"""Sets the parts of a formula on one line, with the brackets that its meaning then needs.

On paper, a fraction's bar and a root's line show where each ends. On a line only brackets can, but
only some neighbours call for them: `1/2 + x` is clear, and `1/2x` is not. So an `Atom` may have a
second, bracketed form, and `join` chooses between the two once the neighbours are known.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from hooks.latex.symbols import SUBSCRIPTS, SUPERSCRIPTS

AtomKind = Literal["plain", "space", "operator", "function", "fraction", "group", "^", "_"]


class Atom(NamedTuple):
    text: str
    kind: AtomKind = "plain"
    bracketed: str = ""  # its form for when a neighbour could be read as a part of it


SPACE = Atom(" ", "space")
WIDE_SPACE = Atom("\u2003", "space")

# The signs that get a space on each side, arrows among them.
OPERATOR = re.compile(r"[×÷·±∓<>←-⇿∈-∍∖∘∝∣-∪∴∵∼-⊣⊨⟵-⟿⩽⩾]")
_LOOSE_BEFORE = re.compile(rf"(?![÷∘]){OPERATOR.pattern}|[-−+=*,;:(\[{{⟨⌊⌈≠\n]")
_LOOSE_AFTER = re.compile(rf"{OPERATOR.pattern}|[-−+=*,;:.)\]}}⟩⌋⌉\n]| \w")
_RELATIONS = re.compile(r"[=≈≡<>≤≥←-⇿⟵-⟿∴,.:; ]*")
_SCRIPT = "".join([*SUPERSCRIPTS.values(), *SUBSCRIPTS.values()])
_SUFFIX = rf"(?:[{_SCRIPT}!'′°\u0300-\u036f\u20d7]|[_^](?:\(\)|\w++))*+"
# These two match an `_outline`. The value of a function, such as `f(x)`, counts as one factor.
_FACTOR = re.compile(rf"[√∛∜]?(?:\d+(?:[.,]\d+)*|[∂Δ]?[^\W\d]|∞|[fgP]?\(\)){_SUFFIX}")
_PRODUCT = re.compile(r"[-−]?(?:[\w.!'′°^√∛∜∂∞%$\u0300-\u036f\u20d7]|\(\)|,(?=\d{3}))+")
_INNERMOST = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|^\|[^|]*\|$")
_MAX_BRACKETS = 8
# Gates and filters would not know a word or a long number in raised or decorated letters.
_SPELLS_SOMETHING = re.compile(r"[^\W\d]{4}|\d{7}|.{12}")
_RADICALS = {"": "√", "2": "√", "3": "∛", "4": "∜"}


def join(atoms: Sequence[Atom]) -> str:
    """The atoms as text, with no space at either end."""
    solid = [(at, atom) for at, atom in enumerate(atoms) if atom.kind != "space"]
    pieces = [atom.text for atom in atoms]
    for number, (at, atom) in enumerate(solid):
        before = solid[number - 1][1] if number else None
        after = solid[number + 1][1] if number + 1 < len(solid) else None
        spaced = at + 1 < len(atoms) and atoms[at + 1].kind == "space"
        pieces[at] = _beside(before, atom, None if spaced and _is_script(atom) else after)
    text = re.sub(r" *\u2003[ \u2003]*", "\u2003", "".join(pieces))
    return re.sub(" +(?=[ ⌋⌉⟩])|(?<=[⌊⌈⟨]) +", "", text).strip()


def _beside(before: Atom | None, atom: Atom, after: Atom | None) -> str:
    """The form that an atom takes between these neighbours."""
    if atom.kind == "operator":
        is_sign = atom.text in "±∓" and not (before and _ends_operand(before))
        return atom.text if is_sign else f" {atom.text}{'' if _is_script(after) else ' '}"
    if atom.kind == "function":
        left = " " if before and _ends_operand(before) else ""
        touches = after is None or _is_script(after) or after.text in ("(", "[")
        return left + atom.text + ("" if touches else " ")
    if not atom.bracketed:
        return atom.text
    if atom.kind == "group":
        ends = (before.text[-1:] if before else "") + (after.text[:1] if after else "")
        return atom.text if _RELATIONS.fullmatch(ends) else atom.bracketed
    if after and (_is_script(after) or not _LOOSE_AFTER.match(after.text)):
        return atom.bracketed
    if atom.kind == "fraction" and before and _ends_operand(before):
        is_mixed_number = before.text.isdecimal() and re.fullmatch(r"\d+/\d+", atom.text)
        return f" {atom.text}" if is_mixed_number else atom.bracketed
    return atom.text


def _is_script(atom: Atom | None) -> bool:
    return atom is not None and atom.kind in ("^", "_")


def _ends_operand(atom: Atom) -> bool:
    return _is_script(atom) or not (atom.text[-1:] == " " or _LOOSE_BEFORE.match(atom.text[-1:]))


def _outline(text: str) -> str:
    """The text with each outermost pair of brackets, and all inside it, as `()`."""
    for _ in range(_MAX_BRACKETS):
        text, count = _INNERMOST.subn("\0", text)
        if not count:
            break
    return text.replace("\0", "()")


def _factor(atoms: Sequence[Atom]) -> str:
    """The atoms as something that no neighbour can split."""
    text = join(atoms)
    is_word = len(atoms) == 1 and text.isalpha()
    return text if is_word or _FACTOR.fullmatch(_outline(text)) else f"({text})"


def group(atoms: Sequence[Atom]) -> Atom:
    """Atoms that a box or a brace holds together."""
    text, factor = join(atoms), _factor(atoms)
    return Atom(text) if factor == text else Atom(text, "group", factor)


def fraction(above: Sequence[Atom], below: Sequence[Atom]) -> Atom:
    top, bottom = join(above), join(below)
    if not (top.startswith("d") and re.fullmatch(r"d[^\W\d][²³]?", bottom)):  # a derivative
        bottom = _factor(below)
    text = f"{top}/{bottom}" if _PRODUCT.fullmatch(_outline(top)) else f"({top})/{bottom}"
    return Atom(text, "fraction", f"({text})")


def binomial(above: Sequence[Atom], below: Sequence[Atom]) -> Atom:
    return Atom(f"C({join(above)}, {join(below)})")


def root(degree: Sequence[Atom], radicand: Sequence[Atom]) -> Atom:
    body = _factor(radicand)
    if not re.fullmatch(r"[\d.]+|\w|\(\)", _outline(body)):
        body = f"({body})"  # √x² could be either the root or the square
    if sign := _RADICALS.get(join(degree)):
        return Atom(sign + body, "plain", f"({sign}{body})")
    raised = _in_small_letters(join(degree), SUPERSCRIPTS)
    text = f"{raised}√{body}" if raised else f"{body}^(1/{_factor(degree)})"
    return Atom(text, "fraction", f"({text})")


def script(mark: Literal["^", "_"], atoms: Sequence[Atom], base: Atom | None) -> Atom:
    """A power or an index of `base`."""
    text = join(atoms)
    compact = re.sub(r"(?<!\w) | (?!\w)", "", text)
    if mark == "^" and re.fullmatch("[∘°]|[′†]+", compact):
        return Atom(compact.replace("∘", "°"), mark)
    small = _in_small_letters(compact, SUPERSCRIPTS if mark == "^" else SUBSCRIPTS)
    if small and not (base and base.kind == mark):  # or two powers would run into one
        return Atom(small, mark)
    bracketed = f"{mark}({compact})"
    if len(compact) == 1 or (mark == "_" and compact.isalnum()):
        return Atom(mark + compact, mark, bracketed)
    return Atom(bracketed if compact else "", mark)


def _in_small_letters(text: str, letters: dict[str, str]) -> str:
    if _SPELLS_SOMETHING.search(text) or not all(character in letters for character in text):
        return ""
    return "".join(letters[character] for character in text)


def accented(name: str, accent: str, atoms: Sequence[Atom]) -> Atom:
    """The accent over one character or, for a line, over a few. Otherwise it is named."""
    text = join(atoms)
    if name == "overline" and text.isalnum() and not _SPELLS_SOMETHING.search(text):
        return Atom("".join(character + accent for character in text))
    if re.fullmatch(f".[{_SCRIPT}]*", text):
        return Atom(unicodedata.normalize("NFC", text[0] + accent) + text[1:])
    return Atom(f"{'vec' if name == 'overrightarrow' else name}({text})")


def finish(text: str) -> list[str]:
    """The lines of a whole formula, in a form in which gates and filters know words and numbers."""
    text = re.sub(r"(?<=\d)\u2003(?=\d)", " ", text).replace("\u2003", "  ")
    styled = "[ℂℋ-ℒℕℙ-ℝℤℨℬℭℯ-ℱℳℴ\U0001d400-\U0001d6a3]"

    def plain_letters(word: re.Match[str]) -> str:
        return re.sub(styled, lambda letter: unicodedata.normalize("NFKC", letter[0]), word[0])

    text = re.sub(rf"(?:[A-Za-z]|{styled}){{4,}}", plain_letters, text)
    return [line.strip() for line in text.split("\n") if line.strip()]
