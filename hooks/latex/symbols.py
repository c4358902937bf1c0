"""The macros that stand for a symbol or a name, and the Unicode forms of letters."""

import re
import unicodedata
from functools import cache

# Written upright and apart from their neighbours, as in "2 sin x".
FUNCTIONS = re.compile(
    r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|arg|deg|det|dim|exp|gcd|hom|inf|ker|lcm|lg|ln|log"
    r"|lim(?:inf|sup)?|max|min|Pr|sup"
)
ACCENTS = {
    "acute": "\u0301",
    "bar": "\u0304",
    "breve": "\u0306",
    "check": "\u030c",
    "ddot": "\u0308",
    "dot": "\u0307",
    "grave": "\u0300",
    "hat": "\u0302",
    "overline": "\u0305",
    "overrightarrow": "\u20d7",
    "tilde": "\u0303",
    "vec": "\u20d7",
    "widehat": "\u0302",
    "widetilde": "\u0303",
}
# Fonts in which a letter names something else, with the words for them in Unicode's names.
ALPHABETS = {
    "bm": "BOLD",
    "boldsymbol": "BOLD",
    "mathbb": "DOUBLE-STRUCK",
    "mathbf": "BOLD",
    "mathcal": "SCRIPT",
    "mathfrak": "FRAKTUR",
    "mathscr": "SCRIPT",
}
SUPERSCRIPTS = dict(
    zip(
        "0123456789+-−=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVW⊤⊺",
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂᵀᵀ",
        strict=True,
    )
)
SUBSCRIPTS = dict(
    zip("0123456789+-−=()aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)
)

# What pylatexenc lacks, or gives as ASCII.
_MORE_SYMBOLS = {
    **{character: character for character in "#$%&_{}"},
    "|": "‖",
    "backslash": "\\",
    "bot": "⊥",
    "checkmark": "✓",
    "colon": ":",
    "degree": "°",
    "gets": "←",
    "gt": ">",
    "iff": "⟺",
    "Im": "ℑ",
    "impliedby": "⟸",
    "implies": "⟹",
    "land": "∧",
    "lbrace": "{",
    "lbrack": "[",
    "lor": "∨",
    "lt": "<",
    "lvert": "|",
    "mid": "∣",
    "models": "⊨",
    "ne": "≠",
    "neg": "¬",
    "prime": "′",
    "rbrace": "}",
    "rbrack": "]",
    "Re": "ℜ",
    "rvert": "|",
    "textdollar": "$",
    "triangle": "△",
    "vert": "|",
}


@cache
def symbols() -> dict[str, str]:
    """The character for each macro that stands for one.

    Only pylatexenc's table is used. Its converter drops unknown macros and all that follows a `%`,
    and writes a fraction without brackets.
    """
    from pylatexenc.latex2text import get_default_latex_context_db

    table = {
        spec.macroname: text
        for spec in get_default_latex_context_db().iter_macro_specs()
        if isinstance(text := spec.simplify_repl, str) and len(text) == 1
        if text.isprintable() and not text.isascii()
    }
    return table | _MORE_SYMBOLS


def styled_letter(letter: str, alphabet: str) -> str:
    """A Latin letter in one of the `ALPHABETS`. Any other text comes back as it is."""
    if len(letter) == 1 and letter.isascii() and letter.isalpha():
        name = f"{alphabet} {'CAPITAL' if letter.isupper() else 'SMALL'} {letter}"
        # The commonest letters were in Unicode before these alphabets, under shorter names.
        for candidate in (f"MATHEMATICAL {name}", name, name.replace("FRAKTUR", "BLACK-LETTER")):
            try:
                return unicodedata.lookup(candidate)
            except KeyError:
                continue
    return letter
