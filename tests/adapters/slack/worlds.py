"""A gateway on the fake Slack, for tests that name people and chats by number."""

import dataclasses
import re

from adapters.slack import api
from adapters.slack.adapter import Slack
from tests.fakes.slack import FakeSlack
from tests.gateway.world import OTHER_OWNER, OWNER, PLATFORMS


def lift_rates(monkeypatch):
    rates = dict.fromkeys(("chat_rate", "group_rate", "assumed_rate"))
    monkeypatch.setattr(Slack, "abilities", dataclasses.replace(Slack.abilities, **rates))
    monkeypatch.setattr(api, "PER_MINUTE", dict.fromkeys(api.PER_MINUTE, 10**6))


async def on_slack(make_world, monkeypatch):
    monkeypatch.setitem(PLATFORMS, "slack", FakeSlack)
    world = await make_world("slack")
    if not world.platform.enforce_rates:
        lift_rates(monkeypatch)
    return with_slacks_ids(world)


def with_slacks_ids(world):
    """Have the world's config, queries and commands get Slack's ids in place of numbers."""
    fake = world.platform
    configure, write, query, sluice = world.configure, world.write, world.query, world.sluice

    def addressed(value):
        def address(match):
            return f"slack:{'C' if int(match[1]) == fake.group else 'U'}{match[1]}"

        return re.sub(r"slack:(\d+)", address, value) if isinstance(value, str) else value

    def with_ids(config=None, files=None, platform=None):
        section = {"allowed_users": [OWNER, OTHER_OWNER], "chats": {}} | (platform or {})
        section["allowed_users"] = [f"U{it}" for it in section["allowed_users"]]
        section["chats"] = {fake.channel(chat): it for chat, it in section["chats"].items()}
        for key in section.keys() & {"allowed_chats", "free_chats"}:
            section[key] = [f"C{it}" for it in section[key]]
        configure(config, files, section)

    world.configure = with_ids
    world.write = lambda files: write({name: addressed(it) for name, it in files.items()})
    world.query = lambda *arguments: query(*map(addressed, arguments))
    world.sluice = lambda *arguments, **how: sluice(*map(addressed, arguments), **how)
    return world
