import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.providers.scanning import cuttings, strip
from tests.fakes.model import Reply

HIDDEN = [
    ("<think>scratch</think>4", "4"),
    ("\n <thinking>\nscratch\n</thinking>\n\n4", "4"),
    ("<reasoning> scratch `</reasoning> 4", "4"),
    ("<Thought>scratch</Thought>4", "4"),
    ("[THINK]scratch[/THINK]4", "4"),
    ("<think></think><think>scratch</think>\n</think>\n4", "4"),
    ("Well.\n<think>scratch</think>\n4", "Well.\n4"),
    ("Well. <think>scratch</think> 4", "Well. 4"),
    ("Well<think>scratch</think> 4", "Well 4"),
    ("Well, so <think>\nscratch\n</think> 4", "Well, so 4"),
    ("```\nx\n```\n<think>scratch</think>4", "```\nx\n```\n4"),
    ("Sure: <think>scratch</think> 4", "Sure: 4"),
    ("It is <think>scratch</think> 4", "It is 4"),
    ("<REASONING_SCRATCHPAD>scratch</REASONING_SCRATCHPAD><mm:think>x</mm:think>4", "4"),
    ("<think>scratch that never ends", ""),
    ("<思考>用户在问</思考>答案是4。", "答案是4。"),
    ("好的。<推理>用户在问</推理>4", "好的。4"),
    ("<Размышления>черновик</Размышления>\n4", "4"),
    ("<razonamiento>borrador</razonamiento>4", "4"),
    ("用户在问\n</思考>\n4", "4"),
    ("It is 4.<|im_end|>", "It is 4."),
    ("It is 4 <|eot_id|>\n", "It is 4 \n"),
    ("It is 4.[e~[", "It is 4."),
    ("```\nx\n```[e~[", "```\nx\n```"),
    ("It is ]<]minimax[>[\n4.]<]minimax[>[", "It is \n4."),
    ("It is 4.</s>", "It is 4."),
    ("It is 4.<|assistant_end|>", "It is 4."),
    ("It is 4.<end_of_turn>\n<eos>", "It is 4.\n"),
    ("是4。<｜end▁of▁sentence｜>", "是4。"),
    ("It is <|begin_of_box|>4<|end_of_box|>.<|user|>", "It is 4."),
    (
        "<|channel|>analysis<|message|>scratch<|end|>"
        "<|start|>assistant<|channel|>final<|message|>4<|return|>",
        "4",
    ),
]
MENTIONS = [
    "The <think> tag marks reasoning.",
    "<think> is a tag that marks reasoning.",
    "<think> and </think> wrap reasoning.",
    "The <think> tag opens it and </think> closes it.",
    "Such <think>ing is marked.",
    "Wrap it in <think>your thoughts</think> tags.",
    "It ends at </think> and the answer follows.",
    "Use `<think>x</think>` or ``</think>``.",
    "```xml\n<think>\nx\n</think>\n```\nLike so.",
    "- ~~~\n  <think>x</think>\n  ~~~",
    "Like so:\n\n    <think>x</think>",
    "Return a List<Thought> or a Set<Thought>.",
    "Send <reasoning>\nand then the answer.",
    "a < b, [THINGS], and at the end <thi",
    "  indented\n",
    "请认真思考，再推理。标签 `<思考>` 表示推理。",
    "ChatML ends a turn with <|im_end|>, and Llama with `<|eot_id|>`.",
    "```\n<|im_start|>assistant\nHi<|im_end|>\n```",
    "It was <s>five</s>",
]


@pytest.mark.parametrize(("text", "answer"), HIDDEN)
def test_reasoning_never_shows_however_it_is_cut(text, answer):
    assert {strip(pieces) for pieces in cuttings(text)} == {answer}


@pytest.mark.parametrize("text", MENTIONS)
def test_a_mention_arrives_whole(text):
    assert {strip(pieces) for pieces in cuttings(text)} == {text}


def test_reasoning_that_the_token_cap_cut_off_stays_hidden():
    assert strip(["Well. <think> maybe four"], cut_off=True) == "Well. "


PARTS = [
    "<think>",
    "</think>",
    "[THINK]",
    "<|end|>",
    "[e~[",
    "<tool_call>",
    "</tool_call>",
    '{"name": "clock", "arguments": {}}',
    "<",
    "a",
    " and ",
    ". ",
    " ",
    "\n",
    "`",
    "```",
]


@given(st.lists(st.sampled_from(PARTS), max_size=14).map("".join))
def test_cutting_changes_nothing(text):
    assert {strip(pieces) for pieces in cuttings(text)} == {strip([text])}


async def test_a_lone_closing_tag_voids_the_preview_and_holds_the_next(bench):
    bench.fake.replies(Reply(pieces=["scratch work\n", "</think>", "\n\nFour."]))
    assert (await bench.say()).final_response == "Four."
    assert "scratch" not in bench.live.rpartition("|")[2]
    assert (await bench.say()).final_response == "Four."
    assert "scratch" not in bench.live


async def test_a_model_known_for_lone_closing_tags_is_held_from_the_first(bench):
    bench.configure(name="deepseek-ai/DeepSeek-R1")
    bench.fake.replies(Reply(pieces=["scratch work\n", "</think>", "\n\nFour."]))
    assert (await bench.say()).final_response == "Four."
    assert "scratch" not in bench.live


async def test_reasoning_that_the_token_cap_cuts_off_is_no_answer(bench):
    bench.configure(name="deepseek-ai/DeepSeek-R1")
    bench.fake.replies(Reply("scratch work", cut_off=True))
    result = await bench.say()
    assert (result.final_response, bench.live) == ("", "")
    assert "still thinking" in result.notice


async def test_a_cut_off_answer_stays_when_its_reasoning_came_apart(bench):
    bench.configure(name="deepseek-ai/DeepSeek-R1")
    bench.fake.replies(Reply("Four, and", reasoning="scratch work", cut_off=True))
    assert (await bench.say()).final_response == "Four, and"
