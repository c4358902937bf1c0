"""What a chat sees of an answer."""

import asyncio

import pytest

from tests.adapters.bots import on
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    ECHO,
    TOOLS,
    ends,
    mid_answer,
    requests,
    shows,
    without_drafts,
)

WHOLE = "First words, then the rest."


def kinds(world):
    return [it.kind for it in requests(world, "draft", "send", "edit", "delete")]


async def test_a_private_telegram_chat_previews_by_draft(world):
    await ends(world, await mid_answer(await world.start()))
    assert kinds(world) == ["draft", "send"]
    assert world.chat().texts == [WHOLE]


async def test_a_group_previews_by_editing_one_message(each):
    group = each.platform.group
    await ends(each, await mid_answer(await each.start(), chat=group, mention=True))
    assert kinds(each) == ["send", "edit"]
    assert each.chat(group).texts == [WHOLE]


async def test_a_server_without_drafts_gets_edits_and_is_asked_only_once(world):
    await without_drafts(world).start()
    await ends(world, await mid_answer(world))
    await ends(world, await mid_answer(world, "Other words, "))
    assert kinds(world) == ["draft", "send", "edit", "send", "edit"]
    assert world.chat().texts == [WHOLE, "Other words, then the rest."]


async def test_streaming_off_shows_only_the_finished_answer(each):
    await each.start(platform={"streaming": False})
    each.model.replies(Reply(pieces=["First words, ", "then the rest."], gap=0.03))
    await each.ask("hello")
    assert each.chat().shown == [WHOLE]


async def test_an_edit_that_changes_nothing_leaves_one_message(world):
    go = await mid_answer(await without_drafts(world).start())
    unchanged = Fault(400, "Bad Request: message is not modified", after=True)
    world.platform.fault = on("edit", unchanged)
    await ends(world, go)
    assert world.chat().texts == [WHOLE]


async def test_a_preview_that_the_user_deleted_is_sent_again_whole(each):
    go = await mid_answer(await without_drafts(each).start())
    each.chat().messages.clear()
    await ends(each, go)
    assert each.chat().texts == [WHOLE]


async def test_the_preview_of_a_broken_stream_gives_way_to_the_next_try(each):
    await without_drafts(each).start()
    go = asyncio.Event()
    each.model.replies(Reply(pieces=["A false start ", go], broken="eof"), "The answer.")
    await each.say("hello")
    await shows(each, "A false start")
    await ends(each, go)
    assert each.chat().texts == ["The answer."]


@pytest.mark.parametrize(
    ("resumed", "left"),
    [([Reply("Anew.")], ["Anew."]), ([Reply(calls=ECHO), Reply("Done.")], ["Done."])],
)
async def test_a_resumed_turn_replaces_or_removes_its_old_preview(each, monkeypatch, resumed, left):
    monkeypatch.setattr("gateway.app.TURN_GRACE", 0)
    monkeypatch.setattr("gateway.runtime.node.DELIVERY_GRACE", 0.2)
    go = await mid_answer(await without_drafts(each).start(None, TOOLS, {"progress": "off"}))
    each.model.replies(*resumed)
    await each.restart()
    await ends(each, go)
    assert each.chat().texts == left


async def test_a_preview_is_not_repeated_when_its_send_may_have_arrived(world):
    await without_drafts(world).start()
    world.platform.fault = on("send", Fault(drop=True, after=True))
    await ends(world, await mid_answer(world))
    _, again = world.chat().texts
    assert again.startswith(WHOLE)
    assert "Sent again" in again


async def test_a_fault_in_a_preview_does_not_cost_the_answer(world, monkeypatch):
    await world.start()
    go = asyncio.Event()

    async def broken(*_):
        go.set()
        raise RuntimeError

    monkeypatch.setattr(world.node.services.adapters["telegram"], "draft", broken)
    world.model.replies(Reply(pieces=["First words, ", go, "then the rest."]))
    assert await world.ask("hello") == [WHOLE]


async def test_stale_previews_are_dropped_and_the_finished_text_goes_next(each):
    await without_drafts(each).start()
    each.platform.fault = on("send", Fault(200, hang=0.5))
    go = asyncio.Event()
    each.model.replies(Reply(pieces=["Counting ", go, *(f"{n} " for n in range(50))], gap=0.001))
    await each.say("count")
    await until(lambda: requests(each, "send"))
    await ends(each, go)
    assert each.chat().texts == ["Counting " + " ".join(map(str, range(50)))]
    assert len(each.chat().shown) < 25


async def test_a_long_streamed_answer_arrives_once_and_in_order(each):
    lines = [f"Line {n} of a long answer." for n in range(400)]
    go = asyncio.Event()
    await without_drafts(each).start()
    each.model.replies(
        Reply(pieces=["\n\n".join(lines[:200]), go, "\n\n", "\n\n".join(lines[200:])])
    )
    await each.say("write")
    await shows(each, "Line 190 ")
    await ends(each, go)
    assert [line for line in each.chat().text.splitlines() if line] == lines


async def test_five_thousand_emoji_join_back_to_the_original(each):
    await each.start()
    each.model.replies(Reply(pieces=["🌲" * 2500] * 2, gap=0.03))
    assert "".join(await each.ask("draw trees")) == "🌲" * 5000


@pytest.mark.parametrize("label", ["python", "x" * 300])
async def test_a_fence_is_reopened_in_every_chunk_that_it_spans(make_world, label):
    world = await (await make_world("discord")).start()
    code = [f"row_{n} = a * b_{n}" for n in range(200)]
    world.model.replies(f"*{'word ' * 397}end*\n\n```{label}\n" + "\n".join(code) + "\n```")
    chunks = await world.ask("show the script")
    assert all(chunk.count("```") % 2 == 0 for chunk in chunks)
    assert [line for line in "\n".join(chunks).splitlines() if "row_" in line] == code


@pytest.mark.parametrize(
    "text",
    [
        "Set max_size to 2 * n if a < b.",
        "Use List<String> in a <div>.",
        "The <think> tag marks reasoning.",
    ],
)
async def test_stray_markup_arrives_as_written(each, text):
    await each.start()
    each.model.replies(text)
    assert await each.ask("which setting?") == [text]


async def test_reasoning_in_split_tags_reaches_no_request(each):
    await each.start()
    each.model.replies(Reply(pieces=["<thi", "nk>", "scratch work", "</think>", "4"], gap=0.02))
    await each.ask("2+2?")
    assert set(each.chat().shown) == {"4"}


@pytest.mark.parametrize("columns", [2, 6])
async def test_a_table_keeps_every_cell_and_loses_its_pipes(each, columns):
    await each.start()
    rows = [[f"r{row}c{n}" + "x" * columns for n in range(columns)] for row in range(3)]
    each.model.replies(
        "\n".join(f"| {' | '.join(it)} |" for it in [rows[0], "-" * columns, *rows[1:]])
    )
    [shown] = await each.ask("compare")
    assert all(cell in shown for row in rows for cell in row)
    assert "| - |" not in shown


async def test_rejected_formatting_goes_again_as_plain_text(world):
    await world.start()
    refusal = Fault(400, "Bad Request: can't parse entities")
    world.platform.fault = lambda it: refusal if it.params.get("entities") else None
    world.model.replies("**Bold** and [a link](https://example.com/page).")
    assert await world.ask("hello") == ["Bold and a link.\nhttps://example.com/page"]


async def test_no_send_or_edit_pings_or_previews_a_link(each):
    await each.start()
    text = "@everyone <@&123> tea at https://example.com/four"
    await ends(each, await mid_answer(each, rest=text, chat=each.platform.group, mention=True))
    for sent in (it.params for it in requests(each, "send", "edit")):
        if each.platform.name == "discord":
            assert (sent["allowed_mentions"]["parse"], sent["flags"] & 4) == ([], 4)
        else:
            assert sent["link_preview_options"] == {"is_disabled": True}
            assert "@everyone" not in sent["text"] or sent["entities"][0]["type"] == "code"


async def test_an_answer_over_file_over_goes_as_a_file_in_place_of_its_preview(each):
    await without_drafts(each).start(platform={"file_over": 20})
    await ends(each, await mid_answer(each))
    assert [it.file for it in each.chat().messages.values()] == [("answer.md", WHOLE.encode())]
    assert await each.ask("and a short one") == ["Next answer."]


async def test_progress_is_one_quiet_line_of_names_edited_in_place(each):
    await each.start(files=TOOLS)
    typing = Reply(calls=[("echo", {"text": "plum-tree-42"})])
    each.model.replies(typing, typing, Reply(calls=[("list_files", {})]), "Done.")
    progress, answer = await each.ask("fill in the form")
    assert (progress.replace("`", ""), answer) == ("🔧 echo ×2, list_files", "Done.")
    assert not any("plum" in it.raw for it in each.platform.requests)
    first = requests(each, "send")[0].params
    assert first.get("disable_notification") or first["flags"] & 1 << 12


async def test_arguments_are_shown_on_request_and_redacted_before_they_are_shortened(each):
    await each.start(files=TOOLS, platform={"progress": "arguments"})
    arguments = {"text": f"{'word ' * 10}{each.platform.token} {'more ' * 30}"}
    each.model.replies(Reply(calls=[("echo", arguments)]), "Done.")
    progress, _ = await each.ask("go")
    assert "word word" in progress
    assert each.platform.token[:12] not in progress


@pytest.mark.parametrize(
    ("setting", "shown"),
    [
        ({"progress": "off"}, ["Let me look.", "Done."]),
        ({"commentary": False}, ["🔧 echo", "Done."]),
        ({"streaming": False}, ["Let me look.", "🔧 echo", "Done."]),
    ],
)
async def test_commentary_and_progress_are_turned_off_separately(each, setting, shown):
    await each.start(files=TOOLS, platform=setting)
    each.model.replies(Reply("Let me look.", calls=ECHO, gap=0.02), "Done.")
    assert [it.replace("`", "") for it in await each.ask("go")] == shown
    assert any("Let me" in it for it in each.chat().shown) == ("Let me look." in shown)


async def test_a_stop_in_the_middle_of_a_long_answer_repeats_none_of_it(world):
    await world.start(platform={"streaming": False})
    world.platform.fault = lambda it: Fault(200, hang=0.2) if it.kind == "send" else None
    world.model.replies("\n\n".join(f"part{n} " + "word " * 700 for n in range(14)))
    await world.say("all of it")
    await world.sees("part0")
    await world.stop()
    world.platform.fault = lambda it: None
    await world.start()
    await world.sees("part13")
    said = [word for word in world.chat().text.split() if word != "word"]
    assert said == [f"part{n}" for n in range(14)]
