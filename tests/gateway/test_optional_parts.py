"""What is optional is neither imported nor run when it is off."""

import json
import re
from importlib.util import find_spec

from gateway.runtime import node
from gateway.store.database import Tx
from tests.gateway.chatting import calling, last_result

MODULES_TOOL = '''
import sys

from agent.tools import tool


@tool
def loaded(names: list[str]) -> list[str]:
    """Return those of these modules that are imported."""
    return [name for name in names if name in sys.modules]
'''
OPTIONAL = {
    "platforms": """
        telegram discord slack_sdk nio prompt_toolkit rich adapters.telegram.adapter
        adapters.discord.adapter adapters.slack.adapter adapters.matrix.adapter
        adapters.api.adapter adapters.terminal.screen
    """,
    "other models": """
        agent.providers.anthropic agent.providers.responses agent.providers.local_server
        huggingface_hub genai_prices gateway.handlers.transcription
    """,
    "PostgreSQL": "psycopg gateway.store.postgres",
    "MCP": "mcp agent.tools.mcp",
    "filters": "hooks.filters.pii hooks.filters.patterns phonenumbers stdnum regex",
    "masking": "hooks.masking agent.masking gateway.work.masking gateway.store.masks",
    "built-in gates": "hooks.builtin.words hooks.builtin.policy hooks.builtin.valid_json",
    "plugins": "hooks.hermes hooks.replay hooks.testing hooks.trial",
    "group context": "gateway.inbound.overhearing gateway.handlers.group_context",
    "triggers": "gateway.inbound.triggers gateway.handlers.post",
    "other work": """
        gateway.handlers.job gateway.handlers.task gateway.handlers.review
        gateway.handlers.review_results cronsim
    """,
    "files": "PIL pypdfium2 lxml trafilatura bs4 python_calamine agent.documents.formats",
    "search": "gateway.search.files gateway.search.ranking Stemmer",
    "formulas": "pylatexenc hooks.latex.formula",
    "operating": """
        gateway.console prometheus_client gateway.privacy gateway.delivery.live_check
        gateway.cli.setup gateway.cli.doctor ruamel.yaml
    """,
}
# All that an ordinary turn may touch. Masks, talk, the audit trail and the index are not here.
ORDINARY_TABLES = """
    seen sessions speakers counters inbox nodes holders jobs paired blocks links time_zones edits
    notes messages turns outbox sent_messages ledger ledger_sums
"""
MAX_TRANSACTIONS, MAX_STATEMENTS = 9, 40


async def test_a_default_gateway_imports_nothing_that_is_off(each):
    world, platform = each, each.platform.name
    names = " ".join(OPTIONAL.values()).split()
    assert [name for name in names if not find_spec(name)] == []
    world.forks = False  # a forked process has libraries loaded already
    await world.spawn(files={"tools/modules.py": MODULES_TOOL})
    calling(world, "loaded", names=names)
    await world.say("What is loaded?")
    await world.sees("Over.")
    assert json.loads(last_result(world)) == [platform, f"adapters.{platform}.adapter"]


async def test_an_ordinary_turn_makes_few_queries_and_none_for_what_is_off(world, monkeypatch):
    monkeypatch.setattr(node, "FIRST_PRUNE_SECONDS", 3600)
    await world.start()
    await world.ask("The first message also makes the session.")
    statements, transactions = [], []
    for name in ("execute", "rows"):
        monkeypatch.setattr(Tx, name, recording(getattr(Tx, name), statements, transactions))
    await world.ask("hello")

    tables = set(re.findall(r"(?:FROM|JOIN|INTO|UPDATE) ([a-z_]+)", " ".join(statements)))
    assert "messages" in tables
    assert tables <= set(ORDINARY_TABLES.split())
    assert len(statements) <= MAX_STATEMENTS
    assert len(set(transactions)) <= MAX_TRANSACTIONS


def recording(method, statements, transactions):
    def record(tx, sql, *values):
        if "SELECT 1 FROM outbox LIMIT 1" not in sql:  # with which the test waits for the end
            statements.append(sql)
            transactions.append(tx)
        return method(tx, sql, *values)

    return record
