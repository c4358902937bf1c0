"""Emphasis beside Chinese, Japanese and Korean text reads the same to every reader and to gates."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

import adapters.render.emphasis
import hooks.emphasis
from adapters.telegram import render as telegram
from adapters.terminal.markdown import styled
from hooks.visible import visible_text
from tests.adapters.render.readers import PLATFORMS, covered, shown

MARKS = {"**": "bold", "*": "italic", "~~": "strikethrough"}


def readings(markdown):
    terminal = styled(Console(file=io.StringIO(), width=200), markdown).strip()
    return {terminal, visible_text(markdown), *(shown(name, markdown) for name in PLATFORMS)}


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize(
    ("before", "inside", "after"),
    [
        ("", "注意：", "明天"),
        ("请带", "「厚外套」", "出门"),
        ("他说", "“你好”", "就走了"),
        ("增长了", "46%", "左右"),
        ("これは", "（重要）", "です"),
        ("", "終わり。", "Next"),
        ("", "용어(term)", "를"),
        ("𠮷", "(a)", "𠮷"),
    ],
)
def test_marks_beside_punctuation_style_their_text(mark, before, inside, after):
    markdown = f"{before}{mark}{inside}{mark}{after}"
    assert readings(markdown) == {before + inside + after}
    [chunk] = telegram.render(markdown)
    assert [(it.type, covered(chunk, it)) for it in chunk.entities] == [(MARKS[mark], inside)]


@pytest.mark.parametrize(
    "text", ["价格*，运费*。", "长 * 宽 * 高", "三~五天，六~七天", "变量_名字_不变", 'a**"b"**c']
)
def test_marks_that_are_no_emphasis_stay(text):
    assert readings(text) == {text}


def parser(*plugins):
    result = MarkdownIt("commonmark").enable("strikethrough")
    for plugin in plugins:
        result.use(plugin)
    return result


def texts(alphabet):
    return st.lists(st.sampled_from([*alphabet, "**", "~~"]), max_size=14).map("".join)


@settings(max_examples=300, derandomize=True)
@given(texts("*_ a.(“字あ한「」：，\u3000"))
def test_gates_and_renderers_apply_one_rule(text):
    for_gates, for_readers = hooks.emphasis.cjk_emphasis, adapters.render.emphasis.cjk_emphasis
    assert parser(for_gates).render(text) == parser(for_readers).render(text)


@settings(max_examples=300, derandomize=True)
@given(texts("*_~ aя.()“[]🌲"))
def test_other_scripts_are_read_as_commonmark_reads_them(text):
    assert parser(adapters.render.emphasis.cjk_emphasis).render(text) == parser().render(text)
