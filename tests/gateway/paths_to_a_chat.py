"""Every way for text to reach a chat, as a function that sends a marked word down it.

A new way gets a function here, and a place in one of the lists at the end.
"""

import asyncio
import json
import re

import aiohttp

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, echo, last_result
from tests.gateway.cli.shell import sluice
from tests.gateway.linking import link
from tests.gateway.review.reviewing import admit_guest, waiting
from tests.gateway.triggers.posting import posted
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

WORD = "BLUEBIRD"
SAID = f"The name is {WORD}. That is all."
STREAMED = {"pieces": ["It is known. ", "The name is BLUE", "BIRD. ", "That is all."], "gap": 0.02}
API_KEY = "a-key-for-the-" + "chat-api"
PLUGIN = {
    "plugins/says/plugin.yaml": "name: says",
    "plugins/says/__init__.py": f"def register(c): c.register_command('say', lambda _: {SAID!r})",
}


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
IN_PIECES = [previews, commentary, stopped_partial_answer, http_api]
# Those that differ in what they ask of an adapter.
ON_SLACK = [
    final, previews, previews_in_a_group, commentary, status, answer_as_a_file,
    progress_with_arguments, approval_prompt, file_name, file_content, call_in_review,
]  # fmt: skip
