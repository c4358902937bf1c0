from gateway.cli import sending
from tests.fakes.chat import Fault
from tests.gateway.cli.shell import printed, refusal, sluice
from tests.gateway.triggers.posting import triggers
from tests.gateway.world import OWNER


async def test_send_posts_with_or_without_a_gateway_and_says_which(either):
    to = f"{either.platform.name}:{OWNER}"
    either.configure()
    assert "No gateway is running" in await printed(either, "send", to, "-5", "degrees")
    await either.start()
    await either.sees("-5 degrees")
    await either.settled()
    assert "is running, and" in await printed(either, "send", to, stdin="/new\nlíne two\n")
    await either.sees("líne two")
    await either.settled()
    assert either.chat().texts == ["-5 degrees", "/new\nlíne two"]
    await either.ask("what was that about?")
    assert "> -5 degrees" in str(either.model.asks[0].messages)
    await either.stop()
    assert "No gateway is running" in await printed(either, "send", to, "-", stdin="later")


async def test_send_wakes_a_gateway_in_another_process_and_knows_when_it_is_dead(world):
    await world.spawn()
    assert "is running, and" in await printed(world, "send", f"telegram:{OWNER}", "hello")
    await world.sees("hello")  # which gives up before the gateway would look by itself
    await world.kill()
    assert "No gateway" in await printed(world, "send", f"telegram:{OWNER}", "again")


async def test_send_fails_with_the_cause_when_the_platform_refuses_the_chat(each, monkeypatch):
    monkeypatch.setattr(sending, "WAIT_SECONDS", 30)
    await each.start()
    each.platform.fault = lambda _: Fault(403, "Forbidden")
    for chat in (OWNER, each.platform.group):
        to = f"{each.platform.name}:{chat}"
        result = await sluice(each, "send", to, "hello", status=1)
        assert f"could not post to {to}: " in result.stderr


async def test_send_fails_when_it_has_queued_nothing(world):
    world.configure({"limits": {"message_chars": 10, "queued_messages": 1}})
    to = f"telegram:{OWNER}"
    assert "PLATFORM:ID" in await refusal(world, "send", str(OWNER), "hi")
    assert "not connected" in await refusal(world, "send", "discord:1", "hi")
    assert "empty" in await refusal(world, "send", to)
    assert "10 characters" in await refusal(world, "send", to, "x" * 11)
    for stdin, cause in (("x" * 100, "10 characters"), ("a\0b", "not text")):
        assert cause in (await sluice(world, "send", to, stdin=stdin, status=1)).stderr
    await sluice(world, "send", to, "first")
    assert "are waiting" in await refusal(world, "send", to, "second")


async def test_doctor_checks_each_trigger(each):
    each.configure(triggers(each, secret="short", toolsets=["wbe"]))
    report = await printed(each, "doctor", status=1)
    assert f"The trigger plain posts to {each.platform.name}:{OWNER}, from http://" in report
    assert "The secret of the trigger ci is short" in report
    assert "toolset wbe" in report
    each.configure(triggers(each))
    each.platform.fault = lambda it: Fault(403, "Forbidden") if it.kind == "typing" else None
    assert "The trigger ci cannot post to" in await printed(each, "doctor", status=1)
