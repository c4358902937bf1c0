"""Prints the figures in docs/filters.md.

    python checks/pii.py LABELLED.jsonl ANSWERS.jsonl

LABELLED has `full_text` and `spans` in the format of presidio-research. ANSWERS has `text`, and
holds nothing that should be redacted.
"""

import argparse
import ipaddress
import json
import re
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

import phonenumbers
from stdnum import iban, luhn
from stdnum.us import ssn

from hooks.filters import Filters
from hooks.settings import FilterSettings


def valid_phone(value):
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        try:
            if phonenumbers.is_valid_number(phonenumbers.parse(value, region)):
                return True
        except phonenumbers.NumberParseException:
            continue
    return False


def valid_ip(value):
    try:
        return bool(ipaddress.ip_address(value))
    except ValueError:
        return False


# Validity is decided here, without the filters' code.
KINDS = {
    "email": ("EMAIL_ADDRESS", re.compile(r"[^@\s]+@[^@\s]+\.\w+").fullmatch),
    "phone": ("PHONE_NUMBER", valid_phone),
    "card": ("CREDIT_CARD", luhn.is_valid),
    "iban": ("IBAN_CODE", iban.is_valid),
    "ssn": ("US_SSN", ssn.is_valid),
    "ip": ("IP_ADDRESS", valid_ip),
}


def removed(text, redacted):
    """The stretches of the text that are missing from its redacted form."""
    masked = re.sub("‹redacted›", "\0", redacted)
    changes = SequenceMatcher(None, text, masked, autojunk=False).get_opcodes()
    return [set(range(start, end)) for tag, start, end, _, _ in changes if tag != "equal"]


def count(kind, records):
    label, is_valid = KINDS[kind]
    filters = Filters(FilterSettings(secrets=False, pii=[kind]))
    counts = Counter()
    for record in records:
        text = record["full_text"]
        found = removed(text, filters.redact(text))
        labelled = set()
        for span in record["spans"]:
            if span["entity_type"] == label:
                place = set(range(span["start_position"], span["end_position"]))
                labelled |= place
                caught = any(place <= stretch for stretch in found)
                valid = bool(is_valid(span["entity_value"]))
                counts.update(labelled=1, caught=caught, valid=valid, valid_caught=valid and caught)
        counts.update(found=len(found), right=sum(bool(stretch & labelled) for stretch in found))
    return counts


def share(part, whole):
    return f"{part / whole:.2f} ({part}/{whole})" if whole else "-"


def read(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def main():
    parser = argparse.ArgumentParser(description="Measure the filters on labelled texts.")
    parser.add_argument("labelled", type=Path)
    parser.add_argument("answers", type=Path)
    arguments = parser.parse_args()
    records = read(arguments.labelled)
    answers = [record["text"] for record in read(arguments.answers)]

    print("| Kind | Precision | Recall on valid values | Recall on all values |\n|---|---|---|---|")
    for kind in KINDS:
        n = count(kind, records)
        precision, recall = share(n["right"], n["found"]), share(n["valid_caught"], n["valid"])
        print(f"| `{kind}` | {precision} | {recall} | {share(n['caught'], n['labelled'])} |")

    everything = Filters(FilterSettings(pii=list(KINDS)))
    alarms = Counter(kind for text in answers for kind in everything.scan(text)[1])
    print(f"\nFalse alarms in {len(answers)} answers: {dict(alarms) or 'none'}")


if __name__ == "__main__":
    main()
