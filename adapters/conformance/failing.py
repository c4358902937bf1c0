"""The promises about failures. `probing` searches what each of them reports for tokens."""

import time

from msgspec.structs import replace

from adapters.conformance.probe import BrokenPromise, Probe, expect, unique
from adapters.errors import Misconfigured, PlatformError, RateLimited, Transient, Unreachable


async def a_sound_bot_passes_its_own_check(probe: Probe) -> None:
    await probe.create()
    findings = await probe.call(probe.adapter.check)
    probe.reported += map(str, findings)
    expect(all(it.level != "error" for it in findings), f"`check` found {findings}")


async def a_wrong_token_is_the_operators_to_mend(probe: Probe) -> None:
    settings = probe.driver.settings
    keys = [it.key for it in settings.connection if it.secret]
    wrong = {key: f"{getattr(settings, key)[:-5]}wrong" for key in keys}
    await probe.create(replace(settings, **wrong))
    findings = await probe.call(probe.adapter.check)
    expect(any(it.level == "error" for it in findings), "`check` did not notice a wrong token")
    listening = probe.adapter.listen(probe.intake)
    await probe.fails(listening, Misconfigured, "listening with a wrong token")
    said = str([findings, probe.reported, probe.intake.troubles])
    expect(not any(token in said for token in wrong.values()), "the refusal holds the token")


async def an_outage_is_transient_and_ridden_out(probe: Probe) -> None:
    place = (await probe.greet()).place
    async with probe.driver.failing("outage"):
        send = probe.adapter.send(place, probe.rendered(unique()))
        await probe.fails(send, Transient, "a send in an outage")
        await probe.start()
        await probe.until(lambda: probe.intake.troubles, "listen did not report an outage")
        probe.reported += map(str, await probe.call(probe.adapter.check))
    await probe.hear()


async def a_rate_limit_comes_with_its_wait(probe: Probe) -> None:
    place = (await probe.greet()).place
    async with probe.driver.failing("rate_limit"):
        send = probe.adapter.send(place, probe.rendered(unique()))
        limit = await probe.fails(send, RateLimited, "a send past the rate limit")
    expect(limit.seconds > 0, "`RateLimited` asks for no wait")


async def a_send_whose_answer_is_lost_says_so_and_is_not_repeated(probe: Probe) -> None:
    place = (await probe.greet()).place
    request, began = probe.rendered(word := unique()), time.time()
    async with probe.driver.failing("lost_answer"):
        try:
            await probe.attempt(probe.adapter.send(place, request))  # it may find its message
        except PlatformError as error:
            if not (isinstance(error, Transient) and error.maybe_sent):
                raise BrokenPromise(f"it raised {error!r} without `maybe_sent`") from error
    if probe.adapter.abilities.finds_sent:
        await probe.start()
        find = probe.adapter.find_sent
        found = await probe.call(find, place, request.key, began)
        await probe.shown(place, str(found), word)
        expect(not await probe.call(find, place, unique(), began), "it found what was never sent")
    if probe.adapter.abilities.idempotent:
        await probe.call(probe.adapter.send, place, request)
    copies = sum(word in it.text for it in await probe.settled(place))
    expect(copies == 1, f"the chat shows the message {copies} times")


async def a_blocked_bot_finds_the_chat_unreachable(probe: Probe) -> None:
    place = (await probe.greet()).place
    async with probe.driver.failing("blocked"):
        send = probe.adapter.send(place, probe.rendered(unique()))
        await probe.fails(send, Unreachable, "a send by a blocked bot")
