import pytest

from agent.local_time import time_line
from agent.providers.local_server.prompt import for_plain_template, for_tool_template

CALL = {"id": "1", "function": {"name": "clock", "arguments": '{"zone": "UTC"}'}}
WRITTEN = '{"name": "clock", "arguments": {"zone": "UTC"}}'
TOLD = '[You called the tool clock with {"zone": "UTC"}. It returned:]\n09:00'
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "What time is it?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "09:00"},
]


def tool(**function):
    return {"type": "function", "function": {"name": "clock", **function}}


def test_a_template_with_tools_gets_earlier_calls_as_text_and_results_as_they_are():
    assert for_tool_template(MESSAGES)[2:] == [
        {"role": "assistant", "content": f"<tool_call>\n{WRITTEN}\n</tool_call>"},
        {"role": "tool", "content": "09:00"},
    ]


def test_after_a_result_a_plain_template_gets_it_in_words_and_no_tools_to_call_again():
    assert for_plain_template(MESSAGES, [tool()]) == [
        MESSAGES[0],
        {"role": "user", "content": f"What time is it?\n\n{TOLD}\n\n[Now reply to the user.]"},
    ]


def test_text_beside_a_call_stays_the_models_own():
    messages = [*MESSAGES[:2], MESSAGES[2] | {"content": "Let me look."}, MESSAGES[3]]
    *_, said, result = for_plain_template(messages, [tool()])
    assert said == {"role": "assistant", "content": "Let me look."}
    assert result["role"] == "user" and result["content"].startswith(TOLD)


def test_tools_are_listed_after_the_system_prompt_as_signatures():
    properties = {
        "zone": {"type": "string", "description": "IANA name"},
        "hours": {"enum": [12, 24]},
        "also": {"type": "array", "items": {"type": "string"}},
        "any": True,
    }
    clock = tool(
        description="Tell it.", parameters={"properties": properties, "required": ["zone"]}
    )
    system = for_plain_template(MESSAGES[:2], [clock])[0]["content"]
    assert system.startswith("Be brief.\n\n")
    assert (
        "\n- clock(zone: string (IANA name), hours?: 12|24, "
        'also?: {"type": "array", "items": {"type": "string"}}, any?: true): Tell it.\n'
    ) in system


def test_tools_are_listed_where_there_is_no_system_prompt():
    system, user = for_plain_template(MESSAGES[1:2], [tool()])
    assert system["role"] == "system" and "- clock()" in system["content"]
    assert user == MESSAGES[1]


def test_with_tools_earlier_turns_are_quoted_so_that_the_newest_is_the_first():
    later = [{"role": "assistant", "content": "Nine."}, {"role": "user", "content": "And now?"}]
    system, *turns = for_plain_template([*MESSAGES, *later], [tool()])
    assert turns == later[1:]
    quoted = f"<history>\nuser: What time is it?\n\n{TOLD}\nassistant: Nine.\n</history>"
    assert quoted in system["content"]


def test_with_tools_only_the_newest_time_is_told_and_not_as_the_users_words():
    early, late = time_line(0, "UTC"), time_line(86_400, "UTC")
    said = [("user", f"Hi.\n\n{early}"), ("assistant", "Hello."), ("user", f"Well?\n\n{late}")]
    messages = [{"role": role, "content": text} for role, text in said]
    system, user = for_plain_template(messages, [tool()])
    assert late in system["content"] and early not in system["content"]
    assert user["content"] == "Well?"


@pytest.mark.parametrize("name", ["clock", "read_file"])
def test_the_examples_call_no_tool_that_the_model_lacks(name):
    system, _ = for_plain_template(MESSAGES[1:2], [tool(name=name)])
    assert ('"name": "read_file"' in system["content"]) == (name == "read_file")


def test_an_image_is_refused():
    with pytest.raises(ValueError, match="image input"):
        for_plain_template([{"role": "user", "content": [{"type": "image_url"}]}], [])
