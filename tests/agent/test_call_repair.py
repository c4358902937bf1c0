import json

import pytest

from agent.call_repair import repair_call
from agent.messages import ToolCall
from agent.tools import tool
from tests.fakes.model import Reply

PROPERTIES = {
    "count": {"type": "integer"},
    "ratio": {"anyOf": [{"type": "number"}, {"type": "null"}]},
    "flag": {"type": "boolean"},
    "text": {"type": "string"},
    "either": {"type": ["string", "integer"]},
    "mode": {"enum": ["save", "search"]},
    "numbers": {"type": "array", "items": {"type": "integer"}},
    "point": {"$ref": "#/$defs/point"},
}
POINT = {"type": "object", "properties": {"x": {"type": "integer"}}}
TOOLS = [{"name": "read_file", "parameters": {"properties": PROPERTIES, "$defs": {"point": POINT}}}]


def mend(arguments, name="read_file"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return repair_call(ToolCall("a", name, text), TOOLS)


@pytest.mark.parametrize(
    "name",
    [
        " read_file\n",
        "read_ file",
        "ReadFile",
        "functions.read_file",
        "functions.read_file:0",
        "read_file<|channel|>json",
    ],
)
def test_a_name_with_a_slip_finds_its_tool(name):
    assert mend({}, name).name == "read_file"


@pytest.mark.parametrize("name", ["read", "read_files", ""])
def test_another_name_is_never_guessed_at(name):
    assert mend({}, name).name == name


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"count": "2", "ratio": " 0.5", "flag": "True"}, {"count": 2, "ratio": 0.5, "flag": True}),
        ({"text": 7, " mode ": "Save "}, {"text": "7", "mode": "save"}),
        ({"numbers": '["1", 2]', "point": {"x": "3"}}, {"numbers": [1, 2], "point": {"x": 3}}),
        ({"numbers": "4", "point": '{"x": 3}'}, {"numbers": [4], "point": {"x": 3}}),
        ({"count": None, "flag": "", "ratio": None, "text": ""}, {"ratio": None, "text": ""}),
        ("{'flag': True, count: -1,}", {"flag": True, "count": -1}),
        ('{"text": "two\nlines"}', {"text": "two\nlines"}),
        (json.dumps('{"count": 1}'), {"count": 1}),
        ('```json\n{"count": 1}\n```', {"count": 1}),
    ],
)
def test_a_harmless_slip_is_mended(given, meant):
    assert json.loads(mend(given).arguments) == meant


@pytest.mark.parametrize(
    "arguments",
    [
        '{ "text":"007", "either":"2", "other": "3" }',
        '{"count": "two", "flag": "yes", "ratio": "NaN", "mode": "delete"}',
        '{"count": "2.5", "text": 1.10, "numbers": "[1, "}',
        '{"text": "cut sho',
        r'{"text": "C:\new\dir"}',
    ],
)
def test_what_is_right_or_doubtful_is_left_as_written(arguments):
    assert mend(arguments).arguments == arguments


async def test_plugins_and_history_see_the_call_that_runs(bench):
    @tool
    def double(number: int) -> int:
        return number * 2

    bench.plugin(
        "def register(c):\n"
        "    block = {'action': 'block', 'message': 'no'}\n"
        "    c.register_hook('pre_tool_call', lambda args: args['number'] == 13 and block)\n"
    )
    calls = [("double ", {"number": "21"}), ("double", {"number": "13"})]
    bench.fake.replies(Reply(calls=calls), "ok")
    result = await bench.say()
    assert [(it.name, it.arguments, it.outcome) for it in result.tool_calls] == [
        ("double", {"number": 21}, "ok"),
        ("double", {"number": 13}, "denied"),
    ]
    assert result.messages[2]["content"] == "42"
