import asyncio
import secrets
import sys
import threading
from dataclasses import dataclass
from typing import Literal

import pytest

from agent.tools import ToolOutput, tool, tool_error, tool_result
from agent.tools.caller import current_caller
from agent.tools.registry import Tool
from agent.tools.running import Availability
from agent.tools.toolbox import Toolbox
from tests.agent.tools.registrations import simple
from tests.fakes.chat import until

PNG = "data:image/png;base64,AAAA"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ('{"n": "one"}', "invalid arguments at n: 'one' is not of type 'integer'"),
        ("", "'n' is a required property"),
        ('{"n": 1', "not a JSON object"),
        ("[1]", "not a JSON object"),
        pytest.param('{"n":' + "[" * 100_000, "not a JSON object", id="deep"),
    ],
)
async def test_bad_arguments_never_reach_the_handler(bench, arguments, said):
    parameters = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    bench.load(Tool("echo", "mine", {"parameters": parameters}, lambda args: "ran"))
    assert said in await bench.error("echo", arguments)


async def _exits(args):
    sys.exit(2)


async def _cancels_itself(args):
    raise asyncio.CancelledError


class Unspeakable(Exception):
    def __str__(self):
        return self.missing


def _raises_what_cannot_be_printed(args):
    raise Unspeakable


@pytest.mark.parametrize(
    ("handler", "said"),
    [
        (_raises_what_cannot_be_printed, "Unspeakable"),
        (lambda args: 1 / 0, "ZeroDivisionError"),
        (lambda args: sys.exit(2), "SystemExit"),
        (lambda args: next(iter(())), "StopIteration"),
        (_exits, "SystemExit"),
        (_cancels_itself, "cancelled itself"),
        (lambda args: None, "returned NoneType"),
        (lambda args: tool_error("no such city", code=4), "no such city"),
        (lambda args: ToolOutput("", images=["/etc/picture"]), "not a data URL"),
        (lambda args: ToolOutput("", files={"a": "text"}), "names to bytes"),
    ],
)
async def test_whatever_goes_wrong_in_a_handler_is_an_error_result(bench, handler, said):
    bench.load(simple("t", handler))
    assert said in await bench.error("t")


async def test_a_broken_schema_is_named_as_the_cause(bench):
    schema = {"parameters": {"properties": {"a": {"type": "str"}}}}
    bench.load(simple("t", lambda args: "ran", schema=schema))
    assert "schema is broken" in await bench.error("t", {"a": "x"})


async def test_stuck_handlers_time_out_and_hold_nobody_up(bench):
    release = threading.Event()

    async def stubborn(args):
        while not release.is_set():
            await asyncio.gather(asyncio.sleep(0.01), return_exceptions=True)

    bench.load(
        simple("stuck", lambda args: release.wait(), timeout=0.05),
        simple("stubborn", stubborn, timeout=0.05),
        simple("fine", lambda args: "ok"),
    )
    errors = await asyncio.gather(*(bench.error(n) for n in ["stuck"] * 40 + ["stubborn"]))
    assert set(errors) == {"timed out after 0.05 s"}
    assert (await bench.call("fine")).content == "ok"
    release.set()


async def test_cancelling_a_call_cancels_its_handler(bench):
    seen = []

    async def wait(args):
        seen.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("ended")

    bench.load(simple("t", wait))
    call = asyncio.create_task(bench.call("t"))
    await until(lambda: seen)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    await until(lambda: "ended" in seen)


async def test_sync_handlers_run_off_the_loop_and_async_ones_on_it(bench):
    def where(args):
        thread = threading.current_thread()
        return tool_result([thread is threading.main_thread(), current_caller.get().user])

    async def where_async(args):
        return where(args)

    bench.load(simple("a", where), simple("b", lambda args: where_async(args), is_async=True))
    assert await bench.json("a") == [False, "owner"]
    assert await bench.json("b") == [True, "owner"]


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"check_fn": lambda: False}, "its check returned false"),
        ({"check_fn": lambda: 1 / 0}, "ZeroDivisionError"),
        ({"check_fn": lambda: asyncio.sleep(60)}, "timed out"),
        ({"requires_env": [{"name": "NO_SUCH_KEY", "url": None}]}, "needs NO_SUCH_KEY"),
    ],
)
async def test_an_unavailable_tool_is_not_offered_or_run_and_the_report_says_why(
    bench, monkeypatch, how, reason
):
    if reason == "timed out":
        monkeypatch.setattr("agent.tools.running.CHECK_SECONDS", 0.1)
    bench.load(simple("t", print, **how))
    assert await bench.offered(bench.caller("mine")) == []
    assert reason in await bench.why_not("t")
    assert "unavailable" in await bench.error("t")


@pytest.mark.parametrize(("seconds", "expected"), [(30, 1), (0, 2)])
async def test_a_check_is_remembered_for_a_while(monkeypatch, seconds, expected):
    monkeypatch.setattr("agent.tools.running.REMEMBER_SECONDS", seconds)
    runs = []
    checked = Tool(**simple("t", print, check_fn=lambda: runs.append(1)))
    availability = Availability()
    await availability.checked([checked])
    await availability.checked([checked])
    assert len(runs) == expected


async def test_hermes_result_limits_and_dynamic_schemas_apply(bench):
    overrides = {"dynamic_schema_overrides": lambda: {"description": "today"}}
    bench.load(simple("t", lambda args: "x" * 30, max_result_size_chars=10, **overrides))
    assert (await bench.box.schemas(bench.caller("mine"), []))[0]["description"] == "today"
    assert (await bench.call("t")).content == "x" * 10 + "\n[20 characters cut]"


@pytest.mark.parametrize(
    ("limit", "content"),
    [(15, "Write to \n[15 characters cut]"), (float("inf"), "Write to ann@example.org")],
)
async def test_a_result_is_not_cut_inside_a_value(bench, limit, content):
    bench.load(simple("t", lambda args: "Write to ann@example.org", max_result_size_chars=limit))
    assert (await bench.call("t")).content == content


async def test_results_carry_images_for_the_model_and_files_for_the_chat(bench):
    parts = [{"type": "text", "text": "see"}, {"type": "image_url", "image_url": {"url": PNG}}]
    bench.load(
        simple("hermes", lambda args: {"_multimodal": True, "content": parts}),
        simple("ours", lambda args: ToolOutput("see", [PNG], {"a.csv": b"1,2"})),
    )
    hermes, ours = await bench.call("hermes"), await bench.call("ours")
    assert (hermes.content, hermes.images) == (ours.content, ours.images) == ("see", (PNG,))
    assert ours.files == (("a.csv", b"1,2"),)


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "text".encode("utf-16-le")])
async def test_no_tool_sends_a_binary_file_without_the_operators_consent(bench, data):
    chart = simple("chart", lambda args: ToolOutput("drawn", files={"a.png": data}))
    bench.load(chart)
    refused = await bench.call("chart")
    assert (refused.outcome, refused.files) == ("error", ())
    assert "tools.send_binary_files" in refused.content
    bench.load(chart, send_binary_files=True)
    assert (await bench.call("chart")).files == (("a.png", data),)


async def test_results_hold_no_credential_and_no_lone_surrogate(bench):
    key = secrets.token_hex()
    tools = simple("a", lambda args: f"{key} \ud800"), simple("b", lambda args: int(key + "x"))
    bench.load(*tools, credentials=[key])
    assert (await bench.call("a")).content == "‹redacted› \ufffd"
    assert key not in await bench.error("b")


@dataclass
class Point:
    x: int


async def test_the_decorator_derives_a_schema_and_converts_arguments(bench):
    @tool(toolset="mine")
    async def move(point: Point, way: Literal["up", "down"] = "up", *, task_id: str) -> dict:
        """Move a point.

        Args:
            point: Where it
                starts.
            way (str): Which way.

        Returns:
            way: not a parameter.
        """
        return {"point": Point(point.x + 1), "way": way, "task": task_id}

    bench.box = Toolbox()
    [schema] = await bench.box.schemas(bench.owner, [])
    properties = schema["parameters"]["properties"]
    assert schema["description"] == "Move a point."
    assert schema["parameters"]["required"] == ["point"]
    assert {key: value["description"] for key, value in properties.items()} == {
        "point": "Where it starts.",
        "way": "Which way.",
    }
    moved = await bench.json("move", {"point": {"x": 1}})
    assert moved == {"point": {"x": 2}, "way": "up", "task": "s1"}
    assert "is not one of" in await bench.error("move", {"point": {"x": 1}, "way": "left"})
    assert "no argument" in await bench.error("move", {"point": {"x": 1}, "task_id": "s2"})
