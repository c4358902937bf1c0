import pytest
from hypothesis import given
from hypothesis import strategies as st

from hooks import map_prose
from hooks.prose import changed_token

INLINE = [
    *["`some code`", "``a ` b``", "/help", "/goal@my_bot", "make --dry-run", "$HOME", "@someone"],
    *["/etc/hosts", "~/notes/todo", "./run", "src/main.py", r"C:\Users\me", "setup.cfg", ".env"],
    *['"/tmp/my files/a"', "https://example.com/a_(b)?q=x#y", "me@example.com", "<https://a.b/c>"],
    *['{"key": ["some value", {"b": null}]}', '["one thing", "two"]', "key=value"],
    *[
        "gpt-4o-mini",
        "claude-opus",
        "Anthropic",
        "meta-llama/Llama-3",
        "qwen:latest",
        "Hugging Face",
    ],
    *["git status", "pytest", "docker-compose", "make -j", "call_abc", "getUser", "deadbeef"],
    *["550e8400-e29b-41d4-a716-446655440000", "2025-01-02T03:04:05Z", "12:30", "v1.2.3"],
    *["FAILED", "[ok]", "in_progress", "✅"],
]
BLOCKS = [
    "```python\nsome words\n\nmore words\n```",
    "````md\n```\ninner words\n```\n````",
    "~~~\nsome words\n~~~",
    "- ```sh\n  some words\n  ```",
    "    indented words\n    more words",
    "$ make all\nnothing to be done",
    'Traceback (most recent call last):\n  File "a", line one\nValueError: bad thing',
    "name: some thing\nitems:\n  - first one\n  - second one",
    "Server:\n  Host: the place",
    '{\n  "a": "some words",\n\n  "b": "cut short"\n}',
    '{"a": "cut short',
    "|:---|---:|",
    "[label]: some-target 'a title'",
]


def scramble(prose):
    return "".join("x" if character.isalpha() else "~" for character in prose)


@pytest.mark.parametrize("token", INLINE)
def test_a_token_in_a_sentence_is_left_alone_and_a_change_to_it_is_noticed(token):
    text = f"see {token} now"
    assert map_prose(scramble, text) == f"xxx {token} xxx"
    assert changed_token(text, f"Look, {token}.") is None
    assert changed_token(text, f"see {token[:-1]}Q now")


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_is_left_alone(block):
    assert map_prose(scramble, f"see\n\n{block}\n\nnow") == f"xxx\n\n{block}\n\nxxx"


@pytest.mark.parametrize(
    ("text", "mapped"),
    [
        ("Note: I'll find the well-known cat.", "NOTE: I'LL FIND THE WELL-KNOWN CAT."),
        ("read [the docs](guide) first", "READ [THE DOCS](guide) FIRST"),
        ("| name | size |\n|--|--|", "| NAME | SIZE |\n|--|--|"),
        ("# title\n- one\n    - two\n> quote", "# TITLE\n- ONE\n    - TWO\n> QUOTE"),
        ("some **bold** and _slanted_ words", "SOME **BOLD** AND _SLANTED_ WORDS"),
        ("open\n```\nnever closed", "OPEN\n```\nnever closed"),
        ("打开/tmp/a文件 now", "打开/tmp/a文件 NOW"),
    ],
)
def test_prose_is_mapped(text, mapped):
    assert map_prose(str.upper, text) == mapped


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("open /tmp/a", "open /tmp/a.bak"),
        ("open /tmp/a", "open /var/tmp/a"),
        ("port 80", "port 8080"),
        ("copy a.txt to b.txt", "copy b.txt to a.txt"),
        ("run `a` and `a`", "run `a`"),
        ("list\n  - item", "list\n- item"),
        ("list\n  - item", "list\n    - item"),
    ],
)
def test_a_token_that_grew_moved_or_went_counts_as_changed(before, after):
    assert changed_token(before, after)


@given(st.lists(st.sampled_from([*INLINE, *BLOCKS, " ", "\n", "word"]) | st.text(max_size=4)))
def test_mapping_loses_nothing_and_always_satisfies_preserve(pieces):
    text = "".join(pieces)
    assert map_prose(str, text) == text
    assert changed_token(text, map_prose(lambda prose: prose.replace("o", "u"), text)) is None
