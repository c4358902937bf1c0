"""`sluice audit` says who asked what and where, over any period, with totals."""

from datetime import date

from tests.gateway.cli.shell import data, gate, printed, refusal, sluice
from tests.gateway.world import OTHER_OWNER, OWNER

NO = {"hooks/no.py": gate("return HookResult('bad' not in response, 'block', 'No.')")}


async def start(world, **entry):
    settings = {"agent": {"gates": [{"module": "no", **entry}]}}
    await world.start(settings | {"filters": {"patterns": ["BLUEBIRD"]}}, NO)


async def test_a_decision_has_its_person_chat_and_question(each):
    await start(each, surfaces=["message", "notice"])
    group, platform = each.platform.group, each.platform.name
    await each.ask("a bad BLUEBIRD", OTHER_OWNER, chat=group, mention=True)
    await each.ask("/usage")
    await each.node.audit.flush()
    [blocked] = await data(each, "audit", "--verdict", "block")
    assert blocked["person"] == f"{platform}:{OTHER_OWNER}" and blocked["name"]
    assert (blocked["chat"], blocked["asked"]) == (f"{platform}:{group}", "a bad ‹redacted›")
    [reply] = await data(each, "audit", "--limit", "1")
    assert (reply["person"], reply["asked"]) == (f"{platform}:{OWNER}", "/usage")
    table = await printed(each, "audit")
    assert blocked["person"] in table and blocked["asked"] in table


async def test_totals_cover_the_period_however_few_rows_are_shown(world):
    await start(world, shadow=True)
    world.model.replies("fine", "bad", "fine")
    for _ in range(3):
        await world.ask("go on")
    await world.node.audit.flush()
    summary = "Total: 3 decisions: 2 pass, 1 block (not applied). The newest 1 are shown."
    assert summary in await printed(world, "audit", "--limit", "1")
    counted = await data(world, "audit", "--totals")
    assert [(it["verdict"], it["decisions"]) for it in counted] == [("pass", 2), ("block", 1)]
    assert len(await data(world, "audit", "--until", date.today().isoformat())) == 3
    assert await data(world, "audit", "--until", "1h") == []
    assert await data(world, "audit", "--until", "2001-01-01", "--totals") == []
    assert "--until 'soon'" in await refusal(world, "audit", "--until", "soon")
    assert "empty" in await refusal(world, "audit", "--since", "1h", "--until", "2h")


async def test_an_empty_trail_is_said_to_be_empty(world):
    world.configure()
    for form in ((), ("--csv",), ("--totals",)):
        result = await sluice(world, "audit", *form)
        assert (result.stdout, result.stderr) == ("", "Nothing to show.\n")
