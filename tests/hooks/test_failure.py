import asyncio
import contextvars
import subprocess
import sys
import threading

import pytest
from structlog.testing import capture_logs

from hooks import supervisor
from hooks.clearing import UNCHECKED
from hooks.outcome import Origin
from hooks.threads import MAX_IDLE, MAX_STUCK, call_foreign
from tests.fakes.chat import until

ORIGIN = Origin()
STYLES = pytest.mark.parametrize("style", ["def", "async def"])


@pytest.fixture
def release(probe):
    """Hooks hang on `probe.release.wait()`, which no interrupt reaches, until the test ends."""
    probe.release = threading.Event()
    yield probe.release
    probe.release.set()


async def shown(pipeline, text):
    return (await pipeline.clear(text, "final", ORIGIN)).shown.text


@STYLES
@pytest.mark.parametrize(
    "body",
    [
        "raise ValueError('broken')",
        "sys.exit(1)",
        "raise KeyboardInterrupt",
        "raise asyncio.CancelledError",
        "raise StopIteration",
        "raise type('E', (Exception,), {'__str__': None})()",
        "return None",
        "return 'yes'",
        "return HookResult(False, 'explode')",
        "return HookResult(False, message=7)",
        "while True: pass",
        "probe.release.wait()",
    ],
)
async def test_a_failing_gate_is_logged_and_skipped(home, release, style, body):
    home.gate("before", "return True")
    home.gate("broken", body, style=style, timeout=0.1)
    home.gate("after", "return HookResult(False, message='after: ' + response)")
    with capture_logs() as logs:
        assert await shown(home.load(), "text") == "after: text"
    assert [verdict for _, verdict, _ in home.verdicts] == ["pass", "error", "block"]
    errors = [log for log in logs if log["log_level"] == "error"]
    assert [(log["hook"], bool(log["exception"])) for log in errors] == [("broken", True)]


@STYLES
async def test_a_timeout_is_logged_with_the_line_that_hung(home, release, style):
    home.gate("gate", "probe.release.wait()", style=style, timeout=0.5)
    with capture_logs() as logs:
        await shown(home.load(), "text")
        await until(lambda: "probe.release.wait()" in str(logs))
    assert home.verdicts == [("gate", "error", True)]


async def test_an_async_gate_that_passes_its_timeout_is_cancelled(home, probe):
    body = "try: await asyncio.sleep(999)\nfinally: probe.seen.append('cancelled')"
    home.gate("gate", body, style="async def", timeout=0.5)
    pipeline = home.load()
    assert await shown(pipeline, "text") == "text"
    assert await until(lambda: probe.seen) == ["cancelled"]


async def test_each_gate_of_a_run_has_its_own_timeout(home):
    home.gate("quick", "return True", timeout=0.3)
    home.gate("slow", "time.sleep(0.5); return HookResult(False, message='No.')", timeout=60)
    assert await shown(home.load(), "text") == "No."


@pytest.mark.parametrize("kind", ["gate", "transform"])
async def test_on_error_block_gives_a_notice_in_place_of_the_text(home, kind):
    getattr(home, kind)("broken", "1 / 0", on_error="block")
    pipeline = home.load()
    assert [await shown(pipeline, "text") for _ in range(4)] == [UNCHECKED] * 4
    assert (await pipeline.clear("text", "status", ORIGIN)).shown is None
    assert home.failing == []


async def test_the_owner_is_told_once_of_a_gate_that_keeps_failing_open(home):
    home.gate("flaky", "return bool(1 / int(response))")
    pipeline = home.load()
    for text in "0101":
        await shown(pipeline, text)
    assert home.failing == []
    for text in "0000":
        await shown(pipeline, text)
    assert home.failing == ["flaky"]


@STYLES
async def test_a_spinning_gate_is_stopped(home, probe, style):
    body = """
        try:
            while True:
                try: sum(range(100))
                except Exception: pass
        finally:
            probe.seen.append("stopped")
    """
    home.gate("gate", body, style=style, timeout=0.2)
    pipeline = home.load()
    await shown(pipeline, "text")
    assert await until(lambda: probe.seen) == ["stopped"]
    assert sys.getswitchinterval() < 0.001  # the event loop's wait for each thread that spins


@STYLES
async def test_a_gate_that_hangs_for_one_chat_still_checks_another(home, probe, release, style):
    body = """
        if response == "hang":
            probe.seen.append(response)
            probe.release.wait()
        return HookResult(False, message="No.")
    """
    home.gate("gate", body, style=style, timeout=60)
    pipeline = home.load()
    hanging = asyncio.create_task(shown(pipeline, "hang"))
    await until(lambda: probe.seen)
    assert await shown(pipeline, "other") == "No."
    assert not hanging.done()
    release.set()
    assert await hanging == "No."


async def test_an_async_check_under_way_escapes_a_loop_that_another_blocks(home, probe, release):
    body = """
        probe.seen.append(response)
        if response == "hang":
            probe.release.wait()
        while "hang" not in probe.seen:
            await asyncio.sleep(0.01)
        return HookResult(False, message="No.")
    """
    home.gate("gate", body, style="async def", timeout=60)
    pipeline = home.load()
    waiting = asyncio.create_task(shown(pipeline, "other"))
    await until(lambda: probe.seen)
    hanging = asyncio.create_task(shown(pipeline, "hang"))
    assert await waiting == "No."
    assert not hanging.done()
    hanging.cancel()


async def test_an_async_gate_keeps_one_loop_so_that_it_can_keep_a_client(home, probe):
    body = "probe.seen.append(asyncio.get_running_loop()); await asyncio.sleep(0); return True"
    home.gate("gate", body, style="async def")
    pipeline = home.load()
    await asyncio.gather(*(shown(pipeline, "text") for _ in range(5)))
    assert len(probe.seen) == 5
    assert len(set(probe.seen) - {asyncio.get_running_loop()}) == 1


@STYLES
async def test_a_hundred_chats_are_inside_a_slow_gate_at_once(home, probe, style):
    probe.everyone = threading.Barrier(100, timeout=30)
    body = "probe.everyone.wait(); return HookResult(False, message='No.')"
    home.gate("gate", body, style=style, timeout=60)
    pipeline, threads = home.load(), threading.active_count()
    assert await asyncio.gather(*(shown(pipeline, "text") for _ in range(100))) == ["No."] * 100
    await until(lambda: threading.active_count() <= threads + MAX_IDLE + 1)


@pytest.mark.parametrize(
    ("style", "hang"),
    [
        ("def", "probe.release.wait()"),
        ("async def", "probe.release.wait()"),
        ("async def", "await asyncio.to_thread(probe.release.wait)"),
    ],
)
async def test_stuck_threads_are_bounded_and_the_gate_recovers(home, release, style, hang):
    home.gate("gate", f"{hang}; return HookResult(False, message='No.')", style=style, timeout=0.03)
    pipeline, threads = home.load(), threading.active_count()
    for _ in range(3 * MAX_STUCK):
        await shown(pipeline, "text")
    assert threading.active_count() <= threads + MAX_STUCK + MAX_IDLE + 1
    release.set()
    async with asyncio.timeout(20):
        while await shown(pipeline, "text") != "No.":  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_stopped_turns_do_not_count_against_a_healthy_gate(home, probe, release):
    body = "probe.seen.append(1); response == 'slow' and probe.release.wait(); return True"
    home.gate("gate", body, timeout=60)
    pipeline = home.load()
    turns = [asyncio.create_task(shown(pipeline, "slow")) for _ in range(2 * MAX_STUCK)]
    await until(lambda: len(probe.seen) == len(turns))
    for turn in turns:
        turn.cancel()
    await asyncio.wait(turns)
    await shown(pipeline, "text")
    assert home.verdicts == [("gate", "pass", True)]


async def test_a_passive_gate_that_lags_has_a_bounded_backlog(home, probe, release, monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_BACKLOG", 3)
    home.gate("gate", "probe.seen.append(response)", passive=True)
    pipeline = home.load()
    with capture_logs() as logs:
        for text in "abcde":
            await shown(pipeline, text)
    await until(lambda: len(home.decisions) == 3)
    assert (probe.seen, len(logs)) == (["a", "b", "c"], 2)


def test_hung_hooks_do_not_keep_the_process_from_exiting(home):
    home.gate("sleeps", "time.sleep(999)")
    home.gate("blocks", "time.sleep(999)", style="async def")
    home.gate("offloads", "await asyncio.to_thread(time.sleep, 999)", style="async def")
    home.write("probe.py", "")
    script = """
        import asyncio, pathlib
        from hooks.loading import load_pipeline
        from hooks.outcome import Origin
        from hooks.settings import *

        async def main():
            names = ["sleeps", "blocks", "offloads"]
            gates = [GateEntry(module=name, passive=True, timeout=999) for name in names]
            pipeline = load_pipeline(pathlib.Path(), gates, PluginSettings(), FilterSettings())
            await pipeline.clear("text", "final", Origin())
            await pipeline.close()
            print([hook.error for hook in pipeline.hooks])

        asyncio.run(main())
    """
    home.write("main.py", script)
    done = subprocess.run(
        [sys.executable, "main.py"], cwd=home.path, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "[None, None, None]" in done.stdout  # beside a warning, if there was time


async def test_foreign_code_gets_its_arguments_and_the_callers_context():
    variable = contextvars.ContextVar("variable")
    variable.set(1)
    assert await call_foreign(lambda a, b: (variable.get(), a, b), 2, b=3, timeout=20) == (1, 2, 3)
    with pytest.raises(RuntimeError, match="SystemExit"):
        await call_foreign(sys.exit, timeout=20)
