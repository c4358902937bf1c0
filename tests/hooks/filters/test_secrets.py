import base64
import json
import subprocess
import sys
from urllib.parse import quote

import pytest

from hooks.filters import REDACTED, Filters
from hooks.settings import FilterSettings
from tests.hooks.filters.samples import (
    CREDENTIAL,
    GITHUB,
    KEY_MATERIAL,
    PRIVATE_KEY,
    TOKENS,
    hexes,
    key_line,
    make,
    noise,
    streamed,
)

FILTERS = make()
WRAPPERS = ["It is {}.", "`{}`", "_{}_", "**{}**", "[a](https://a.test/?k={})", "```\nK={}\n```"]


@pytest.mark.parametrize("kind", TOKENS)
def test_a_token_is_replaced_and_its_surroundings_stay(kind):
    for wrapper in WRAPPERS:
        text, expected = wrapper.format(TOKENS[kind]), wrapper.format(REDACTED)
        assert FILTERS.scan(text) == (expected, [kind])
        assert streamed(FILTERS, text) == expected


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("postgres://app:{}@db:5432/x", "hunter2"),
        ("redis://:{}@cache", "p/w*rd@ss"),
        ("smtp://me@mail.test:{}@mail.test, then a@b.test", "12345"),
        ('aws_secret_access_key = "{}"', noise(40)),
        ("AccountName=a;AccountKey={};", noise(86) + "=="),
        ("https://hooks.slack.com/services/{}", f"T01234567/B01234567/{noise(24)}"),
        ("https://discord.com/api/webhooks/123456789012345678/{}", noise(68)),
        ("https://api.telegram.org/bot{}/getMe", TOKENS["telegram"]),
        ("gluedghp_{} on", noise(36)),
        ("glued{}on", CREDENTIAL),
        (r'"line\n{}"', TOKENS["jwt"]),
        ("{}", f"eyJ{noise(30)}..{noise(16)}.{noise(60)}.{noise(22)}"),
        ("Here:\n{}\nDone.", PRIVATE_KEY),
        ("> {}\nDone.", PRIVATE_KEY.replace("\n", "\n> ")),
        ('{{"key": "{}"}}', PRIVATE_KEY.replace("\n", r"\n")),
        ("KEY={} Done.", PRIVATE_KEY.replace("\n", " ")),
        ("{}", PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1)),
        ("{}", f"{key_line('BEGIN', 'PRIVATE KEY')}\nabc\n{key_line('END', 'PRIVATE KEY')}"),
        ("```\n{}\n```\nIt was cut short.", f"{key_line('BEGIN')}\n{KEY_MATERIAL}"),
        ("{}", f"{key_line('BEGIN')}\n{KEY_MATERIAL[:70]}"),
    ],
    ids=lambda value: value[:12] if "{}" in value else "",
)
def test_only_the_secret_part_is_replaced(template, secret):
    assert FILTERS.redact(template.format(secret)) == template.format(REDACTED)
    assert streamed(FILTERS, template.format(secret)) == template.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        f"commit {hexes(40)}, sha256:{hexes(64)}, cache-key-{hexes(32)}",
        "123e4567-e89b-12d3-a456-426614174000",
        "pip install sk-learn-compatible-estimators; task-runner-configuration-file-2",
        "OPENAI_API_KEY=sk-your-api-key-goes-right-here",
        "http://localhost:8080/@scope/a, ssh://git@host:owner/repo@v1, http://[::1]:80/@a",
        "postgres://app:${PASSWORD}@db mysql://a:<password>@db redis://a:***@db",
        '{"url":"http://host:3000","mail":"a@b.test"}',
        f"The file starts with {key_line('BEGIN')} and goes on from there.",
        f"{key_line('BEGIN', 'PUBLIC KEY')}\n{KEY_MATERIAL}",
        "a[0](x) ** 2 &amp; \\* b_c_ || `d` \u200d 100% <b> ![",
    ],
    ids=range(10),
)
def test_ordinary_text_passes_byte_for_byte(text):
    assert FILTERS.scan(text) == (text, [])
    assert streamed(FILTERS, text) == text


def test_a_credential_of_any_shape_is_caught_however_it_is_encoded():
    credential = 'pä*ss "w\\rd_/&'
    filters = make([credential])
    for form in credential, quote(credential, safe=""), json.dumps(credential)[1:-1]:
        assert filters.scan(f"a {form} b") == (f"a {REDACTED} b", ["credential"])


def test_a_short_credential_counts_unless_it_could_be_an_ordinary_word_or_number():
    ordinary = ["", "none", "ollama", "123456", " " * 9]
    text = " ".join(ordinary)
    assert make([*ordinary, "hunter2"]).redact(f"{text} hunter2") == f"{text} {REDACTED}"


def test_the_secret_filter_can_be_turned_off():
    text = f"**{GITHUB}** {CREDENTIAL}"
    assert streamed(make(secrets=False), text) == text


def test_data_is_redacted_in_keys_and_values_and_loses_no_entry():
    data = {GITHUB: [1, None, True, 2.5], CREDENTIAL: (OSError(GITHUB),)}
    assert list(FILTERS.redact_data(data).values()) == [[1, None, True, 2.5], [REDACTED]]
    assert all(key.startswith(REDACTED) for key in FILTERS.redact_data(data))


def test_json_inside_a_string_is_redacted_at_any_depth_and_stays_json():
    credential = 'quote"and\\slash'
    arguments = json.dumps({"body": json.dumps({"password": credential})})
    redacted = make([credential]).redact_data(arguments)
    assert json.loads(json.loads(redacted)["body"]) == {"password": REDACTED}


def test_the_default_filters_import_no_heavy_library():
    program = (
        "import sys; from hooks.filters import Filters; from hooks.settings import FilterSettings;"
        "Filters(FilterSettings()).redact('**see** https://a.test');"
        "print({'regex', 'phonenumbers', 'stdnum', 'markdown_it'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.parametrize("gap", ["\n", "\\n"])
def test_the_end_of_a_clipped_private_key_is_redacted_in_data(gap):
    material = base64.b64encode(bytes(range(150))).decode()
    lines = [material[at : at + 64] for at in range(0, len(material), 64)]
    ending = "-----END " + "PRIVATE KEY-----"
    text = gap.join(["[900 characters cut]", *lines, ending, "Next file"])
    redacted = Filters(FilterSettings()).redact_data(text)
    assert not any(line in redacted for line in lines)
    assert redacted.startswith("[900 characters cut]")
    assert redacted.endswith("Next file")
