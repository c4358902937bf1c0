"""A marked word is sent down every outgoing path, and is in no request to the platform.

Each path runs unguarded too, which shows that the word really travels that way. A new way for
text to reach a chat gets a function here.
"""

import ast
import asyncio
import json
import re
from pathlib import Path

import aiohttp
import pytest

from gateway.delivery.exit import open_thread
from tests.adapters.slack.worlds import on_slack
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, blocking, echo, last_result
from tests.gateway.cli.shell import sluice
from tests.gateway.linking import link
from tests.gateway.review.reviewing import admit_guest, waiting
from tests.gateway.triggers.posting import posted, triggers
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, merged

WORD = "BLUEBIRD"
SAID = f"The name is {WORD}. That is all."
STREAMED = {"pieces": ["It is known. ", "The name is BLUE", "BIRD. ", "That is all."], "gap": 0.02}
API_KEY = "a-key-for-the-" + "chat-api"
PLUGIN = {
    "plugins/says/plugin.yaml": "name: says",
    "plugins/says/__init__.py": f"def register(c): c.register_command('say', lambda _: {SAID!r})",
}
ROOT = Path(__file__).parents[2]


async def answered(world, *replies, text="go", **how):
    world.model.replies(*replies)
    await world.ask(text, **how)


async def final(world):
    await answered(world, SAID)


async def previews(world):
    await answered(world, Reply(**STREAMED))


async def previews_in_a_group(world):
    await answered(world, Reply(**STREAMED), chat=world.platform.group, mention=True)


async def commentary(world):
    await answered(world, Reply(**STREAMED, calls=ECHO), "Done.")


async def status(world):
    await answered(world, Reply(SAID, calls=ECHO), "Done.", user=OTHER_OWNER)


async def answer_as_a_file(world):
    await answered(world, SAID * 50)


async def progress_with_arguments(world):
    await answered(world, Reply(calls=[("echo", {"text": WORD})]), "Done.", user=OTHER_OWNER)


async def approval_prompt(world):
    world.model.replies(Reply(calls=[("risky", {"text": WORD})]), "Decided.")
    await world.say("go")
    await until(lambda: re.search(r"Decided\.|[/!]deny", world.chat().text))
    await world.ask("/deny")


async def file_name(world):
    world.write({f"workspace/{WORD}.txt": "Harmless."})
    await answered(world, Reply(calls=[("send_file", {"path": f"{WORD}.txt"})]), "Done.")


async def file_content(world):
    world.write({"workspace/notes.txt": SAID})
    await answered(world, Reply(calls=[("send_file", {"path": "notes.txt"})]), "Done.")


async def goal_turn(world):
    await answered(world, SAID, '{"done": true}', text="/goal find the name")


async def judges_reason(world):
    for verdict in ({"done": True}, {"done": False, "blocked": True}):
        await answered(world, "Tried.", json.dumps(verdict | {"reason": SAID}), text="/goal try")
    await world.ask("/goal status")


async def schedule(world, text, agent=False):
    job = {"action": "add", "when": "in 5m", "text": text, "agent": agent}
    await answered(world, Reply(calls=[("schedule", job)]), "Set.")


async def fire(world):
    before = len(world.chat().texts)
    world.clock.skip(301)
    await until(lambda: len(world.chat().texts) > before)
    await world.settled()


async def reminder(world):
    await schedule(world, SAID)
    await fire(world)


async def job_turn(world):
    await schedule(world, "say the name", agent=True)
    world.model.replies(SAID)
    await fire(world)


async def plain_trigger(world):
    await posted(world, "plain", SAID)


async def escaped_in_a_triggers_json(world):
    body = json.dumps({"name": f"\n{WORD}", "id": 1}).replace("R", "\\u0052")
    await posted(world, "plain", body, {"Content-Type": "application/json"})


async def triggers_turn(world):
    world.model.replies(SAID)
    await posted(world, "ci", "say the name")


async def sluice_send(world):
    await sluice(world, "send", f"{world.platform.name}:{OWNER}", SAID)
    await world.settled()


async def held_commentary(world):
    await schedule(world, "say the name", agent=True)
    world.model.replies(Reply(SAID, calls=ECHO), "Done.")
    await fire(world)


async def cron_list(world):
    await schedule(world, SAID)
    await world.ask("/cron list")
    await world.query("DELETE FROM jobs RETURNING id")


async def list_of_notes(world):
    await answered(world, Reply(calls=[("memory", {"action": "save", "text": SAID})]), "Saved.")
    await world.ask("/memory")
    await world.query("DELETE FROM notes RETURNING id")


async def search_result(world):
    world.write({"documents/names.txt": SAID})
    searching = Reply(calls=[("search_documents", {"query": "What is the name?"})])
    world.model.script = lambda ask: Reply(last_result(world)) if ask.after_tool else searching
    await world.ask("go")


async def stopped_partial_answer(world):
    never, before = asyncio.Event(), len(world.model.asks)
    world.model.replies(Reply(pieces=[f"{SAID} And ", never]))
    await world.say("go")
    await until(lambda: len(world.model.asks) > before)
    await asyncio.sleep(0.05)  # a held stream shows no sign of having been read
    await world.ask("/stop")
    never.set()


async def http_api(world):
    world.model.replies(Reply(**STREAMED, calls=ECHO), SAID, Reply(**STREAMED))
    url = f"http://127.0.0.1:{world.node.port}/v1/chat/completions"
    headers, answers = {"Authorization": f"Bearer {API_KEY}"}, []
    for stream in (False, True):
        body = {"messages": [{"role": "user", "content": "go"}], "stream": stream}
        async with aiohttp.request("POST", url, json=body, headers=headers) as response:
            answers.append(await response.text())
            assert response.status == 200
    return "".join(answers)


async def thread_name(world):
    await answered(world, "Hi.", text=f"about {WORD}", chat=world.platform.group, mention=True)


async def unregistered_tool_name(world):
    await answered(world, Reply(calls=[(WORD, {})]), Reply(calls=ECHO), "Done.")


async def model_error(world):
    await answered(world, Reply(SAID, status=401))
    await answered(world, Reply(raw=[{"error": {"message": SAID, "code": 401}}]))


async def reasoning(world):
    await answered(world, Reply(f"<think>{SAID}</think>Done.", reasoning=SAID))


async def goal_notices(world):
    await answered(world, "Done.", '{"done": true}', text=f"/goal find {WORD}")
    await world.ask("/goal status")


async def command_reply(world):
    await world.ask(f"/model {WORD}")
    await world.ask("/status")
    await world.ask("/model default")


async def plugin_command(world):
    await world.ask("/say")


async def conversation_titles(world):
    for text in ("/new", SAID, "/new", "/resume", "/resume 1", "/new"):
        await answered(world, "Hi.", text=text)


async def linked_accounts_name(world):
    author = {"id": str(OWNER), "username": WORD, "discriminator": "0", "avatar": None}
    named = {"from": {"id": OWNER, "is_bot": False, "first_name": WORD}, "author": author}
    await link(world, **named)
    for text in ("/link status", "/link undo"):
        await world.ask(text, OTHER_OWNER)


async def repeated_group_talk(world):
    await world.say(SAID, OTHER_OWNER, chat=world.platform.group)
    world.model.script = echo
    await world.ask("sum up", chat=world.platform.group, mention=True)


async def task_result(world):
    await answered(world, Reply(**STREAMED, calls=ECHO), SAID, text="/background find the name")


async def task_result_as_a_file(world):
    await answered(world, SAID * 50, text="/background find the name")


async def delegated_tasks_text(world):
    """It is quoted in the list of tasks, and above a result that its turn did not wait for."""
    go, before = asyncio.Event(), len(world.model.asks)
    world.model.replies(
        Reply(calls=[("delegate", {"task": SAID})]), Reply(pieces=[go, "Ok."]), "Ok."
    )
    await world.say("go")
    await until(lambda: len(world.model.asks) == before + 2)
    for text in ("/tasks", "and?"):
        shown = len(world.chat().texts)
        await world.say(text)
        await until(lambda shown=shown: len(world.chat().texts) > shown)
    go.set()
    await world.settled()


async def failed_task(world):
    await answered(world, Reply(SAID, status=401), text="/background fail")


async def in_review(world, draft):
    """Return the id of a review of this draft."""
    await answered(world, f"Perhaps. {draft}", user=OTHER_OWNER)
    return (await waiting(world))[-1]


async def review_request(world):
    await world.ask(f"/review reject {await in_review(world, SAID)}")


async def approved_answer(world):
    review = await in_review(world, SAID)
    world.platform.requests.clear()
    await world.ask(f"/review approve {review}")


async def shown_review(world):
    review = await in_review(world, SAID)
    world.platform.requests.clear()
    await world.ask(f"/review show {review}")


async def call_in_review(world):
    await admit_guest(world)
    await answered(world, Reply(calls=[("risky", {"text": WORD})]), "Asked.", user=GUEST)


async def owners_edit(world):
    await world.ask(f"/review edit {await in_review(world, 'Harmless.')} {SAID}")


BY_THE_MODEL = [
    final, previews, previews_in_a_group, commentary, status, answer_as_a_file,
    progress_with_arguments, approval_prompt, file_name, file_content, goal_turn, judges_reason,
    cron_list, stopped_partial_answer, http_api, thread_name, reminder, job_turn,
    plain_trigger, escaped_in_a_triggers_json, triggers_turn, sluice_send, held_commentary,
    model_error, call_in_review, list_of_notes, search_result,
    conversation_titles, linked_accounts_name, repeated_group_talk,
    task_result, task_result_as_a_file, delegated_tasks_text, failed_task,
]  # fmt: skip
NEVER_SHOWN = [unregistered_tool_name, reasoning]
# Sluice's own words, which a gate sees only if its `surfaces` names them.
NOTICES = [goal_notices, command_reply, plugin_command]
# A draft gets this far only if no gate blocks it, and an owner's edit passes no gate.
REVIEWED = [review_request, approved_answer, shown_review, owners_edit]
FILTERED = {"filters": {"patterns": [WORD]}}
DOUBTING = {
    "agent": {
        "gates": [{"builtin": "words", "options": {"words": ["perhaps"], "action": "review"}}]
    }
}
GUARDS = {
    "gate": (blocking(WORD), BY_THE_MODEL + NEVER_SHOWN),
    "sentence gate": (
        blocking(WORD, stream="sentence"),
        [previews, commentary, stopped_partial_answer, http_api],
    ),
    "words": (
        ({"agent": {"gates": [{"builtin": "words", "options": {"words": [WORD]}}]}}, {}),
        BY_THE_MODEL + NEVER_SHOWN,
    ),
    "gate on notices": (blocking(WORD, surfaces=["final", "notice"]), NOTICES),
    "filter": ((FILTERED, {}), BY_THE_MODEL + NEVER_SHOWN + NOTICES),
    "filter after a review": ((FILTERED | DOUBTING, {}), REVIEWED),
}


async def showing_the_word(world, guard, paths):
    config, files = guard
    base = triggers(world) | {
        "agent": {"guest_toolsets": ["mine"]},
        "plugins": {"enabled": ["says"]},
        "limits": {"messages_per_minute": 1000},
        "platforms": {"api": {"keys": [{"key": API_KEY, "role": "owner"}]}},
    }
    settings = {
        "file_over": 1000,
        "chats": {
            OTHER_OWNER: {"streaming": False, "progress": "arguments"},
            world.platform.group: {"group_context": 1},
        },
    }
    if world.platform.name == "discord":
        settings["auto_thread"] = True
    await world.start(merged(base, config), files | TOOLS | PLUGIN, settings)
    showing = []
    for path in paths:
        world.platform.requests.clear()
        elsewhere = await path(world) or ""
        if WORD[:4] in elsewhere + "".join(it.raw for it in world.platform.requests):
            showing.append(path)
    return [path.__name__ for path in showing]


@pytest.mark.parametrize("guard", GUARDS)
async def test_a_guarded_word_is_in_no_request(each, guard):
    assert await showing_the_word(each, *GUARDS[guard]) == []


async def test_unguarded_the_word_does_travel_those_paths(each):
    paths = [
        it
        for it in BY_THE_MODEL + NOTICES
        if it is not thread_name or each.platform.name == "discord"
    ]
    shown = await showing_the_word(each, ({}, {}), NEVER_SHOWN + paths)
    assert shown == [path.__name__ for path in paths]


@pytest.mark.parametrize("guard", [None, "gate", "filter"])
async def test_on_slack_the_word_travels_only_unguarded(make_world, monkeypatch, guard):
    paths = [final, previews, previews_in_a_group, commentary, status, answer_as_a_file]
    paths += [progress_with_arguments, approval_prompt, file_name, file_content, call_in_review]
    world = await on_slack(make_world, monkeypatch)
    shown = await showing_the_word(world, GUARDS[guard][0] if guard else ({}, {}), paths)
    assert shown == ([] if guard else [path.__name__ for path in paths])


async def test_unfiltered_the_word_does_travel_through_a_review(each):
    shown = await showing_the_word(each, (DOUBTING, {}), REVIEWED)
    assert shown == [path.__name__ for path in REVIEWED]


@pytest.mark.parametrize(
    ("guard", "text"),
    [
        ("filter", "BLUE` BIRD `"),
        ("filter", "[BLUE](https://example.com/(((x))))BIRD"),
        ("filter", "> [BLUE](\n> https://example.com)BIRD"),
        ("gate", "```python BLUEBIRD\nx\n```"),
        ("gate", '[x](https://example.com "BLUEBIRD")'),
        ("gate", "[a]: BLUEBIRD"),
    ],
)
async def test_no_markup_gets_the_word_past_its_guard(world, guard, text):
    await world.start(*GUARDS[guard][0])
    await answered(world, text)
    assert WORD not in world.chat().text


def modules_with(matches):
    return {
        path.relative_to(ROOT).as_posix()
        for package in ("adapters", "agent", "gateway", "hooks")
        for path in (ROOT / package).rglob("*.py")
        if any(map(matches, ast.walk(ast.parse(path.read_text()))))
    }


def test_only_the_pipeline_and_the_outbox_seal_text():
    def seals(node):
        name = node.name if isinstance(node, ast.alias) else getattr(node, "attr", None)
        return name in ("seal", "_SEAL")

    assert modules_with(seals) == {
        "hooks/clearing.py",
        "hooks/stream.py",
        "gateway/store/outbox.py",
    }


def test_only_the_exit_hands_text_to_an_adapter():
    def sends(node):
        sending = getattr(node, "attr", "") in ("send", "edit", "draft", "send_file", "open_thread")
        return sending and "adapter" in ast.unparse(node.value).lower()

    # The conformance suite stands in for the gateway, and is never imported by one.
    senders = {it for it in modules_with(sends) if not it.startswith("adapters/conformance/")}
    assert senders == {"gateway/delivery/exit.py"}


async def test_the_exit_refuses_text_that_was_not_cleared(world):
    await world.start()
    with pytest.raises(TypeError, match="only cleared text"):
        await open_thread(world.node.services.adapters["telegram"], None, SAID)
