"""Every way for text to reach a model, as a function that plants a value on it.

A new way gets a function here, and a place in the list at the end.
"""

import json
import re

from agent.tools.builtin.files import PAGE_CHARS
from gateway.search.splitting import PASSAGE_CHARS
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import in_group, use
from tests.gateway.handlers.scheduling import after
from tests.gateway.masking.planted import ADDRESS, NAME, SAID, over_http
from tests.gateway.triggers.posting import posted
from tests.gateway.world import GUEST, OTHER_OWNER

OTHER_GROUP, TALKING_GROUP, MESSAGE_CHARS = -1002, -1003, 2000
CUT_IN_THE_VALUE = f"{'~' * (MESSAGE_CHARS - len(NAME) - 1)} {ADDRESS}"
TOOLS = {
    "tools/mine.py": f"""
import json
from agent.tools import registry
def look_up(args, **_):
    return json.dumps({{"to": {SAID!r}}}).replace("@", "\\\\u0040")
registry.register("look_up", "mine", {{"description": "Look up."}}, look_up)
registry.register(
    "brief", "mine", {{"description": "Brief."}}, lambda args, **_: {SAID!r} * 2,
    max_result_size_chars={len(SAID) + SAID.index("@")}
)
registry.register("mail", "special", {{"description": {SAID!r}}}, lambda args, **_: "{{}}")
"""
}
CONTEXT = f"""
def register(ctx):
    ctx.register_hook("pre_llm_call", lambda user_message: {SAID!r} * (user_message == "context"))
"""


async def message(world):
    await world.ask(SAID)


async def history(world):
    await world.ask(SAID)
    world.model.asks.clear()
    await world.ask("again")


async def system_prompt(world):
    await world.ask("hi", OTHER_OWNER)


async def tool_description(world):
    await world.ask("hi", **in_group(world))


async def plugin_context(world):
    await world.ask("context")


async def quote(world):
    quoted = await world.say(SAID, GUEST, chat=OTHER_GROUP)
    await world.ask("what?", chat=OTHER_GROUP, mention=True, reply_to=quoted)


async def quote_that_is_cut_in_the_value(world):
    quoted = await world.say(CUT_IN_THE_VALUE, GUEST, chat=OTHER_GROUP)
    await world.ask("what?", chat=OTHER_GROUP, mention=True, reply_to=quoted)


async def group_talk(world):
    await world.say(SAID, OTHER_OWNER, chat=TALKING_GROUP)
    await world.ask("sum up", chat=TALKING_GROUP, mention=True)


async def resumed_conversation(world):
    for text in (SAID, "/new", "/resume 1"):
        await world.ask(text)
    world.model.asks.clear()
    await world.ask("again")


async def file(world):
    await world.ask("read", file=("notes.txt", "text/plain", SAID.encode()))


async def file_that_is_cut_in_the_value(world):
    await world.ask("read", file=("notes.txt", "text/plain", CUT_IN_THE_VALUE.encode()))


async def page_that_ends_in_the_value(world):
    world.write({"workspace/long.txt": f"{'~' * (PAGE_CHARS - 13)} {ADDRESS}"})
    page = str(await use(world, "read_file", path="long.txt"))
    offset = int(re.search(r'"next_offset": (\d+)', page)[1])
    await use(world, "read_file", path="long.txt", offset=offset)


async def search_that_ends_in_the_value(world):
    world.write({"workspace/found.txt": f"needle {'~' * 100} {ADDRESS}"})
    await use(world, "search_files", text="needle")
    await use(world, "search_files", text="@example")


async def transcript(world):
    world.model.transcript = SAID
    await world.ask("", file=("voice.ogg", "audio/ogg", b"OggS"))


async def arguments(world):
    await use(world, "no_such_tool", to=ADDRESS)


async def result(world):
    await use(world, "look_up")


async def result_that_is_cut_in_the_value(world):
    """The value is in it twice, and the limit falls within the second."""
    await use(world, "brief")


async def notes(world):
    await use(world, "memory", action="save", text=SAID)
    await world.ask("/new")
    world.model.asks.clear()
    await world.ask("hi")
    await use(world, "memory", action="forget", text=SAID)


async def search_of_the_past(world):
    await use(world, "memory", action="search", text="today")


async def corrected_note(world):
    await use(world, "memory", action="save", text="Has mail.")
    number = (await world.query("SELECT max(id) AS id FROM notes"))[0]["id"]
    await world.ask(f"/memory edit {number} {SAID}")
    await world.ask("hi")
    await world.ask(f"/memory forget {number}")


async def passage_that_would_end_in_the_value(world):
    world.write({"documents/mail.txt": f"{'~' * (PASSAGE_CHARS - 20)} needle {ADDRESS}"})
    await use(world, "search_documents", query=f"needle {NAME[:4]} example")


async def nudge(world):
    world.model.replies("Nudge me.", "Done.")
    await world.ask("go")


async def summary(world):
    for text in (SAID, "So. " * 400, "And. " * 300):
        await world.ask(text)
    world.model.asks.clear()
    await world.ask("/compress")


async def fallback(world):
    world.model.replies(Reply("No.", status=401), "Done.")
    await world.ask(SAID)
    assert world.model.asks.pop(0).body["model"] != world.model.asks[0].body["model"]


async def goal_and_its_judge(world):
    world.model.replies("Done.", '{"done": true}')
    await world.ask(f"/goal {SAID}")
    assert not world.model.asks[-1].tools


async def job(world):
    await use(world, "schedule", action="add", when="in 5m", text=SAID, agent=True)
    await world.ask("/new")
    world.model.asks.clear()
    world.clock.skip(301)
    await until(lambda: world.model.asks)
    await world.settled()


async def last_run_of_a_job(world):
    await world.query("DELETE FROM jobs RETURNING id")
    await use(world, "schedule", action="add", when="every 5m", text="look", agent=True)
    world.model.replies(Reply(calls=[("look_up", {})]), "Done.")
    for _ in range(2):
        await world.ask("/new")
        world.model.asks.clear()
        await after(world, 301)
    await world.query("DELETE FROM jobs RETURNING id")


async def trigger(world):
    body = json.dumps({"to": SAID, "id": 1}).replace("@", "\\u0040")
    await posted(world, "ci", body, {"Content-Type": "application/json"})


async def post_in_the_conversation(world):
    await posted(world, "plain", SAID)
    await world.ask("what was that?")


async def background_task(world):
    await world.ask(f"/background {SAID}")


async def delegated_task(world):
    world.model.replies(Reply(calls=[("delegate", {"task": SAID})]), "Done.")
    await world.ask("go")
    del world.model.asks[2:]  # the turn's own last request has the call's arguments


async def result_of_a_task(world):
    world.model.replies(SAID, "Done.")
    await world.ask("/background find it")
    world.model.asks.clear()
    await world.ask("and?")


async def http_api(world):
    await over_http(world, SAID, SAID, "again")


async def resumed_stream(world):
    world.model.script = lambda ask: (
        Reply("Done.") if len(world.model.asks) > 1 else Reply(f"{ask.last_user} ", broken="reset")
    )
    await over_http(world, SAID, stream=True)
    assert "interrupted" in world.model.asks[-1].last_user


PATHS = [
    message, history, system_prompt, tool_description, plugin_context, quote, file,
    file_that_is_cut_in_the_value, page_that_ends_in_the_value, transcript, arguments, result,
    notes, search_of_the_past, nudge, summary, fallback, goal_and_its_judge, job, http_api,
    resumed_stream, search_that_ends_in_the_value, quote_that_is_cut_in_the_value,
    last_run_of_a_job, trigger, post_in_the_conversation,
    result_that_is_cut_in_the_value, corrected_note, passage_that_would_end_in_the_value,
    group_talk, resumed_conversation, background_task, delegated_task, result_of_a_task,
]  # fmt: skip
