import pytest

from hooks.filters import REDACTED
from tests.hooks.filters.samples import ALL_PII, CREDENTIAL, GITHUB, TOKENS, make, streamed

ALLOW = ["help@example.com", "+44 20 7946 0958", "203.0.113.7", GITHUB, "ID-12", CREDENTIAL, ""]
FILTERS = make(pii=ALL_PII, patterns=[r"(?i)ID-\d\d", r"example\.com"], allow=ALLOW)


@pytest.mark.parametrize(
    "text",
    [
        "Write to help@example.com.",
        "Write to **HELP@Example.com**",
        "[help@example.com](mailto:help@example.com)",
        "请联系help@example.com。",
        "Call +44 20 7946 0958 or see 203.0.113.7 about ID-12",
        f"The sample key is `{GITHUB}`",
    ],
    ids=range(6),
)
def test_an_allowed_value_is_never_redacted(text):
    assert FILTERS.scan(text) == (text, [])
    assert streamed(FILTERS, text) == text


@pytest.mark.parametrize(
    "text",
    [
        "self.help@example.com",
        "help@example.com.au",
        "203.0.113.77",
        "id-12",
        GITHUB + "x",
        CREDENTIAL,
    ],
    ids=range(6),
)
def test_a_longer_or_different_value_and_an_own_credential_are_still_redacted(text):
    assert FILTERS.redact(text) == streamed(FILTERS, text) == REDACTED


def test_find_gives_the_chosen_kinds_whether_or_not_they_are_redacted():
    filters = make(secrets=False, patterns=["BLUEBIRD"], allow=["help@example.com"])
    text = f"ann@example.org help@example.com {TOKENS['aws']} BLUEBIRD {CREDENTIAL} 203.0.113.7"

    def found(*kinds):
        return [(text[it.start : it.end], *it[2:]) for it in filters.find(text, kinds)]

    own = (CREDENTIAL, "secrets", True)
    assert found("email") == [("ann@example.org", "email", False), own]
    assert found("secrets", "patterns") == [
        (TOKENS["aws"], "secrets", False),
        ("BLUEBIRD", "patterns", False),
        own,
    ]
