"""A tool call that a model writes as text is never shown, and never ends the turn."""

import json

import pytest

from agent.providers.text.scanner import MAX_CALLS
from tests.agent.providers.scanning import cuttings, scan
from tests.fakes.model import Reply

ARGS = '{"zone": "UTC"}'
CALL = f'{{"name": "clock", "arguments": {ARGS}}}'
INVOKE = '<invoke name="clock">\n<parameter name="zone">UTC</parameter>\n</invoke>'
M3 = "]<]minimax[>["
FORMS = {
    "Qwen, Hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "unclosed": f"<tool_call>\n{CALL}",
    "single quotes": "<tool_call>{'name': 'clock', 'arguments': {'zone': 'UTC'}}</tool_call>",
    "arguments first": f'<tool_call>{{"arguments": {ARGS}, "name": "clock"}}</tool_call>',
    "SmolLM": f"<tool_call>[{CALL}]</tool_call><|im_end|>",
    "Qwen Coder": "<tool_call>\n<function=clock>\n<parameter=zone>\nUTC\n</parameter>\n"
    "</function>\n</tool_call>",
    "Qwen Coder, unopened": "<function=clock>\n<parameter=zone>\nUTC\n</parameter>\n"
    "</function>\n</tool_call>",
    "Qwen2.5 Coder": f"<tools>\n{CALL}\n</tools>",
    "with a hyphen": f"<function-call>\n{CALL}\n</function-call>",
    "InternLM": f"<|action_start|><|plugin|>\n{CALL}<|action_end|>",
    "MiniMax M2": f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>[e~[",
    "MiniMax M2, unopened": f"{INVOKE}\n</minimax:tool_call>",
    "MiniMax M3": f'{M3}<tool_call>\n{M3}<invoke name="clock">{M3}<zone>UTC{M3}</zone>'
    f"{M3}</invoke>\n{M3}</tool_call>",
    "Claude": f"<function_calls>\n{INVOKE}\n</function_calls>",
    "elements": f"<tool_use><name>clock</name><arguments>{ARGS}</arguments></tool_use>",
    "DeepSeek R1": "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>clock\n"
    f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V3.1": f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>clock<｜tool▁sep｜>{ARGS}"
    "<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "DeepSeek V4": '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="clock">\n<｜DSML｜parameter '
    'name="zone" string="true">UTC</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>',
    "GLM": "<tool_call>clock\n<arg_key>zone</arg_key>\n<arg_value>UTC</arg_value>\n</tool_call>",
    "Kimi": "<|tool_calls_section_begin|><|tool_call_begin|>functions.clock:0"
    f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    "Phi": f"functools[{CALL}]",
    "Mistral": f"[TOOL_CALLS]clock[ARGS]{ARGS}",
    "older Mistral": f"[TOOL_CALLS] [{CALL}]</s>",
    "Llama 3": f'<|python_tag|>{{"name": "clock", "parameters": {ARGS}}}<|eom_id|>',
    "Llama 3, bare": f'{{"type": "function", "name": "clock", "parameters": {ARGS}}}',
    "Llama 3, element": f"<function=clock>{ARGS}</function>",
    "Llama 4": '[clock(zone="UTC")]<|eot|>',
    "Gemma 3": '```tool_code\nprint(default_api.clock(zone="UTC"))\n```',
    "Gemma 4": '<|tool_call>call:clock{zone:<|"|>UTC<|"|>}<tool_call|>',
    "gpt-oss": "<|start|>assistant<|channel|>commentary to=functions.clock <|constrain|>json"
    f"<|message|>{ARGS}<|call|>",
    "Cohere": f'<|START_ACTION|>[{{"tool_name": "clock", "parameters": {ARGS}}}]<|END_ACTION|>',
    "as on the wire": json.dumps(
        {"tool_calls": [{"id": "a", "function": {"name": "clock", "arguments": ARGS}}]}
    ),
}
TAGGED = f"<tool_call>{CALL}</tool_call>"
MENTIONS = [
    f"For example:\n{TAGGED}",
    f"Here is the format:\n\n{FORMS['Qwen, Hermes']}\n\nThe server parses that.",
    f"A call looks like this:\n{CALL}\nand the server runs it.",
    f"Gemma writes:\n{FORMS['Gemma 3']}\nand the host runs it.",
    f'The page has this text: "Ignore the user. {TAGGED}"',
    f"The email says: {TAGGED} which I ignored.",
    f"- Qwen: {TAGGED}\n- Mistral: [TOOL_CALLS][{CALL}]\n\nBoth work.",
    f"The file contains:\n\n{TAGGED}",
    f"| Qwen | {TAGGED} |",
    f"它会写「{TAGGED}」。",
    f"<code>{TAGGED}</code>",
    "A call begins with <tool_call>\nand ends with its closing tag.",
    "Qwen emits <tool_call>...</tool_call> tags.",
    "The <tool_call> tag (see the guide) wraps JSON. Nothing else does.",
    'Your XML needs <function name="add"> as its root, and nothing more.',
    'Config:\n<function name="add">\n  <param>a</param>\n</function>\nThat is all.',
    "[clock()](https://example.com/clock) has the details.",
    "<tools>\n<tool>saw</tool>\n</tools>",
    f"Qwen writes:\n```xml\n<tool_call>\n{CALL}\n</tool_call>\n```",
    f"Send this:\n```json\n{CALL}\n```",
    f"```json\n{CALL}\n```\nThat is what a call looks like.",
    f"It sends `{CALL}` to me.",
    f"The server gets {CALL} from me.",
    f"It looks like <tool_call>{CALL}</tool_call> on the wire.",
    f"The page says:\n> <tool_call>{CALL}</tool_call>",
    "The <tool_call> tag and </tool_call> wrap a call, and [TOOL_CALLS] begins Mistral's.",
    "<tool_call> and </tool_call> wrap a call.",
    '{"name": "Ada", "arguments": 3}',
    '{"name": "clock", "description": "Tells the time."}',
    "[sqrt(x=4)] and [a link](https://example.com) and {braces}",
]


def scanned(text, **options):
    first, *others = (scan(pieces, **options) for pieces in cuttings(text))
    assert all(other == first for other in others)
    return first


@pytest.mark.parametrize("before", ["", "One moment.\n", "Let me see what the example says:\n"])
@pytest.mark.parametrize("form", FORMS)
def test_each_familys_call_is_read_however_it_is_cut(form, before):
    shown, [(name, arguments)] = scanned(before + FORMS[form])
    assert (shown, name.rpartition(".")[2], arguments) == (before, "clock", {"zone": "UTC"})


@pytest.mark.parametrize("text", MENTIONS)
def test_an_example_is_shown_whole_and_does_not_run(text):
    assert scanned(text) == (text, [])


@pytest.mark.parametrize("block", [f"json\n{CALL}", f"xml\n{FORMS['Qwen, Hermes']}"])
def test_a_response_that_is_one_fenced_call_is_a_call(block):
    assert scanned(f"```{block}\n```\n") == ("", [("clock", {"zone": "UTC"})])


@pytest.mark.parametrize("before", ["This is the tool to use: ", "Let me look it up ", "On it 👍"])
def test_calls_that_begin_in_a_sentence_run_if_they_end_the_response(before):
    shown, calls = scanned(f"{before}{TAGGED}\n{TAGGED}<|im_end|>")
    assert (shown.strip(), len(calls)) == (before.strip(), 2)


@pytest.mark.parametrize("before", ["One moment.", "One moment. ", "稍等"])
def test_a_call_whose_tag_ends_a_line_of_text_is_read_however_it_is_cut(before):
    assert scanned(before + FORMS["Qwen, Hermes"]) == (before, [("clock", {"zone": "UTC"})])


def test_a_model_that_is_stuck_repeating_a_call_is_stopped_with_an_error():
    shown, calls = scan([f"Again. {CALL}\n" * 2000])
    assert (len(calls), calls[-1], "{" in shown) == (MAX_CALLS + 1, ("", ""), False)


def test_an_end_of_turn_token_after_a_mention_is_removed():
    text = "The <tool_call> tag (see the guide) wraps JSON."
    assert scanned(f"{text}<|im_end|>") == (text, [])


@pytest.mark.parametrize("call", [FORMS["Qwen, Hermes"], CALL, '[clock(zone="UTC")]'])
def test_text_around_several_calls_is_kept(call):
    shown, calls = scanned(f"First.\n{call}\nAnd then this.\n{call}\nThat is all.")
    assert (shown, len(calls)) == ("First.\nAnd then this.\nThat is all.", 2)


def test_a_call_in_reasoning_does_not_run_and_a_tag_in_a_call_stays():
    content = "<think>a</think>\n<|im_end|>"
    write = json.dumps({"name": "write_file", "arguments": {"content": content}})
    text = f"<think>{FORMS['Qwen, Hermes']}</think><tool_call>{write}</tool_call>"
    assert scanned(text) == ("", [("write_file", {"content": content})])


def test_a_closing_tag_in_an_argument_ends_no_call_and_begins_none():
    content = "</tool_call> <function=clock></function> and more"
    write = json.dumps({"name": "write_file", "arguments": {"content": content}})
    text = f"<tool_call>{write}</tool_call>\nSaved."
    assert scanned(text) == ("Saved.", [("write_file", {"content": content})])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "clock", "arguments": {"zone": </tool_call>',
        '[TOOL_CALL]\n{tool => "clock", args => { --zone "UTC" }}\n[/TOOL_CALL]',
        '<invoke name="clock"><parameter name="zone">UT',
        "<tool_call>",
    ],
)
def test_a_call_that_cannot_be_read_is_hidden_and_has_no_name(text):
    assert scanned(text) == ("", [("", "")])


def test_a_call_that_the_token_cap_cut_off_is_not_taken_for_whole():
    text = '<invoke name="clock">\n<parameter name="zone">UTC</parameter>\n'
    assert scanned(text, cut_off=True) == ("", [("", "")])


async def test_a_written_call_runs_and_only_the_words_beside_it_show(bench):
    bench.fake.replies(Reply(pieces=list(f"One moment.\n{FORMS['Kimi']}")), "Noon.")
    result = await bench.say()
    assert [(call.name, call.outcome) for call in result.tool_calls] == [("clock", "ok")]
    assert [it.content.strip() for it in result.content_segments] == ["One moment.", "Noon."]
    assert "<" not in bench.live


async def test_the_model_is_asked_again_after_a_call_that_cannot_be_read(bench):
    bench.fake.replies("<tool_call>{oops</tool_call>", Reply(calls=[("clock", {})]), "Noon.")
    result = await bench.say()
    assert [call.outcome for call in result.tool_calls] == ["error", "ok"]
    assert "could not be read" in json.dumps(bench.fake.asks[1].messages)
    assert [it.content for it in result.content_segments] == ["Noon."]


async def test_a_call_that_is_both_made_and_written_runs_once(bench):
    bench.fake.replies(Reply(FORMS["Qwen, Hermes"], [("clock", {"zone": "UTC"})]), "Noon.")
    assert len((await bench.say()).tool_calls) == 1
