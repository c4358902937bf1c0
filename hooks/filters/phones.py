"""Whether a run of digits is a telephone number.

Almost any seven to ten digits are a valid number somewhere. So a number without a country code
must also be written like a telephone number, or follow a word that announces one.
"""

import re
import traceback
from functools import cache

import phonenumbers

_EXTENSION = re.compile(r" ?(?:x|ext).*")
_INTERNATIONAL = re.compile(r"\(?(?:\+|00 ?(?=[1-9])|011[ -])")
_NORTH_AMERICAN = re.compile(r"(?:1[ .-]?)?(?:\([1-9]\d\d\)[ -]?|[1-9]\d\d[ .-])\d{3}[ .-]\d{4}")
# A trunk prefix or an area code in brackets, and then groups of digits.
_NATIONAL = re.compile(r"(?:\(\d{2,5}\) ?|0[1-9]\d{0,3}[ ./-])\d{2,8}(?:[ .-]\d{2,6}){0,3}")
_LONGER_NUMBER = re.compile(r"\d{4} \d{4} \Z")
_SOMETHING_ELSE = re.compile(
    r"(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})(?: .*)?"  # a date
    r"|(?:19|20)\d\d-(?:19|20)\d\d"  # years
    r"|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}|\d{3}-\d\d-\d{4}"  # a fraction, an IP address, an SSN
)
_ANNOUNCED = re.compile(
    r"(?i)\b(?:(?:tele|cell)?phone|tel|mobile|cell|fax|call(?:ed|ing)?|dial|ring|sms|whatsapp"
    r"|(?:text|reach|contact|message) (?:me|us|him|her|them)|(?:my|his|her|our) number)s?\b\D*\Z"
    r"|\b(?:(?:answer(?:s|ing)?|reach(?:ed|able)) (?:at|on)|(?:messages?|texts?) (?:to|from)) \Z"
    r"|\b(?:office|desk|work|home|contact): ?\Z"
)


def is_phone(value: str, before: str) -> bool:
    """Tell whether `value` is a telephone number, given the text just before it."""
    number = _EXTENSION.sub("", value)
    digits = re.sub(r"\D", "", number)
    if not 7 <= len(digits) <= 17:
        return False
    if prefix := _INTERNATIONAL.match(number):
        return _is_valid("+" + number[prefix.end() :])
    if _SOMETHING_ELSE.fullmatch(number):
        return False
    announced = bool(_ANNOUNCED.search(before))
    if _NORTH_AMERICAN.fullmatch(number):
        if _is_valid(number):
            return True
        # Other countries group digits in this way too, but 123-456-7890 is nobody's number.
        plausible = announced and min(digits[-10], digits[-7]) >= "2"
    else:
        written_so = len(digits) >= 8 and bool(_NATIONAL.fullmatch(number))
        plausible = announced or (written_so and not _LONGER_NUMBER.search(before))
    return plausible and any(
        plan.fullmatch(digits) or plan.fullmatch(digits.removeprefix(trunk))
        for trunk, plan in _national_plans()
    )


def _is_valid(number: str) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, "US"))
    except phonenumbers.NumberParseException as error:
        # The library makes a cycle of it, which would keep the whole text that is being filtered.
        traceback.clear_frames(error.__traceback__)
        return False


@cache
def _national_plans() -> list[tuple[str, re.Pattern[str]]]:
    """Every country's fixed and mobile numbers, joined by trunk prefix.

    Asking the library about each country in turn takes milliseconds for every candidate.
    """
    plans: dict[str, list[str]] = {}
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        if metadata := phonenumbers.PhoneMetadata.metadata_for_region(region):
            plans.setdefault(metadata.national_prefix or "", []).extend(
                numbers.national_number_pattern
                for numbers in (metadata.fixed_line, metadata.mobile)
                if numbers and numbers.national_number_pattern
            )
    return [(trunk, re.compile("|".join(patterns))) for trunk, patterns in plans.items()]
