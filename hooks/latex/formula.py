"""Parses one formula. A macro that it does not know stays as written, with its arguments."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal

from hooks.latex import notation
from hooks.latex.environments import ENVIRONMENTS, arrange
from hooks.latex.notation import SPACE, WIDE_SPACE, Atom, join
from hooks.latex.symbols import ACCENTS, ALPHABETS, FUNCTIONS, styled_letter, symbols

# An identifier such as `unit_price` is one token, since its underscore starts no index.
_TOKEN = re.compile(
    r"\\[A-Za-z]+|\\.|\s+|(?<![A-Za-z])[A-Za-z]{3,}(?:_[A-Za-z][A-Za-z0-9]+)+|.", re.S
)
_MAX_DEPTH = 40

_SPACES = {
    **dict.fromkeys([",", ":", ";", ">", " ", "\n", "enspace", "space", "thinspace"], SPACE),
    **dict.fromkeys(["quad", "qquad"], WIDE_SPACE),
}
# These change only the size or the place of what follows.
_LAYOUT = re.compile(
    r"!|[Bb]igg?[lmr]?|middle|(?:no)?limits|(?:display|text|script)style|hline|nonumber|notag"
    r"|bf|it|rm|[Ll]arge|small|math(?:bin|op|rel)"
)
_TEXT = re.compile(r"text(?:bf|it|normal|rm|sf|tt)?|mbox|emph")
_FONTS = re.compile(r"math(?:it|normal|rm|sf|tt)|underline")


class Malformed(Exception):
    """The formula cannot be read, and is best shown as it was written."""


def to_unicode(latex: str) -> list[str]:
    """The lines that show a formula, given without its delimiters. Raises `Malformed`."""
    return notation.finish(_FormulaParser(latex).formula())


def is_known(macro: str) -> bool:
    """Whether a macro, named without its backslash, is one that a formula may well hold."""
    return (
        any(macro in names for names in (_COMMANDS, _SPACES, ACCENTS, ALPHABETS))
        or any(names.fullmatch(macro) for names in (FUNCTIONS, _LAYOUT, _TEXT, _FONTS))
        or macro in ("over", "choose")
        or macro in symbols()
    )


class _FormulaParser:
    def __init__(self, latex: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(latex)[::-1]  # the next one is last
        self._depth = 0
        self._open_brackets = 0  # each `\left` that has had no `\right`

    def formula(self) -> str:
        has_rows = "\\\\" in self._tokens  # without any, an `&` aligns nothing and is text
        text = arrange("align", self._rows()) if has_rows else join(self._sequence())
        if self._tokens:
            raise Malformed
        return text

    def _peek(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _next(self) -> str:
        if not self._tokens:
            raise Malformed
        return self._tokens.pop()

    def _skip_space(self) -> None:
        if self._peek().isspace():
            self._tokens.pop()

    def _accept(self, token: str) -> bool:
        if found := self._peek() == token:
            self._tokens.pop()
        return found

    def _rows(self) -> list[list[str]]:
        """The cells of each row, up to an `\\end`, a closing brace or the end of the formula."""
        rows: list[list[str]] = [[]]
        while True:
            rows[-1].append(join(self._sequence("}", "&", "\\\\", "\\end")))
            if self._accept("\\\\"):
                rows.append([])
                self._skip_row_gap()
            elif not self._accept("&"):
                return [row for row in rows if any(row)]

    def _skip_row_gap(self) -> None:
        if gap := re.match(r"\[-?[\d.]+(?:pt|em|ex|mm|cm)\]", "".join(self._tokens[:-10:-1])):
            del self._tokens[-gap.end() :]

    def _sequence(self, *ends: str) -> list[Atom]:
        atoms: list[Atom] = []
        while self._tokens and self._peek() not in ends:
            token = self._next()
            if token in ("^", "_"):
                self._add_script(atoms, "^" if token == "^" else "_")
            elif token in ("\\over", "\\choose"):
                make = notation.fraction if token == "\\over" else notation.binomial
                atoms = [make(atoms, self._nested(lambda: self._sequence(*ends)))]
            else:
                atoms += self._atoms(token)
        return atoms

    def _add_script(self, atoms: list[Atom], mark: Literal["^", "_"]) -> None:
        if self._peek() in ("", "}", "^", "_"):  # such as a blank to fill in
            atoms.append(Atom(mark))
            return
        while atoms and atoms[-1] == SPACE and self._peek() != "{":
            atoms.pop()
        base = next((atom for atom in reversed(atoms) if atom.text), None)
        atoms.append(notation.script(mark, self._argument(), base))

    def _nested(self, read: Callable[[], list[Atom]]) -> list[Atom]:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise Malformed
        atoms = read()
        self._depth -= 1
        return atoms

    def _atoms(self, token: str) -> list[Atom]:
        if token == "{":
            atoms = self._nested(lambda: self._sequence("}"))
            self._next()
            return atoms
        if token == "}":
            raise Malformed
        if token[0] == "\\" and len(token) > 1:
            return self._nested(lambda: self._macro(token[1:]))
        return [SPACE if token.isspace() or token == "~" else Atom(token)]

    def _argument(self) -> list[Atom]:
        self._skip_space()
        return self._atoms(self._next())

    def _option(self) -> list[Atom]:
        if not self._accept("["):
            return []
        atoms = self._sequence("]")
        self._next()
        return atoms

    def _verbatim(self) -> str:
        """An argument as it was written, without its braces."""
        self._skip_space()
        if not self._accept("{"):
            return self._next()
        tokens, depth = [], 1
        while depth := depth + {"{": 1, "}": -1}.get(token := self._next(), 0):
            tokens.append(token)
        return "".join(tokens)

    def _macro(self, name: str) -> list[Atom]:
        if name in _COMMANDS:
            return _COMMANDS[name](self)
        if FUNCTIONS.fullmatch(name):
            return [Atom(name, "function")]
        if name in _SPACES:
            return [_SPACES[name]]
        if name in ACCENTS:
            return [notation.accented(name, ACCENTS[name], self._argument())]
        if name in ALPHABETS:
            alphabet = ALPHABETS[name]
            return [it._replace(text=styled_letter(it.text, alphabet)) for it in self._argument()]
        if _TEXT.fullmatch(name):
            self._skip_space()
            return [Atom(self._text())] if self._accept("{") else self._argument()
        if _FONTS.fullmatch(name):
            return self._argument()
        if _LAYOUT.fullmatch(name):
            return []
        return self._symbol(name) if name in symbols() else self._unknown(name)

    def _symbol(self, name: str) -> list[Atom]:
        symbol = symbols()[name]
        is_operator = notation.OPERATOR.fullmatch(symbol)
        following = self._tokens[-2] if len(self._tokens) > 1 else ""
        # The space in `\Delta x` only ends the macro's name.
        if is_operator or symbol in "∂∇¬∠△∀∃" or (symbol.isalpha() and following.isalnum()):
            self._skip_space()
        return [Atom(symbol, "operator" if is_operator else "plain")]

    def _unknown(self, name: str) -> list[Atom]:
        text = f"\\{name}"
        while self._peek() == "{":
            text += f"{{{self._verbatim()}}}"
        return [Atom(text)]

    def _text(self) -> str:
        """Words up to the closing brace, in which only macros and `$` mean anything."""
        pieces = []
        while (token := self._next()) != "}":
            if token == "{":
                pieces += [it.text for it in self._nested(lambda: [Atom(self._text())])]
            elif token == "$" and "$" in self._tokens[-80:]:
                pieces.append(join(self._nested(lambda: self._sequence("$"))))
                self._next()
            else:
                pieces += [it.text for it in self._atoms(token)]
        return "".join(pieces)

    def fraction(self) -> list[Atom]:
        return [notation.fraction(self._argument(), self._argument())]

    def binomial(self) -> list[Atom]:
        return [notation.binomial(self._argument(), self._argument())]

    def root(self) -> list[Atom]:
        return [notation.root(self._option(), self._argument())]

    def group(self) -> list[Atom]:
        return [notation.group(self._argument())]

    def operator_name(self) -> list[Atom]:
        self._accept("*")
        return [Atom(join(self._argument()), "function")]

    def negation(self) -> list[Atom]:
        return [Atom(unicodedata.normalize("NFC", join(self._argument()) + "\u0338"), "operator")]

    def aside(self, label: str) -> list[Atom]:
        return [Atom(f" ({label}{join(self._argument())})")]

    def labelled(self, sign: str = "") -> list[Atom]:
        """A sign with words over or under it, which go after it."""
        labels = [join(self._option()), join(self._argument())]
        sign = sign or join(self._argument())
        return [Atom(f" {sign}[{', '.join(filter(None, reversed(labels)))}] ")]

    def unseen(self, *atoms: Atom) -> list[Atom]:
        """A macro whose argument is a colour or a width, and is never shown."""
        self._verbatim()
        return list(atoms)

    def bracket(self, change: int) -> list[Atom]:
        self._open_brackets += change
        self._skip_space()
        return [] if self._accept(".") else self._argument()

    def environment(self) -> list[Atom]:
        name = self._verbatim()
        if not ENVIRONMENTS.fullmatch(name):
            raise Malformed
        name = name.removesuffix("*")
        if name in ("array", "alignat", "alignedat"):
            self._verbatim()  # the alignment of its columns
        in_brackets = self._open_brackets > 0
        rows = self._rows()
        if not self._accept("\\end") or self._verbatim().removesuffix("*") != name:
            raise Malformed
        return [Atom(arrange(name, rows, in_brackets))]


_COMMANDS: dict[str, Callable[[_FormulaParser], list[Atom]]] = {
    **dict.fromkeys(["frac", "cfrac", "dfrac", "tfrac"], _FormulaParser.fraction),
    **dict.fromkeys(["binom", "dbinom", "tbinom"], _FormulaParser.binomial),
    **dict.fromkeys(["boxed", "fbox", "overbrace", "substack", "underbrace"], _FormulaParser.group),
    **dict.fromkeys(["overset", "stackrel", "underset"], _FormulaParser.labelled),
    **dict.fromkeys(["color", "textcolor"], _FormulaParser.unseen),
    **dict.fromkeys(["hspace", "phantom"], lambda parser: parser.unseen(SPACE)),
    **dict.fromkeys(["bmod", "mod"], lambda _: [Atom("mod", "operator")]),
    "\\": lambda _: [Atom("; ")],
    "begin": _FormulaParser.environment,
    "left": lambda parser: parser.bracket(1),
    "not": _FormulaParser.negation,
    "operatorname": _FormulaParser.operator_name,
    "pmod": lambda parser: parser.aside("mod "),
    "right": lambda parser: parser.bracket(-1),
    "sqrt": _FormulaParser.root,
    "tag": lambda parser: parser.aside(""),
    "xleftarrow": lambda parser: parser.labelled("←"),
    "xrightarrow": lambda parser: parser.labelled("→"),
}
