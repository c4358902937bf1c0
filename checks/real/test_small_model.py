"""What needs no tool call, with SmolLM2 135M and its own chat template, which renders no tools."""

import json

import pytest

from checks.real import servers
from checks.real.conversation import FRANCE, PROTOCOLS, answers, ask, behind, embedded, start
from checks.real.installing import weights
from checks.real.servers import SMALL, SMALL_CONTEXT
from tests.fakes.chat import until

ROUTES = [f"{name}-{protocol}" for name in ("llama_cpp", "ollama") for protocol in PROTOCOLS]
WEATHER = "It rained in the morning, and then the sun came out over the hills. "
# Each digit is a token, so Sluice expects this to fit a small context until it is refused.
DENSE = f"My ticket is {'7' * 1900}.\n\n{FRANCE}"


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    with servers.llama_cpp(SMALL, tmp_path_factory.mktemp("llama_cpp")) as server:
        yield server


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with servers.ollama(SMALL, tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.fixture(scope="module")
def short_model(tmp_path_factory):
    """A folder with the small model, whose config gives it a small context."""
    folder, original = tmp_path_factory.mktemp("short"), weights(SMALL.repository)
    config = json.loads((original / "config.json").read_text())
    config["max_position_embeddings"] = SMALL_CONTEXT
    (folder / "config.json").write_text(json.dumps(config))
    for file in original.iterdir():
        if file.name != "config.json":
            (folder / file.name).symlink_to(file)
    return folder


@pytest.fixture(params=[*ROUTES, "embedded"])
def model(request):
    """The `model` section for each server on each protocol, and for the embedded engine."""
    if request.param == "embedded":
        return embedded(SMALL.repository)
    server, protocol = request.param.split("-")
    return behind(request.getfixturevalue(server), SMALL, protocol)


async def test_an_answer_streams_and_arrives_whole(each, model):
    await start(each, model, toolsets=[])
    shown = await ask(each, "Describe the sea in one sentence.")
    [answer] = await answers(each)
    assert shown == [answer]
    first = next(filter(None, each.chat().shown))
    assert answer.startswith(first) and len(first) < len(answer) / 2


@pytest.mark.parametrize(
    ("protocol", "path"),
    [("chat", "chat/completions"), ("responses", "responses"), ("messages", "messages")],
)
async def test_each_protocol_of_these_checks_reaches_its_own_route(world, ollama, protocol, path):
    await start(world, behind(ollama, SMALL, protocol), toolsets=[])
    logged = len(ollama.log)
    await ask(world, FRANCE)
    await until(lambda: f'"/v1/{path}"' in ollama.log[logged:])


async def test_a_model_without_tools_chats_and_its_owner_is_told_once(each, model):
    await start(each, model)
    await ask(each, FRANCE)
    await ask(each, "What is the capital of Italy?")
    first, second = await answers(each)
    assert "Paris" in first and "Rome" in second
    [notice] = [it for it in each.chat().texts if it not in (first, second)]
    assert "tools" in notice


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_overflow_that_llama_cpp_reports_is_recovered_from(each, llama_cpp, protocol):
    await start(each, behind(llama_cpp, SMALL, protocol), toolsets=[])
    logged = len(llama_cpp.log)
    await ask(each, DENSE)
    assert "exceeds the available context size" in llama_cpp.log[logged:]
    assert "Paris" in each.chat().text


async def test_the_embedded_engines_overflow_is_recovered_from(each, short_model, caplog):
    await start(each, embedded(str(short_model)), toolsets=[])
    await ask(each, DENSE)
    assert "too long for the model" in caplog.text
    assert "Paris" in each.chat().text


@pytest.mark.slow
@pytest.mark.parametrize(  # the platforms take turns, as each case makes Ollama read 4,096 tokens
    ("platform", "protocol"),
    [("telegram", "chat"), ("discord", "responses"), ("telegram", "messages")],
)
async def test_ollamas_silent_cut_is_noticed(make_world, ollama, platform, protocol):
    servers.unload_from_ollama(ollama, SMALL)
    world = await make_world(platform)
    await start(world, behind(ollama, SMALL, protocol), toolsets=[])
    logged = len(ollama.log)
    await ask(world, FRANCE, file=("diary.txt", "text/plain", (WEATHER * 450).encode()))
    assert ollama.log[logged:].count('"truncating input prompt" limit=4096') == 1
    assert world.chat().text.count("OLLAMA_CONTEXT_LENGTH") == 1
    [answer] = await answers(world)
    assert answer and answer in world.chat().texts
