import pytest

from hooks.filters import REDACTED
from tests.hooks.filters.samples import ALL_PII, make, streamed

FILTERS = make(pii=ALL_PII)


@pytest.mark.parametrize(
    ("kind", "template", "value"),
    [
        ("email", "Write to {}.", "ann.o'neil+x@mail.example.org"),
        ("email", "_{}_", "jörg@example.de"),
        ("email", "[me](mailto:{})", "ann%40example.org"),
        ("phone", "It is {}, I think", "+44 20 7946 0958"),
        ("phone", "It is {} 24 hours a day", "+1 (415) 555-2671"),
        ("phone", "({})", "415.555.2671 ext. 12"),
        ("phone", "{}", "415\u2011555\u20112671"),
        ("phone", "In Paris, {}.", "01 42 68 53 00"),
        ("phone", "Call me on {}", "4155552671"),
        ("phone", "{} (office)", "7946 0958"),
        ("card", "{} 123", "4111 1111 1111 1111"),
        ("card", "2024 {}", "3782-822463-10005"),
        ("card", "`{}`", "5555555555554444"),
        ("iban", "Pay {} by noon", "DE89 3704 0044 0532 0130 00"),
        ("iban", "{}.", "gb82west12345698765432"),
        ("ssn", "It is {}.", "536-90-4399"),
        ("ssn", "SSN: {}", "536904399"),
        ("ip", "http://{}:80/", "203.0.113.7"),
        ("ip", "From {}.", "2001:db8::8a2e:370:7334"),
    ],
)
def test_a_valid_value_is_redacted_only_when_its_kind_is_on(kind, template, value):
    text, expected = template.format(value), template.format(REDACTED)
    assert make(pii=[kind]).scan(text) == (expected, [kind])
    assert streamed(FILTERS, text) == expected
    assert make().redact(text) == text


@pytest.mark.parametrize(
    "text",
    [
        "4111 1111 1111 1112 and DE89 3704 0044 0532 0130 01 fail their checksums",
        "000-12-3456, 666-12-3456, +1 123 456 7890, call 123-456-7890 and 999.1.1.1 do not exist",
        "Order 4155552671 of 536904399 came at 1700000000000, 12:30:45",
        "I called on 2024-01-15, called 01.02.2024 10:30, and 1 000 000 people on 03-04-2024",
        "The answer is 79460958, for 25000000 mobile users",
        "3.4111111111111111 and 123e4567-e89b-12d3-a456-426614174000",
        "127.0.0.1, 0.0.0.0, 255.255.255.0, ::1, a[1000::2], version 1.2.3.4, 1.2.3.4.5",
        "icon@2x.png, git@github.com:a/b, react@18.2.0, @app.route",
    ],
    ids=range(8),
)
def test_look_alikes_pass(text):
    assert FILTERS.scan(text) == (text, [])


def test_a_number_in_data_is_checked_too():
    assert FILTERS.redact_data([4111111111111111, 7]) == [REDACTED, 7]
