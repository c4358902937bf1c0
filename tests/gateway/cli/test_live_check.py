"""`sluice doctor --live`, with and without a gateway beside it."""

import asyncio
import re

import pytest

from gateway.cli.doctor import live_check
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.fakes.pigeon import ANN
from tests.gateway.cli.shell import printed
from tests.gateway.world import OTHER_OWNER, OWNER
from tests.ports import reserved_port
from tests.postgres import postgres  # noqa: F401

pytestmark = pytest.mark.usefixtures("bare_environment")
STEPS = ("Receiving", "Sending", "Streaming", "Editing", "Splitting", "Uploading", "A button press")


def levels(output):
    found = re.findall(rf"(?m)^(\w+) +\w+: ({'|'.join(STEPS)})", output)
    return {step: level for level, step in found}


async def asked(world):
    await until(lambda: any(it.buttons for it in world.chat().messages.values()), 60)


async def proved(world):
    """Run the check while another owner writes, press its button, and return its output."""
    world.model.script = lambda ask: Reply(f"re {ask.last_user}")
    doctor = asyncio.create_task(printed(world, "doctor", "--live"))
    await world.sees("sluice doctor --live")
    await world.say("meanwhile", OTHER_OWNER)
    await asked(world)
    await world.platform.press(OWNER, OWNER, "It works")
    output = await doctor
    assert levels(output) == dict.fromkeys(STEPS, "ok")
    return output


async def answered_once(world):
    await world.sees("re meanwhile", OTHER_OWNER)
    await world.settled()
    assert [ask.last_user for ask in world.model.asks] == ["meanwhile"]
    assert "no command" not in world.chat().text
    assert await world.query("SELECT id FROM live_checks") == []


async def test_alone_it_proves_each_step_and_keeps_messages_for_the_gateway(each):
    each.configure()
    output = await proved(each)
    chat, kinds = each.chat(), {it.kind for it in each.platform.requests if it.chat == OWNER}
    assert {"send", "edit", "file"} <= kinds and "This answer" in chat.shown
    assert "added by an edit" in chat.texts[0] and chat.texts[-1] == "It has arrived."
    assert sum("of a long answer" in text for text in chat.texts) == 2
    assert not any(it.buttons for it in chat.messages.values())
    assert "to answer them: 1" in output and each.model.asks == []
    await each.start()
    await answered_once(each)


async def test_beside_a_gateway_it_listens_for_nothing_itself(each):
    await each.start()
    await proved(each)
    await answered_once(each)
    assert not any(it.status == 409 for it in each.platform.requests)  # as a second poll gets
    assert each.platform.name != "discord" or each.platform.socket.identified == 1


@pytest.mark.parametrize("is_running", [True, False])
async def test_on_postgres_the_holder_of_the_platform_does_it(world, postgres, is_running):  # noqa: F811
    world.storage = postgres.url
    world.configure()
    if is_running:
        await world.start()
    await proved(world)
    if not is_running:
        await world.start()
    await answered_once(world)


async def test_a_gateway_in_another_process_is_woken(world):
    await world.spawn()
    await proved(world)
    await world.sees("re meanwhile", OTHER_OWNER)


async def test_marked_words_in_its_own_texts_and_its_file_are_in_no_request(world):
    words = ["shows", "arrives", "added", "Line", "This file", "sluice-doctor", "Please", "arrived"]
    await world.start({"filters": {"patterns": words}})
    await proved(world)
    assert not [word for word in words for it in world.platform.requests if word in it.raw]


async def test_alone_it_serves_the_webhook(world):
    port = reserved_port()
    hook = {"webhook_url": f"http://127.0.0.1:{port}/hook", "webhook_secret": "s" * 20}
    world.configure({"http": {"port": port}}, platform=hook)
    await proved(world)


async def test_each_failure_is_reported_with_its_cause_and_a_rate_limit_is_waited_out(
    world, monkeypatch
):
    monkeypatch.setattr(live_check, "SECONDS", 5)
    faults = {"file": [Fault(400, "no files here")], "edit": [Fault(retry_after=1)]}
    world.platform.fault = lambda it: faults[it.kind].pop() if faults.get(it.kind) else None
    world.configure()
    output = await printed(world, "doctor", "--live", status=1)
    failed = {"Uploading": "error", "A button press": "error"}
    assert levels(output) == dict.fromkeys(STEPS, "ok") | failed
    assert "no files here" in output.lower()
    assert world.chat().texts[-1] == "No press has arrived."


async def test_it_ends_at_once_without_an_owner_who_can_be_reached(world):
    world.configure(platform={"allowed_users": []})
    assert "no owner to write to" in await printed(world, "doctor", "--live", status=1)
    world.configure()
    world.platform.blocked.add(OWNER)
    output = await printed(world, "doctor", "--live", status=1)
    assert levels(output) == {"Receiving": "ok", "Sending": "error"} and "unblock" in output


async def test_a_platform_that_can_only_send_is_answered_by_typing(pigeon_world):
    world = pigeon_world
    world.configure({"filters": {"patterns": ["italic"]}}, platform={"allowed_users": [ANN]})
    world.platform.said = ThreadSafeQueue()
    doctor = asyncio.create_task(printed(world, "doctor", "--live"))
    await world.say((await until(lambda: re.search(r"!doctor_\w+", world.chat(ANN).text)))[0], ANN)
    output = await doctor
    assert levels(output) == dict.fromkeys(STEPS, "ok") | {"A button press": "warning"}
    assert output.count("is not offered") == 3
    assert "bold" in world.chat(ANN).text and "italic" not in str(world.chat(ANN).shown)


class ThreadSafeQueue(asyncio.Queue):
    """For an adapter that listens on the loop of a command's own thread."""

    async def get(self):
        await until(self.qsize, 60)
        return self.get_nowait()
