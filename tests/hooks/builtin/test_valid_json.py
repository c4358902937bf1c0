"""The `json` gate."""

import pytest

from hooks.outcome import Origin
from hooks.settings import GateEntry
from hooks.testing import HookLoadError, check, load_hook

SCHEMA = {
    "type": "object",
    "required": ["age"],
    "properties": {"age": {"$ref": "#/$defs/age"}},
    "$defs": {"age": {"type": "integer"}},
}


def gate(schema=None):
    return load_hook(
        "absent", "json", gates=[GateEntry(builtin="json", options={"schema": schema})]
    )


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('Sure! {"age": 1}', "line 1 column 1"),
        ('{"age": 1} Anything else?', "Extra data"),
        ('{"age": NaN}', "JSON has no NaN"),
        ("[" * 5000, "nested too deeply"),
        ("{}", "'age' is a required property"),
        ('{"age": "old"}', "at age: 'old' is not of type 'integer'"),
    ],
    ids=range(6),
)
def test_the_hint_names_the_fault(text, fault):
    assert fault in check(gate(SCHEMA), text).nudge


def test_fitting_json_passes_and_the_model_is_told_the_schema():
    assert check(gate(SCHEMA), '{"age": 1}').shown.text == '{"age": 1}'
    assert '"required": ["age"]' in gate(SCHEMA).prompt_for(Origin())


def test_a_fence_passes_in_a_chat_and_not_to_a_program():
    fenced = '```json\n{"a": "```"}\n```'
    assert check(gate(), fenced, origin=Origin(platform="discord", in_chat=True)).nudge is None
    assert "code fence" in check(gate(), fenced, origin=Origin(platform="api")).nudge


def test_it_sees_only_final_answers_and_needs_no_entry_to_be_tried(tmp_path):
    pipeline = load_hook(tmp_path, "json")
    assert check(pipeline, "Looking.", "commentary").decisions == ()
    assert check(pipeline, "Looking.").nudge


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "thing"}, r"JSON Schema at \$.type"),
        ({"items": {"$ref": "#/$defs/lost"}}, "not in it"),
        ({"$ref": "other.json"}, "none is fetched"),
    ],
)
def test_a_broken_schema_refuses_the_start(schema, cause):
    with pytest.raises(HookLoadError, match=cause):
        gate(schema)
