"""The suite fails an adapter that breaks a promise. Each fault here is put into a sound one."""

import asyncio
import contextlib
import dataclasses
import logging

import pytest
from msgspec.structs import replace

from adapters import errors, remote
from adapters.base import IntakeError, Rate
from adapters.conformance import PROMISES, BrokenPromise, verify
from adapters.conformance.probe import unique
from adapters.types import Chunk, Entity, Inbound, Place
from tests.adapters.conformance.drivers import driving
from tests.fakes.discord import FakeDiscord
from tests.fakes.telegram import FakeTelegram


def around(method, wrapper):
    """Replace a method by `wrapper(sound, *arguments)`."""

    def damage(adapter):
        sound = getattr(adapter, method)
        setattr(adapter, method, lambda *arguments: wrapper(sound, *arguments))

    return damage


def accepting(accept):
    """Hand each batch to `accept(intake, batch)` in place of the intake."""

    class Between:
        def __init__(self, intake):
            self.intake = intake

        def __getattr__(self, name):
            return getattr(self.intake, name)

        def accept(self, batch):
            return accept(self.intake, batch)

    return around("listen", lambda listen, intake: listen(Between(intake)))


def changing(**fields):
    def change(inbound):
        return replace(inbound, **{name: make(inbound) for name, make in fields.items()})

    return accepting(lambda intake, batch: intake.accept([*map(change, batch)]))


def claiming(**abilities):
    return lambda it: setattr(it, "abilities", dataclasses.replace(it.abilities, **abilities))


def rendering(change):
    return around("render", lambda render, markdown: change(render(markdown)))


def raising(make):
    """Raise `make(error)` in place of each error of `send`."""

    async def send(sound, *arguments):
        try:
            return await sound(*arguments)
        except errors.PlatformError as error:
            raise make(error) from None

    return around("send", send)


def doing_nothing(method, result=None):
    return around(method, lambda *_: asyncio.sleep(0, result))


async def without_waiting(intake, batch):
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(intake.accept(batch), 0.01)


async def ignoring_failure(intake, batch):
    with contextlib.suppress(IntakeError):
        await intake.accept(batch)


async def sending_twice(send, place, request):
    with contextlib.suppress(errors.Transient):
        return await send(place, request)
    return await send(place, request)


def echoing(adapter):
    """Hand what the bot sends to the intake, as if the platform had reported it."""

    async def listen(sound, intake):
        adapter.intake = intake
        await sound(intake)

    def send(sound, place, request):
        text = request.chunk.text
        adapter.intake.stored[text] = Inbound(id=text, place=place, sender="1", text=text, at=0)
        return sound(place, request)

    around("listen", listen)(adapter)
    around("send", send)(adapter)


def logging_the_token(send, *arguments):
    logging.getLogger("library").warning("POST /bot%s/send", FakeTelegram.token)
    return send(*arguments)


def opening_a_new_thread_each_time(adapter):
    async def open_thread(inbound, name):
        return Place(inbound.place.chat, unique(), private=False)

    claiming(opens_threads=True)(adapter)
    adapter.open_thread = open_thread


def unescaped(adapter):
    adapter.render = lambda markdown: [Chunk(markdown, (Entity("bold", 0, 1),))]


T, D = FakeTelegram, FakeDiscord
# Words of the promise's name, the platform, the fault, and words of the complaint.
FAULTS = [
    ("as_it_was", T, changing(text=lambda it: it.text.replace("&", "&amp;")), "arrived as"),
    ("as_it_was", T, changing(at=lambda it: it.at * 1000), "not the time in seconds"),
    ("a_command", T, claiming(command_prefix="!"), "!goal arrived as"),
    ("a_reply_gives", T, changing(quote_sender=lambda it: it.sender), "`quote_sender` is"),
    ("only_a_mention", T, changing(addressed=lambda _: True), "does not mention"),
    ("own_messages", T, echoing, "arrived as a user's"),
    ("a_crash", T, accepting(without_waiting), "confirmed before"),
    ("a_crash", T, changing(id=lambda _: unique()), "came under the ids"),
    ("store_fails", T, accepting(ignoring_failure), "were lost"),
    ("downtime", D, changing(cursor=lambda _: None), "were lost"),
    ("downtime", T, accepting(lambda it, batch: it.accept(batch[::-1])), "out of order"),
    ("downloads", T, around("download", lambda get, file, _: get(file, 10**9)), "past its limit"),
    ("no_word", T, rendering(lambda them: [Chunk(it.text) for it in them]), "rendering lost"),
    ("no_word", T, around("plain", lambda _, chunk: Chunk(chunk.text)), "`plain` lost"),
    ("split", T, rendering(lambda them: them[:1] + them[2:]), "words were sent"),
    ("split", T, claiming(length=3000), "past `length`"),
    ("stated_length", D, claiming(length=2001), "within `length`"),
    ("stated_length", D, claiming(chat_rate=Rate(1, 30)), "RateLimited"),
    ("notifies", T, unescaped, "notified someone"),
    ("its_thread", T, around("send", lambda f, at, it: f(Place(at.chat), it)), "no message with"),
    ("opened_once", T, opening_a_new_thread_each_time, "and then"),
    ("by_their_id", T, doing_nothing("direct_chat", Place("5", private=False)), "not private"),
    ("an_edit", T, doing_nothing("edit"), "no message with"),
    ("deleted", T, doing_nothing("delete"), "stayed"),
    ("deleted", T, doing_nothing("edit"), "should have raised MessageGone"),
    ("file_is_sent", T, around("send_file", lambda f, at, n, d, k: f(at, n, d[1:], k)), "changed"),
    ("a_press", T, changing(addressed=lambda _: False), "a press came as"),
    ("a_press", T, doing_nothing("edit"), "left them on offer"),
    ("a_key", T, claiming(idempotent=True), "one key sent two messages"),
    ("a_key", D, doing_nothing("edit"), "no message with"),
    ("typing", T, doing_nothing("typing"), "indicator did not show"),
    ("typing", T, doing_nothing("react"), "reaction did not show"),
    ("typing", D, claiming(drafts=True), "Unsupported"),
    ("sound_bot", T, around("check", lambda _: asyncio.sleep("x")), "none of adapters.errors"),
    ("wrong_token", T, doing_nothing("check", []), "did not notice"),
    ("outage", T, raising(lambda _: errors.PlatformError("down")), "and not Transient"),
    ("outage", T, raising(lambda _: errors.Transient(T.token)), "holds a token"),
    ("own_messages", T, around("send", logging_the_token), "the log holds a token"),
    ("rate_limit", T, raising(lambda _: errors.RateLimited(0)), "no wait"),
    ("answer_is_lost", T, raising(lambda _: errors.Transient("cut")), "without `maybe_sent`"),
    ("answer_is_lost", T, around("send", sending_twice), "2 times"),
    ("blocked", T, raising(lambda _: errors.Transient("no")), "and not Unreachable"),
]


def promise_with(words):
    [promise] = (it for it in PROMISES if words in it)
    return promise


@pytest.mark.parametrize(
    ("words", "platform", "damage", "complaint"), FAULTS, ids=[it[0] for it in FAULTS]
)
async def test_a_fault_is_found(words, platform, damage, complaint, tmp_path, monkeypatch):
    async def found(patience):
        def create(settings, http):
            damage(adapter := driver.package.create(settings, http))
            return adapter

        async with driving(platform()) as driver:
            driver.create, driver.patience = create, patience
            driver.fake.enforce_rates = words == "stated_length"
            with pytest.raises(BrokenPromise) as broken:
                await verify(driver, promise_with(words), tmp_path)
        return str(broken.value)

    monkeypatch.setattr(remote, "FIRST_PAUSE", 0.01)
    # Many faults show only once the patience is spent. Under load, a sound step can spend it.
    assert complaint in await found(0.4) or complaint in await found(10)


def test_each_promise_has_a_fault_that_breaks_it():
    assert {promise_with(words) for words, *_ in FAULTS} == set(PROMISES)
