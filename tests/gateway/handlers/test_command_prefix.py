"""Where clients keep `/` for themselves, commands are typed and named with the platform's sign."""

import ast
import re
from pathlib import Path

import pytest

from gateway.handlers.commands import BUILT_IN
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.pigeon import ANN
from tests.fakes.server import serving
from tests.fakes.telegram import FakeTelegram
from tests.gateway.review import reviewing
from tests.gateway.world import GUEST

ROOT = Path(__file__).parents[3]
SLASHED = re.compile(rf"(?<![\w/.:])/({'|'.join(BUILT_IN)})\b(?![/.]\w)")


@pytest.fixture
async def loft(pigeon_world):
    await pigeon_world.start(*reviewing.setup(), {"allowed_users": [ANN]})
    return pigeon_world


async def answer(world, text):
    return "".join(await world.ask(text, ANN))


async def test_help_and_hints_name_commands_as_they_are_typed_there(loft):
    listed = await answer(loft, "!help")
    assert all(f"!{name}" in listed for name in BUILT_IN) and "/" not in listed
    assert await answer(loft, "!hlep") == "There is no command !hlep. !help lists them."
    assert await answer(loft, "/goal") == "No goal is set. !goal TEXT sets one."
    assert "!cron list shows yours" in await answer(loft, "!cron pause 7")


async def test_the_words_of_users_and_models_keep_their_slashes_and_signs(loft):
    loft.model.script = lambda _: Reply("Try /help, or look in /new/stop.")
    assert await answer(loft, "!important: see /help") == "Try /help, or look in /new/stop."
    assert await answer(loft, "!wow that was quick")
    typed = [ask.last_user.splitlines()[-1] for ask in loft.model.asks]
    assert typed == ["!important: see /help", "!wow that was quick"]
    said = await answer(loft, "!goal --max-turns 1 explain /stop and /new")
    assert "explain /stop and /new" in said and "Use !goal resume" in said


async def test_an_approval_shows_its_call_exactly_and_is_answered_with_the_sign(loft):
    loft.model.script = reviewing.shop
    await loft.say("pay /deny", ANN)
    await until(lambda: "Answer !approve or !deny." in "".join(loft.chat(ANN).texts))
    assert '"/deny"' in "".join(loft.chat(ANN).texts)
    await answer(loft, "!approve")
    assert reviewing.runs(loft) == [{"to": "/deny"}]


async def test_a_review_names_the_commands_of_the_chat_that_is_asked(pigeon_world):
    world = pigeon_world
    world.platforms.append(telegram := FakeTelegram())
    async with serving(telegram) as url:
        sections = {"telegram": telegram.settings(url) | {"allowed_users": [GUEST]}}
        sections["pigeon"] = {"allowed_users": [ANN]}
        config = {"platforms": sections, "review": {"chat": f"pigeon:{ANN}"}}
        await world.start(*reviewing.setup(config))
        world.model.script = reviewing.shop
        await telegram.say(GUEST, "money back?")
        asked = await until(
            lambda: re.search(r"!review approve \w+(?=`)", "".join(world.chat(ANN).texts))
        )
        await world.say(asked[0], ANN)
        await until(lambda: reviewing.DRAFT in telegram.chats[GUEST].text)
        await world.stop()


def sentences(path):
    """Yield the texts of a module, but for docstrings and for bare commands, as on a button."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text and node not in docstrings and not re.fullmatch(r"/[\w ]{1,20}", node.value):
            yield node.value


def test_no_sentence_for_a_chat_spells_a_command_with_a_slash():
    sources = [*(ROOT / "agent").rglob("*.py"), *(ROOT / "gateway").rglob("*.py")]
    offences = [
        f"{path.relative_to(ROOT)}: {text}"
        for path in sources
        if path.relative_to(ROOT).parts[1] not in ("cli", "console")
        for text in sentences(path)
        if SLASHED.search(text)
    ]
    assert offences == [], "write {SLASH}name, from hooks.command_names"
