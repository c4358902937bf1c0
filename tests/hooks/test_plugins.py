import pytest

from hooks import VALID_HOOKS
from hooks.loading import load_hooks
from hooks.outcome import Origin
from hooks.settings import FilterSettings

ORIGIN = Origin(session_id="s", turn_id="t", platform="telegram", model="m")


async def test_transforms_get_the_same_input_and_the_first_text_wins(home):
    for name, expression in enumerate(["None", "''", "7", "1 / 0", "text + '1'", "text + '2'"]):
        home.transform(f"p{name}", expression)
    home.plugins.enabled.reverse()
    outcome = await home.load().clear("red", "final", ORIGIN)
    assert (outcome.shown.text, outcome.history) == ("red1", "red1")
    assert home.verdicts[3:] == [
        ("p3", "error", True),
        ("p4", "rewrite", True),
        ("p5", "rewrite", False),
    ]
    assert (home.decisions[5].before, home.decisions[5].after) == ("red", "red2")


async def test_gates_and_filters_judge_what_a_transform_wrote(home, probe, secret):
    home.transform("leak", repr(secret))
    home.gate("gate", "probe.seen.append(response); return True")
    outcome = await home.load().clear("hello", "final", ORIGIN)
    assert probe.seen == [secret]
    assert secret not in outcome.shown.text


@pytest.mark.parametrize(
    ("surface", "told"),
    [("commentary", "commentary"), ("status", "status"), ("progress", "status")],
)
async def test_an_interim_transform_changes_the_display_only(home, probe, surface, told):
    body = "ctx.register_hook('transform_interim_output', lambda **k: probe.seen.append(k) or 'b')"
    home.plugin("plugin", body)
    pipeline = home.load()
    outcome = await pipeline.clear("a", surface, ORIGIN)
    assert (outcome.shown.text, outcome.history) == ("b", "a")
    assert (await pipeline.clear("a", "final", ORIGIN)).shown.text == "a"
    where = {"session_id": "s", "model": "m", "platform": "telegram"}
    assert probe.seen == [{"text": "a", "surface": told, "already_streamed": False, **where}]


async def test_streamed_commentary_is_left_alone_and_a_streamed_final_is_corrected(home):
    home.transform("shout", "text.upper()", stream="ahead")
    pipeline = home.load()
    assert (await pipeline.clear("a", "commentary", ORIGIN, streamed=True)).shown.text == "a"
    assert (await pipeline.clear("a", "final", ORIGIN, streamed=True)).shown.text == "A"


@pytest.mark.parametrize(
    ("expression", "shown"),
    [("text.upper()", "open /tmp/a now"), ("map_prose(str.upper, text)", "OPEN /tmp/a NOW")],
)
async def test_preserve_discards_a_rewrite_that_changes_a_token(home, expression, shown):
    home.transform("shout", expression, preserve=True)
    assert (await home.load().clear("open /tmp/a now", "final", ORIGIN)).shown.text == shown


async def test_a_lone_surrogate_from_a_transform_cannot_break_delivery(home):
    home.transform("odd", "text + chr(0xD800)")
    assert (await home.load().clear("a", "final", ORIGIN)).shown.text == "a\ufffd"


@pytest.mark.parametrize("option", ["shadow", "passive"])
async def test_a_plugin_that_is_not_enforced_changes_nothing(home, option):
    body = """
        ctx.register_hook("transform_llm_output", lambda: "changed")
        ctx.register_hook("pre_tool_call", lambda: {"action": "block", "message": "No."})
    """
    home.plugin("plugin", body, **{option: True})
    pipeline = home.load()
    assert (await pipeline.clear("a", "final", ORIGIN)).shown.text == "a"
    assert await pipeline.events.emit("pre_tool_call", ORIGIN) == []
    await pipeline.close()
    would_have_blocked = [("plugin", "block", False)] * (option == "shadow")
    assert home.verdicts == [("plugin", "rewrite", False), *would_have_blocked]


async def test_callbacks_get_their_own_copies_of_the_keywords_that_they_accept(home):
    body = """
        async def later(*, session_id, conversation_history, unknown=1):
            return session_id, conversation_history
        ctx.register_hook("pre_llm_call", lambda conversation_history: conversation_history.clear())
        ctx.register_hook("pre_llm_call", lambda: sys.exit())
        ctx.register_hook("pre_llm_call", later)
        ctx.register_hook("pre_llm_call", lambda **k: later(session_id=k["turn_id"], conversation_history=0))
    """  # noqa: E501
    home.plugin("plugin", body)
    pipeline, history = home.load(), [{"role": "user"}]
    results = await pipeline.events.emit("pre_llm_call", ORIGIN, conversation_history=history)
    assert results == [("s", [{"role": "user"}]), ("t", 0)]
    assert home.verdicts == [("plugin", "error", True)]
    assert [name for name in VALID_HOOKS if pipeline.events.has_callbacks(name)] == ["pre_llm_call"]
    assert await pipeline.events.emit("pre_llm_call", Origin(hooks=frozenset())) == []


async def test_a_tool_check_that_fails_closed_overrules_the_others(home):
    home.plugin("a", "ctx.register_hook('pre_tool_call', lambda: {'action': 'approve'})")
    body = """
        ctx.register_hook("pre_tool_call", lambda: 1 / 0)
        ctx.register_hook("transform_tool_result", lambda: 1 / 0)
    """
    home.plugin("b", body, on_error="block")
    pipeline = home.load()
    first, *_ = await pipeline.events.emit("pre_tool_call", ORIGIN)
    assert first["action"] == "block" and first["message"]
    assert "error" in (await pipeline.events.emit("transform_tool_result", ORIGIN, result="raw"))[0]


async def test_a_plugin_brings_tools_commands_settings_and_modules_of_its_own(home):
    body = """
        from .words import GREETING
        async def greet(args):
            return f"{GREETING} {args}{ctx.get_config('mark')}{ctx.get_config('absent', '?')}"
        ctx.register_command("/Say-Hi", greet, description=ctx.manifest.name, args_hint="NAME")
        ctx.register_command("broken", lambda args: 1 / 0)
        ctx.register_tool("clock", "time", {"name": "clock"}, print, bool, max_result_size_chars=9)
    """
    home.plugin("fun/my-plugin", body, manifest="name: greeter\nodd: 1", settings={"mark": "!"})
    home.write("plugins/fun/my-plugin/words.py", "GREETING = 'Hello'")
    loaded = load_hooks(home.path, [], home.plugins, FilterSettings())
    command = loaded.commands["say_hi"]
    assert (await command.run("Ada"), command.description) == ("Hello Ada!?", "greeter")
    assert "failed" in await loaded.commands["broken"].run("")
    [tool] = loaded.tools
    assert (tool["name"], tool["check_fn"], tool["max_result_size_chars"]) == ("clock", bool, 9)
    assert [(hook.name, hook.error) for hook in loaded.pipeline.hooks] == [("greeter", None)]


@pytest.mark.parametrize(
    ("line", "manifest", "named"),
    [
        ("ctx.register_hook('pre_verify', print)", "", "pre_verify"),
        ("ctx.register_middleware('llm_request', print)", "", "register_middleware"),
        ("later = lambda: ctx.llm.complete()", "", "ctx.llm"),
        ("ctx.register_hook('on_session_start', lambda chat_id: 1)", "", "chat_id"),
        ("ctx.register_hook('on_session_start', 5)", "", "on_session_start"),
        ("ctx.register_tool('t', 's', {}, print, override=True)", "", "allow_tool_override"),
        ("ctx.register_command('a', print); ctx.register_command('A', print)", "", "/a"),
        ("pass", "kind: platform", "platform"),
        ("pass", "requires_env: [{name: SLUICE_TEST_UNSET}]", "SLUICE_TEST_UNSET"),
    ],
)
async def test_a_plugin_is_told_what_is_lacking_and_the_rest_works(home, line, manifest, named):
    body = f"{line}\nctx.register_hook('transform_llm_output', lambda: 'changed')"
    home.plugin("plugin", body, manifest=manifest)
    pipeline = home.load()
    assert named in pipeline.hooks[0].error
    assert (await pipeline.clear("a", "final", ORIGIN)).shown.text == "changed"
