"""A tool call that really runs, made by SmolLM2 1.7B."""

import pytest

from agent.providers import local
from checks.real import servers
from checks.real.conversation import FRANCE, PROTOCOLS, ask, behind, embedded, start, tool_results
from checks.real.servers import LARGE

pytestmark = pytest.mark.slow
CODE = "7391"  # which the model can learn only from the tool
# One tool, since conda-forge's llama.cpp would read the default toolsets for minutes.
DOOR_TOOL = f'''
from agent.tools import tool


@tool(toolset="doors")
def get_door_code(colour: str):
    """Get the code of the door with this colour."""
    return "The code is {CODE}." if colour.lower() == "red" else "There is no such door."
'''


@pytest.fixture(scope="class", params=[servers.llama_cpp, servers.ollama])
def server(request, tmp_path_factory):
    with request.param(LARGE, tmp_path_factory.mktemp("server")) as running:
        yield running


class TestBehindAServer:
    @pytest.mark.parametrize("protocol", PROTOCOLS)
    async def test_a_tool_runs_and_its_result_is_used(self, each, server, protocol):
        await start(each, behind(server, LARGE, protocol), ["doors"], {"tools/doors.py": DOOR_TOOL})
        *_, answer = await ask(each, "Get the code of the red door.")
        assert await tool_results(each) == [f"The code is {CODE}."]
        assert CODE in answer
        assert not any("tool_call" in it or '"arguments"' in it for it in each.chat().shown)


async def test_the_embedded_default_chats_and_calls_one_of_the_default_tools(each):
    await start(each, embedded(), files={"workspace/notes.txt": f"The door code is {CODE}."})
    [answer] = await ask(each, FRANCE)
    assert "Paris" in answer
    assert await tool_results(each) == []

    *_, answer = await ask(each, "What does notes.txt say? Read it.")
    [result] = await tool_results(each)
    assert CODE in result and CODE in answer
    assert not any("tool_call" in it or '"arguments"' in it for it in each.chat().shown)
    assert await each.query("SELECT 1 FROM turns WHERE model != ?", local.DEFAULT) == []
