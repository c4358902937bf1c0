import os
import sys
from importlib.util import find_spec

import pytest

from agent import Agent
from agent.providers import local, local_server

needs_extra = pytest.mark.skipif(
    not find_spec("mistralrs") and not os.environ.get("CI"),
    reason="the embedded model needs the extra `local`",
)


@needs_extra
@pytest.mark.timeout(600)
async def test_the_real_model_stands_in_for_a_missing_default_and_loads_once(
    monkeypatch, capfd, tmp_path, add_tool
):
    monkeypatch.setattr(local, "DEFAULT", str(tmp_path / "missing"))
    monkeypatch.setattr(local, "MAX_TOKENS", 16)
    monkeypatch.setattr(local, "_workers", {})
    monkeypatch.delenv("SLUICE_MODEL", raising=False)
    try:
        first = await Agent(provider="local").run_conversation("What is the capital of France?")
        process = local._workers[""].process
        again = await Agent(provider="local").run_conversation("Thanks!", first.messages)
        assert local._workers[""].process is process
    finally:
        local._workers[""].process.kill()
    assert first.final_response and again.final_response
    assert first.model_used == local.STAND_IN
    assert "could not be downloaded" in capfd.readouterr().err
    assert "mistralrs" not in sys.modules


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    assert "sluice-gateway[local]" in await Agent("any/model", provider="local").chat("hi")


def test_earlier_calls_are_written_out_for_the_engine():
    call = {"function": {"name": "clock", "arguments": "{}"}}
    message = local_server._message({"role": "assistant", "content": "", "tool_calls": [call]})
    assert message["content"] == '<tool_call>\n{"name": "clock", "arguments": {}}\n</tool_call>'
