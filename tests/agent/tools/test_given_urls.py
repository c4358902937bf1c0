import json

import pytest

from agent.messages import ToolCall, assistant_message, tool_message, user_message
from agent.tools.builtin.web import Web
from agent.tools.given_urls import RecordedMessage, was_given
from agent.tools.registry import Tool
from agent.tools.settings import ToolSettings

TOOLS = {it.name: it for it in (*Web(ToolSettings()).tools(), Tool("mine", "mine", {}, str))}
URL = "https://example.com/a?b=1"


def typed(text):
    return [RecordedMessage(user_message(text), typed=True)]


def wrote(text):
    return [RecordedMessage(assistant_message(text))]


def called(tool, arguments, result, failed=False):
    call = ToolCall("c1", tool, json.dumps(arguments))
    answer = tool_message(call, json.dumps({"content": result}), "ok")
    return [RecordedMessage(assistant_message("", [call])), RecordedMessage(answer, failed=failed)]


def given(url, record):
    return was_given(url, record, TOOLS.get)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        (f"See {URL}.", URL),
        (f"(see [this]({URL}))", URL),
        (f"**{URL}**, and more", URL),
        (f"见{URL}。", URL),
        (f"{URL}#part", URL),
        ('<a href="https://example.com/?a=1&amp;b=2">', "https://example.com/?a=1&b=2"),
        (r'"https:\/\/example.com\/?a=1\u0026b=2"', "https://example.com/?a=1&b=2"),
        ("look at Example.com", "https://example.com/"),
        ("https://example.com/", "example.com"),
        ("http://example.com/a", "https://example.com/a"),
        ("https://example.com/Blåbær_(food)", "https://example.com/Bl%C3%A5b%C3%A6r_(food)"),
    ],
)
def test_a_url_is_found_however_a_text_sets_it_off(text, url):
    assert given(url, typed(text))


@pytest.mark.parametrize(
    "url",
    [
        f"{URL}2",
        f"{URL}&c=2",
        f"{URL}#c",
        "https://example.com/a",
        "https://example.com/A?b=1",
        "https://ample.com/a?b=1",
        "https://c.example.com/a?b=1",
        "https://c@example.com/a?b=1",
        "http://example.com/a?b=1",
        "https://aAaA@example.org",
        "https://mail.example",
        "https://word",
        "ftp://example.com/a?b=1",
        "https://[",
        "",
    ],
)
def test_a_url_that_differs_in_anything_that_is_sent_is_not_given(url):
    assert not given(url, typed(f"{URL} https://aaaa@example.org ann@mail.example word"))


def test_the_models_words_give_nothing_even_when_they_are_quoted_back():
    assert not given(URL, wrote(URL) + typed(f"[In reply to this]\n> {URL}\n\nWhat?"))
    assert not given(URL, [*wrote(URL), RecordedMessage(user_message(f"Still missing: {URL}"))])
    assert given(URL, typed(f"[Forwarded from Ann]\n> {URL}") + wrote(URL))


def test_a_search_gives_what_it_found_and_not_what_it_was_asked():
    assert given(URL, called("web_search", {"query": "site:example.com a"}, URL))
    assert not given(URL, called("web_search", {"query": "example.com/a?b=1"}, URL))


def test_a_fetch_gives_its_own_url_only_if_it_succeeded():
    assert given(URL, called("web_fetch", {"url": URL}, "moved"))
    assert not given(URL, called("web_fetch", {"url": URL}, URL, failed=True))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"id": "a"}, True),
        ({"page": "https://example.com/"}, True),
        ({"value": 1, "base": "https://example.com/"}, False),
        ({"parts": ["exam", "ple.com", "1"]}, False),
        ({"text": "https%3A%2F%2FEXAMPLE.com%2Fa%3Fb%3D1"}, False),
        ({URL: True}, False),
    ],
)
def test_a_tool_gives_a_url_unless_the_model_gave_it_the_parts(arguments, expected):
    record = typed("https://example.com/") + called("mine", arguments, URL)
    assert given(URL, record) == expected
