"""What a client shows of the HTML, and of the plain body. These need no server."""

import pytest

from adapters.matrix.content import without_name
from adapters.matrix.render import render

BOT = "@bot:example.org"


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("# Title\n\nText", "<h1><strong>Title</strong></h1>Text"),
        ("> *a*\n> b", "<blockquote><em>a</em><br>b</blockquote>"),
        ("- a\n  - `b<`", "• a<br>\xa0\xa0• <code>b&lt;</code>"),
        ("x\n```py\na\n b\n```", 'x<pre><code class="language-py">a\n b</code></pre>'),
        ("[~~a~~](https://a.test/?b=\"c&d)", '<a href="https://a.test/?b=&quot;c&amp;d"><del>a</del></a>'),
        ("**a** <img src=x>", "<strong>a</strong> &lt;img src=x&gt;"),
    ],
)  # fmt: skip
def test_markdown_becomes_html_and_nothing_else_does(markdown, html):
    assert [it.html for it in render(markdown, 8000)] == [html]


def test_the_plain_body_spells_out_addresses_and_still_fits():
    chunks = render("[a](https://example.org/b) " * 100, 200)
    assert " ".join(it.text for it in chunks) == ("a (https://example.org/b) " * 100).strip()
    assert max(len(it.text) for it in chunks) <= 200


@pytest.mark.parametrize(
    ("body", "listed", "expected"),
    [
        (f"{BOT} !new", False, ("!new", True)),
        (f"ask {BOT}, please", False, ("ask please", True)),
        (f"[Sluice](https://matrix.to/#/{BOT}) hi", True, ("hi", True)),
        ("Sluice: hi", True, ("hi", True)),
        ("Sluice is a word", True, ("Sluice is a word", True)),
        ("Sluice: hi", False, ("Sluice: hi", False)),
        (f"{BOT}.uk hi", False, (f"{BOT}.uk hi", False)),
    ],
)
def test_the_bots_name_is_taken_out_only_where_it_is_a_mention(body, listed, expected):
    content = {"body": body, "m.mentions": {"user_ids": [BOT] if listed else []}}
    assert without_name(content, body, BOT, "Sluice") == expected
