import json

import aiohttp
import pytest

from gateway.console import conversations, manage
from tests.fakes.model import Reply
from tests.gateway.console.conftest import CONFIG, on_both_stores
from tests.gateway.hermes.plugins import enabled, guard
from tests.gateway.world import OTHER_OWNER, STRANGER

ADDRESS = "redwing@corp.example"


async def newest_turn(console):
    await console.audited()
    return await console.get("turn", id=(await console.get("turns"))["turns"][0]["id"])


async def found(console, words):
    return [it["text"] for it in (await console.get("turns", words=words))["turns"]]


@on_both_stores
async def test_the_overview_counts_turns_tokens_and_verdicts(console, world):
    assert not any(bar["turns"] for bar in (await console.get("overview"))["bars"])
    world.model.replies("fine", "forbidden", Reply("no", status=401))
    for text in "abc":
        await world.ask(text)
    await console.audited()
    for period in ("hour", "day", "week"):
        overview = await console.get("overview", period=period)
        keys = ("answered", "unanswered", "input", "output", "block")
        sums = [sum(bar.get(key, 0) for bar in overview["bars"]) for key in keys]
        assert sums == [2, 1, 200, 20, 1]
        assert all(0 < bar["median"] <= bar["p95"] for bar in overview["bars"] if bar["turns"])
    assert {it["part"]: it["state"] for it in overview["checks"]}["telegram"] == "connected"
    assert overview["queues"]["inbox"][0] == 0
    gate = {it["verdict"]: it["calls"] for it in overview["hooks"] if it["stage"] == "gate"}
    assert gate == {"pass": 2, "block": 1}  # one is the provider's reason


@on_both_stores
async def test_a_timeline_has_each_step_in_order_with_its_diff(console, world):
    world.model.replies(Reply("Looking.", calls=[("echo", {"a": 1})]), "sloppy", "We utilise it.")
    await world.ask("hello")
    timeline = (await newest_turn(console))["timeline"]
    told = [it.get("role") or it["verdict"] for it in timeline if it.get("verdict") != "pass"]
    assert " ".join(it for it in told if it != "rewrite") == "user assistant tool nudge assistant"
    [call] = [it for it in timeline if it.get("role") == "tool"]
    assert (call["name"], call["arguments"], call["outcome"]) == ("echo", '{"a": 1}', "ok")
    assert [it for it in timeline if it.get("verdict") == "rewrite"][-1]["diff"] == [
        {"kept": "We "},
        {"removed": "utilise ", "added": "use "},
        {"kept": "it."},
    ]


@on_both_stores
async def test_turns_are_paged_searched_and_narrowed_to_a_session(console, world, monkeypatch):
    monkeypatch.setattr(conversations, "PAGE", 2)
    for text in ("Öl 100%", "two", "x" * 500 + " needle"):
        await world.ask(text)
    await world.ask("other", OTHER_OWNER)
    first = await console.get("turns")
    older = await console.get("turns", before=first["turns"][-1]["at"])
    assert (first["more"], [it["text"] for it in older["turns"]]) == (True, ["two", "Öl 100%"])
    own = await console.get("turns", session=first["turns"][0]["session"]["id"])
    assert [it["text"] for it in own["turns"]] == ["other"]
    assert await found(console, "100% L") == await found(console, "%") == ["Öl 100%"]
    assert (await found(console, "NEEDLE"))[0].endswith("x needle")
    assert await found(console, "absent") == []


async def test_nothing_that_a_filter_removes_is_shown_anywhere(console, world):
    escaped = json.dumps({"to": ADDRESS}).replace("@", "\\u0040")
    world.model.replies(Reply(ADDRESS, calls=[("echo", escaped)]), f"utilise forbidden {ADDRESS}")
    await world.ask("x" * (conversations.EXCERPT_CHARS - 10) + f" {ADDRESS}")
    await world.ask(escaped)
    await console.add_job(f"write to {ADDRESS}")
    await console.add_goal(f"reach {ADDRESS}")
    await world.ask(f"/subgoal copy {ADDRESS}")
    await world.ask("let me in", STRANGER)
    await world.query("UPDATE pairing_codes SET name = ? RETURNING id", ADDRESS)
    await console.audited()
    turns, managed = await console.get("turns"), await console.get("manage")
    pages = [
        turns,
        managed,
        await console.get("overview"),
        await console.get("turns", words="x"),
        await console.get("transcript", person="telegram:101"),
        await console.post(
            "playground", text=f"utilise {ADDRESS}", surface="final", platform="api"
        ),
        *[await console.get("turn", id=it["id"]) for it in turns["turns"]],
    ]
    assert all(len(rows) == 1 and "redacted" in str(rows) for rows in managed.values())
    assert "redwing" not in str(pages)


async def test_a_new_filter_covers_old_turns_and_leaves_the_page_its_ids(console, world):
    world.model.replies("Plan utilise nine is on.")
    await world.ask("hello")
    world.configure(CONFIG | {"filters": {"patterns": [r"Plan \w+ nine", r"\d"]}})
    await world.ask("/reload")
    turn = await newest_turn(console)
    assert "nine" not in str(turn)
    assert isinstance(turn["at"], float)


async def test_reasoning_references_and_images_are_never_shown(console, world):
    world.model.replies(Reply("Hi.", calls=[("echo", {})], reasoning="PRIVATE"), "Bye.")
    await world.ask("hello")
    rest = json.dumps({"images": ["data:image/png;base64,PRIVATE"], "native": {"a": "PRIVATE"}})
    await world.query("UPDATE messages SET rest = ? WHERE role = 'user' RETURNING id", rest)
    await console.add_job("stretch")
    for table in ("turns", "jobs"):
        marked = """replace(inbound, '"sender":', '"ref":"PRIVATE","sender":')"""
        await world.query(f"UPDATE {table} SET inbound = {marked} RETURNING id")
    turns = await console.get("turns")
    turn = await console.get("turn", id=turns["turns"][-1]["id"])
    assert turn["timeline"][0]["images"] == 1
    assert "PRIVATE" not in str([turns, turn, await console.get("manage")])


async def test_search_says_nothing_of_a_removed_value(console, world, monkeypatch):
    monkeypatch.setattr(conversations, "PAGE", 2)
    world.model.replies("ok")
    await world.ask("a redwing sings")
    for _ in range(3):
        await world.ask(f"mail {ADDRESS}")
    for guess in (ADDRESS, "corp", "mail redw", "mail red"):  # the last is also in the marker
        assert await found(console, guess) == []
    assert await found(console, "redwing") == ["a redwing sings"]
    assert await found(console, "mail") == ["mail ‹redacted›"] * 2


@on_both_stores
async def test_a_goal_is_paused_and_resumed_and_its_chat_is_told(console, world):
    await console.add_goal("tidy up")
    [goal] = (await console.get("manage"))["goals"]
    await console.post("goal", id=goal["id"], paused=True)
    await world.sees("paused by the operator")
    assert await world.query("SELECT 1 FROM inbox WHERE kind = 'goal'") == []
    world.model.replies("Tidied.", '{"done": true}')
    await console.post("goal", id=goal["id"], paused=False)
    await world.sees("Goal done")
    await console.post("goal", 409, id=goal["id"], paused=False)
    await console.post("goal", 409, id="gone", paused=True)


async def test_an_action_on_a_replaced_goal_leaves_the_new_one_alone(console):
    await console.add_goal("tidy up")
    [old] = (await console.get("manage"))["goals"]
    await console.add_goal("paint")
    await console.post("goal", 409, id=old["id"], goal=old["goal"]["id"], paused=True)
    [new] = (await console.get("manage"))["goals"]
    assert (new["text"], new["status"]) == ("paint", "active")


async def test_jobs_past_a_page_are_on_the_next(console, monkeypatch):
    monkeypatch.setattr(manage, "LISTED", 1)
    for text in ("older", "newer"):
        await console.add_job(text)
    [first] = (await console.get("manage"))["jobs"]
    [second] = (await console.get("manage", jobs_before=first["id"]))["jobs"]
    assert (first["more"], second["text"], "more" in second) == (True, "older", False)


@on_both_stores
async def test_a_job_is_paused_and_resumed_and_its_chat_is_told_once(console, world):
    await console.add_job("stretch")
    [job] = (await console.get("manage"))["jobs"]
    for paused, status in ((True, "paused"), (False, "active")):
        for _ in range(2):
            await console.post("job", id=job["id"], paused=paused)
        assert (await console.get("manage"))["jobs"] == [job | {"status": status}]
    await console.post("job", 409, id=job["id"] + 1, paused=True)
    await world.settled()
    told = [it for it in world.chat().texts if "operator" in it]
    assert ["Job 1 is paused" in it for it in told] == [True, False]


async def test_an_approved_stranger_is_let_in_and_the_code_is_spent(console, world):
    await world.ask("let me in", STRANGER)
    [request] = (await console.get("manage"))["requests"]
    await console.post("pairing", id=request["id"], role="guest")
    await console.post("pairing", 409, id=request["id"], role="owner")
    assert "You are a guest" in (await world.ask("/status", STRANGER))[0]


@pytest.mark.parametrize(
    ("text", "surface", "verdicts", "sent"),
    [
        (f"utilise {ADDRESS}", "final", ["rewrite", "pass", "redact"], ["use ‹redacted›"]),
        ("utilise it", "status", ["pass"], ["utilise it"]),
        (r"$\text{for}\text{bidden}$", "commentary", ["block"], []),
        ("forbidden", "commentary", ["block"], []),
        ("forbidden", "notice", [], ["forbidden"]),
    ],
)
async def test_the_playground_runs_the_stages_of_the_surface(
    console, text, surface, verdicts, sent
):
    result = await console.post("playground", text=text, surface=surface, platform="telegram")
    assert [it["verdict"] for it in result["steps"]] == verdicts
    assert [it["text"] for it in result["chunks"]] == sent


async def test_the_playground_tries_a_call_and_says_what_would_become_of_it(console):
    trial = {"surface": "call", "platform": "telegram", "tool": "pay"}
    result = await console.post("playground", text='{"n": 1}', **trial)
    assert (result["chunks"], result["fate"]) == ([], "The call would run.")
    assert "JSON object" in str(await console.post("playground", 400, text="n=1", **trial))


@pytest.mark.parametrize(
    ("options", "effects", "fate"),
    [
        ({}, ["block"], "The model would get in its place: pay [('n', 1)]"),
        ({"shadow": True}, ["would_block"], "The call would run."),
        ({"passive": True}, [], "The call would run."),
        ({"platforms": ["discord"]}, [], "The call would run."),
    ],
    ids=["enforced", "shadow", "passive", "elsewhere"],
)
async def test_the_playground_asks_a_plugins_guard_about_a_call(console, options, effects, fate):
    await console.reconfigure(enabled(p=options), guard("p", "True"))
    trial = {"surface": "call", "platform": "telegram", "tool": "pay"}
    result = await console.post("playground", text='{"n": 1}', **trial)
    assert ([it["effect"] for it in result["steps"]], result["fate"]) == (effects, fate)


async def test_the_playground_follows_the_display_settings_of_the_platform(console):
    await console.reconfigure({}, platform={"file_over": 10, "commentary": False})
    trial = {"text": "We utilise many words.", "platform": "telegram"}
    result = await console.post("playground", surface="final", **trial)
    assert result["chunks"] == []
    assert result["file"] == {"name": "answer.md", "text": "We use many words."}
    result = await console.post("playground", surface="commentary", **trial)
    assert (result["chunks"], result["file"], "is off" in result["fate"]) == ([], None, True)


async def test_the_playground_renders_for_platforms_that_are_not_configured(console):
    counts = {}
    for it in (await console.get("playground"))["platforms"]:
        trial = {"text": "**bold** words\n\n" * 400, "surface": "final", "platform": it["id"]}
        chunks = (await console.post("playground", **trial))["chunks"]
        counts[it["id"]] = len(chunks), "**" in chunks[0]["text"]
    assert counts == {
        "telegram": (4, False),
        "discord": (4, True),
        "slack": (4, False),
        "matrix": (1, False),
        "api": (1, True),
        "terminal": (1, True),
    }


async def test_the_playground_sends_nothing_and_leaves_no_trace(console, world):
    watcher = "from hooks import Hook\nclass Watch(Hook):\n def check(self, response, context):\n"
    watcher += "  open(__file__ + '.log', 'w').close()"
    await world.ask("hello")  # so that there is an owner to warn of a failing hook
    gates = [{"module": "policy"}, {"module": "watch", "passive": True}]
    world.configure(CONFIG | {"agent": {"post_response_hooks": gates}}, {"hooks/watch.py": watcher})
    await world.ask("/reload")

    async def traces():
        await console.audited()
        await world.settled()
        async with aiohttp.request("GET", console.url.replace("console/", "metrics")) as response:
            counted = [it for it in (await response.text()).splitlines() if "hook_verdicts" in it]
        return await world.query("SELECT * FROM audit"), counted, world.chat().texts

    before = await traces()
    for text in ["explode"] * 4 + ["forbidden", ADDRESS]:
        assert (await console.post("playground", text=text, surface="final", platform="api"))[
            "steps"
        ]
    assert all(before)
    assert await traces() == before
    assert not (world.home / "hooks/watch.py.log").exists()


async def test_the_playground_tells_a_gate_the_model_of_the_platform(console):
    source = "from hooks import HookResult\nclass Gate:\n def check(self, response, context):\n"
    source += "  return HookResult(False, 'block', context['model'])"
    gates = {"agent": {"post_response_hooks": [{"module": "which"}]}}
    await console.reconfigure(gates, {"hooks/which.py": source}, {"model": "other"})
    result = await console.post("playground", text="hi", surface="final", platform="telegram")
    assert [it["text"] for it in result["chunks"]] == ["other"]
