"""A `$ref` in a tool's schema means the same to the repair of a call as to a flattened schema."""

import pytest

from agent.call_repair import repair_call
from agent.messages import ToolCall
from agent.providers.adapting import flatten_schema

COUNTED = {"properties": {"count": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("reference", "definitions"),
    [
        ("#/$defs/a/properties/b", {"a": {"properties": {"b": COUNTED}}}),
        ("#/$defs/a/anyOf/0", {"a": {"anyOf": [COUNTED]}}),
        ("#/$defs/a~1b%20c", {"a/b c": COUNTED}),
        ("#/$defs/a", {"a": COUNTED | {"allOf": [{"$ref": "#/$defs/a"}]}}),
        ("#/$defs/a", {"a": COUNTED | {"allOf": [{"$ref": "#/$defs/missing"}]}}),
    ],
    ids=["nested", "listed", "escaped", "circular", "dangling"],
)
def test_a_reference_is_followed_in_any_form(reference, definitions):
    tool = {"name": "tally", "parameters": {"allOf": [{"$ref": reference}], "$defs": definitions}}
    assert flatten_schema(tool)["parameters"]["properties"] == COUNTED["properties"]
    assert repair_call(ToolCall("a", "tally", '{"count": "2"}'), [tool]).arguments == '{"count": 2}'
