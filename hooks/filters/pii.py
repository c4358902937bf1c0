"""Personal data by kind: a pattern proposes a candidate, and a validator decides."""

import ipaddress
import re
from collections.abc import Callable
from functools import cache

from hooks.filters.rules import PatternRule, RuleMatch, SearchRule
from hooks.settings import PiiKind

_LONGEST = 640  # The longest candidate is an email address of 601 characters.
# Every other kind has one of these after a few letters at most, as in the address `fdab::1`.
_NUMERIC, _LEADING_LETTERS = re.compile(r"[0-9:+(]"), 4

Validator = Callable[[str, str], bool]
"""Takes a candidate and the text just before it, or else the label that follows it."""


class _ValidatedPattern(PatternRule):
    context = 48

    def __init__(self, kind: PiiKind, pattern: str, is_valid: Validator) -> None:
        super().__init__(kind, pattern, reach=_LONGEST)
        self._is_valid = is_valid
        self._sign = re.compile(_SIGNS.get(kind, ""))
        self.cue = _CUES.get(kind, "")

    def undecided(self, text: str, position: int) -> int:
        """Skip the text in which no attempt can begin that reaches its end, as probing is slow."""
        if self._kind == "email":
            position = max(position, text.rfind(" ", position) + 1)
        elif not _NUMERIC.search(text, position):
            position = max(position, len(text) - _LEADING_LETTERS)
        return super().undecided(text, position)

    def find(self, text: str, position: int, limit: int) -> RuleMatch | None:
        if not self._sign.search(text, position):
            return None
        while (match := self._pattern.search(text, position)) and match.start() < limit:
            start = match.start()
            label = match.groupdict().get("label")
            before = f"{label}: " if label else text[max(0, start - self.context) : start]
            # A candidate may have run on into the next word or number, so shorter ones count too.
            candidate = match[0]
            while candidate:
                if self._is_valid(candidate, before):
                    return RuleMatch(start, start + len(candidate), self._kind)
                candidate = candidate.rpartition(" ")[0]
            position = start + 1
        return None


_FILE_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp", ".js", ".css", ".service")


def _is_email(value: str, before: str) -> bool:
    """Rule out icon@2x.png, git@host and the user of a URL."""
    in_url = re.search(r"://[^\s/]*\Z", before)
    return not (in_url or value.startswith("git@") or value.lower().endswith(_FILE_ENDINGS))


def _is_phone(value: str, before: str) -> bool:
    from hooks.filters.phones import is_phone

    return is_phone(value, before)


# The leading digits and the lengths that the card networks issue.
_ISSUED = re.compile(
    r"4\d{12}(?:\d{3}){0,2}"  # Visa
    r"|(?:5[1-5]|2[2-7])\d{14}"  # Mastercard, Mir
    r"|3[47]\d{13}"  # American Express
    r"|3[0689]\d{12,17}"  # Diners Club
    r"|35\d{14,17}|(?:1800|2131)\d{11}"  # JCB
    r"|(?:5[06-8]|6\d)\d{10,17}"  # Maestro, Discover, UnionPay
    r"|8[12]\d{14}"  # RuPay, UnionPay
)


def _is_card(value: str, before: str) -> bool:
    from stdnum import luhn

    digits = re.sub("[ -]", "", value)
    return bool(_ISSUED.fullmatch(digits) and luhn.is_valid(digits))


def _is_iban(value: str, before: str) -> bool:
    from stdnum import iban

    return len(value) >= 15 and bool(iban.is_valid(value, check_country=False))


def _is_ssn(value: str, before: str) -> bool:
    """Nine bare digits can be anything, so they need to be called an SSN."""
    from stdnum.us import ssn

    named = re.search(r"(?i)\bssn\b|social security", before)
    return bool((named or not value.isdigit()) and ssn.is_valid(value.replace(" ", "-")))


def _is_ip(value: str, before: str) -> bool:
    """Rule out loopback, netmasks, version numbers and slices such as `a[1::2]`."""
    try:
        address = ipaddress.ip_address(value)
    except ValueError:
        return False
    if address.is_loopback or address.is_unspecified or address.is_reserved:
        return False
    if address.version == 6:
        return bool(re.match(r"(?=[a-fA-F:]*\d)\w{4}:", value))
    return not re.search(r"(?i)(?:version\W{0,3}|==)\Z", before)


# Neither part of a word, nor of a longer number such as a decimal fraction or a UUID.
_START = r"(?<![A-Za-z0-9])(?<![0-9][.-])"
_END = r"(?![A-Za-z0-9]|[.-][0-9])"
# Scripts without spaces are left out: an address could not be told from the words around it.
_LETTER = r"A-Za-z0-9\xc0-\u024f\u0370-\u052f"

_KINDS: dict[PiiKind, tuple[str, Validator]] = {
    "email": (
        rf"(?<![{_LETTER}])[{_LETTER}][{_LETTER}_.%+'-]{{0,63}}+@"
        rf"(?:[{_LETTER}-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,24}}+(?![0-9])",
        _is_email,
    ),
    "phone": (
        # In a list of small numbers, not every one is worth a try.
        rf"{_START}(?:(?<![0-9] )|(?=[+(]|0[1-9]|[0-9]{{3}}))"
        rf"(?:\(?\+)?\(?[0-9](?:(?:[ .-]?\(|\)[ .-]?|[ ./-])?[0-9]){{6,18}}"
        rf"(?: ?(?:x|ext\.? ?)[0-9]{{1,6}})?{_END}"
        # As in a signature: "555 0100 (office)".
        r"(?=[ (-]{1,2}(?P<label>(?i:office|work|home|mobile|cell|fax))(?![A-Za-z]| [a-z])|)",
        _is_phone,
    ),
    "card": (
        rf"{_START}(?:[0-9]{{12,19}}|[0-9]{{4}}(?:[ -][0-9]{{3,6}}){{2,4}}(?:[ -][0-9]{{1,2}})?)"
        + _END,
        _is_card,
    ),
    "iban": (
        r"(?<![A-Za-z0-9])[A-Za-z]{2}[0-9]{2}(?:[ -]?[A-Za-z0-9]){11,30}(?![A-Za-z0-9])",
        _is_iban,
    ),
    "ssn": (
        rf"{_START}[0-9]{{3}}(?:-[0-9]{{2}}-| [0-9]{{2}} |[0-9]{{2}})[0-9]{{4}}{_END}",
        _is_ssn,
    ),
    "ip": (
        r"(?<![A-Za-z0-9])(?<![0-9]\.)(?:(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
        r"|[0-9A-Fa-f]{4}(?:::?[0-9A-Fa-f]{1,4}){1,7}(?:::)?)(?![A-Za-z0-9]|\.[0-9])",
        _is_ip,
    ),
}

# A part of every candidate. It begins with a fixed character or class, which `re` finds quickly.
_SIGNS: dict[PiiKind, str] = {
    "email": "@",
    "card": "[0-9][0-9]{3}[ -]?[0-9]{3}",
    "iban": "[0-9](?<=[A-Za-z]{2}.)[0-9]",
    "ssn": "[0-9][0-9]{2}[ -]?[0-9]{2}[ -]?[0-9]{4}",
    "ip": r"[.:](?:[0-9]{1,3}\.[0-9]|(?<=[0-9A-Fa-f]{4}:))",
}
# The names of columns that announce a value which is not telling by itself.
_CUES: dict[PiiKind, str] = {
    "ssn": "(?i)ssn|social.?security",
    "phone": (
        "(?i)phone|mobile|whatsapp"
        "|(?<![a-z])(?:tel|cell|fax|call|dial|sms|office|desk|work|home|contact)(?![a-z])"
    ),
}


@cache
def pii_rule(kind: PiiKind) -> SearchRule:
    """Return the rule for one kind of personal data."""
    return _ValidatedPattern(kind, *_KINDS[kind])
