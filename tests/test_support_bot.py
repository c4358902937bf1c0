"""The manual's support bot, run from the page's own config and conversation."""

import json
import re
from pathlib import Path

import yaml

from tests.fakes.model import Reply
from tests.gateway.review.reviewing import buttons, press, sent_to
from tests.gateway.world import OWNER, STRANGER

PAGE = (Path(__file__).parents[1] / "docs/support-bot.md").read_text()
CONFIG = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1])
DOCUMENT = re.search(r"(?s)<!-- (documents/\S+) -->\n(.*?)```", PAGE).groups()
STEPS = dict(re.findall(r"(?m)^\| (\d) \| [^|]+ \| (.+) \|$", PAGE))
PLACEHOLDER = re.compile(r"`?CARD_\w+`?")


def shop(ask):
    if "breaks_rule" in ask.system:
        return Reply(json.dumps({"reason": "A vow.", "breaks_rule": "money back" in ask.last_user}))
    return Reply(PLACEHOLDER.sub(PLACEHOLDER.search(ask.last_user)[0], STEPS["3"]))


async def test_the_conversation_goes_as_the_page_says(world):
    await world.start(CONFIG)
    world.model.script = shop
    assert await world.ask(STEPS["1"], STRANGER) == [STEPS["4"]]
    first = world.model.asks[0]
    assert PLACEHOLDER.sub("", first.last_user) == PLACEHOLDER.sub("", STEPS["2"])
    assert "help@example.com" in first.system
    assert buttons(world) == ["Approve", "Edit", "Reject"]

    await press(world, "Approve")
    assert world.chat(STRANGER).texts[-1] == STEPS["6"]
    left = str([it.messages for it in world.model.asks]) + sent_to(world, STRANGER)
    assert "1111 1111" not in left + sent_to(world, OWNER)


async def test_a_stranger_is_answered_from_the_pages_document(world):
    await world.start(CONFIG, dict([DOCUMENT]))

    def clerk(ask):
        if "breaks_rule" in ask.system:
            return shop(ask)
        search = [("search_documents", {"query": "returned tea"})]
        return Reply(ask.messages[-1]["content"]) if ask.after_tool else Reply(calls=search)

    world.model.script = clerk
    [answer] = await world.ask("Can I return tea?", STRANGER)  # and no line of tool activity
    assert "within 30 days" in answer


async def test_the_trials_come_out_as_the_page_says(world):
    world.configure(CONFIG)
    world.model.script = shop
    texts = re.findall(r'sluice hooks test policy "(.*?)"', PAGE)
    doubted, passed = [(await world.sluice("hooks", "test", "policy", it))[1] for it in texts]
    assert "review" in doubted
    assert "pass" in passed
    assert "review" not in passed
