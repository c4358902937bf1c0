"""A call that cannot be asked about in its own chat waits in review, and then runs once."""

import json

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import calling, in_group, last_result, open_group
from tests.gateway.review.reviewing import (
    WAIT,
    buttons,
    held,
    press,
    runs,
    sent_to,
    start,
    waiting,
)
from tests.gateway.world import GUEST, OWNER


async def test_a_guests_call_waits_while_they_chat_on_and_runs_once_approved(each):
    await start(each)
    review = await held(each, "pay Ann")
    assert "waits for an owner" in last_result(each)
    assert "needs a person's approval" in each.chat(GUEST).texts[0]
    assert await each.ask("hello", GUEST) == ["re hello"]
    assert '{"to": "Ann"}' in each.chat().text
    assert (buttons(each), runs(each)) == (["Approve", "Reject"], [])

    await press(each, "Approve")
    await each.ask(f"/review approve {review}")
    assert runs(each) == [{"to": "Ann"}]
    assert each.chat(GUEST).texts[-1] == 'Result: {"receipt": 7}'


async def test_a_guests_guarded_call_is_audited_once_and_an_approved_note_is_clean(world):
    config = {"tools": {"guard": "ask"}, "agent": {"guest_toolsets": ["memory"]}}
    await start(world, config, enabled=False)
    calling(world, "memory", action="save", text="Likes tea.")
    await held(world, "note this", file=("a.txt", "text/plain", b"I like tea."))
    assert "untrusted text, from a file" in world.chat().text
    assert await world.query("SELECT text FROM notes") == []
    await press(world, "Approve")
    assert await world.query("SELECT text, mark FROM notes") == [{"text": "Likes tea.", "mark": ""}]
    await world.restart()  # which writes out the audit trail
    assert len(await world.query("SELECT id FROM audit WHERE hook = 'guard'")) == 1


async def test_an_approval_covers_no_second_call(world):
    await start(world)
    await held(world, "pay Ann")
    world.model.replies(Reply(calls=[("pay", {"to": "Ann"})]), "Asked again.")
    await press(world, "Approve")
    assert (len(runs(world)), len(await waiting(world))) == (1, 1)


async def test_a_repeated_call_is_asked_about_once(world):
    await start(world)
    world.model.replies(Reply(calls=[("pay", {"to": name}) for name in "AAB"]), "Asked.")
    await world.ask("go", GUEST)
    assert len(await waiting(world)) == 2
    assert len(world.chat(GUEST).texts) == 2


async def test_a_rejected_call_never_runs_and_cannot_be_edited(world):
    await start(world)
    review = await held(world, "pay Ann")
    assert "cannot be edited" in (await world.ask(f"/review edit {review} {{}}"))[0]
    await press(world, "Reject")
    assert "It was not run" in world.chat(GUEST).texts[-1]
    assert runs(world) == []


async def test_it_runs_with_the_rights_that_the_guest_has_by_then(world):
    await start(world)
    await held(world, "pay Ann")
    config = (world.home / "config.yaml").read_text()
    world.write({"config.yaml": config.replace("guest_toolsets:\n  - shop", "guest_toolsets: []")})
    await world.ask("/reload")
    await press(world, "Approve")
    assert runs(world) == []
    assert "error" in last_result(world)


async def test_new_withdraws_a_waiting_call(world):
    await start(world)
    review = await held(world, "pay Ann")
    await world.ask("/new", GUEST)
    assert "No review" in (await world.ask(f"/review approve {review}"))[0]
    assert (buttons(world), runs(world)) == ([], [])


async def test_a_gates_doubt_about_a_guests_call_in_a_group_goes_to_the_review_chat(world):
    await start(world, platform=open_group(world), surfaces=["call"])
    calling(world, "order", what="refund")
    await held(world, "go", **in_group(world))
    assert WAIT in world.chat(world.platform.group).texts
    assert "refund" not in sent_to(world, world.platform.group)
    await press(world, "Approve")
    assert runs(world) == [{"what": "refund"}]


async def test_a_call_that_a_filter_would_change_is_decided_where_it_is_shown_exactly(world):
    await start(world, {"filters": {"pii": ["email"]}})
    review = await held(world, "pay ann@example.com", OWNER)
    assert "sluice review list" in world.chat().text
    assert buttons(world) == ["Reject"]
    assert "cannot show" in (await world.ask(f"/review approve {review}"))[0]

    [row] = json.loads((await world.sluice("review", "list", "--json"))[1])
    assert row["draft"] == 'pay {"to": "ann@example.com"}'
    assert "ann@" not in row["question"]
    await world.sluice("review", "approve", review)
    await world.sees("receipt")
    assert runs(world) == [{"to": "ann@example.com"}]
    assert "ann@" not in sent_to(world, OWNER)


async def test_the_command_line_can_answer_an_owners_approval_too(world):
    await start(world)
    await world.ask("pay Ann")
    [row] = json.loads((await world.sluice("review", "list", "--json"))[1])
    await world.sluice("review", "approve", row["id"])
    assert await until(lambda: runs(world)) == [{"to": "Ann"}]
