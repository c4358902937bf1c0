"""The promises about what comes in."""

import asyncio
import os
import time

from adapters.conformance.probe import Probe, expect, unique
from adapters.errors import PlatformError

BACKLOG = 120  # more than a page of most platforms' history
AWKWARD = "if a < b && c > d: <b>x</b> &amp; my_long_name 🌲 é"
CRASH_SECONDS = 0.2  # for a confirmation that must not be sent to get through


async def a_message_arrives_as_it_was_written(probe: Probe) -> None:
    await probe.greet()
    inbound, settings = await probe.hear(AWKWARD), probe.driver.settings
    expect(inbound.text.startswith(AWKWARD), f"{AWKWARD!r} arrived as {inbound.text!r}")
    expect(inbound.sender == probe.driver.user, f"the sender is given as {inbound.sender!r}")
    expect(settings.user_id.matches(inbound.sender), "the sender's id does not match `user_id`")
    expect(inbound.place.private and inbound.addressed, "it is not private and addressed")
    expect(abs(inbound.at - time.time()) < 600, f"`at` is {inbound.at}, not the time in seconds")
    await probe.until(lambda: probe.intake.connected, "it never reported that it is connected")


async def a_command_arrives_with_a_slash(probe: Probe) -> None:
    await probe.greet()
    prefix = probe.adapter.abilities.command_prefix
    command = (await probe.hear(f"{prefix}goal go on")).text
    expect(command.startswith("/goal go on "), f"{prefix}goal arrived as {command!r}")
    sentence = (await probe.hear(f"{prefix}important news")).text
    expect(sentence.startswith(f"{prefix}important"), f"a sentence arrived as {sentence!r}")


async def in_a_group_only_a_mention_is_addressed(probe: Probe) -> None:
    private, group = await probe.greet(), await probe.greet("group")
    expect(group.addressed, "a mention is not `addressed`")
    expect(not group.place.private and group.place.chat != private.place.chat, "it is no group")
    expect(probe.driver.settings.chat_id.matches(group.place.chat), "it does not match `chat_id`")
    await probe.driver.say(word := unique(), "group")
    await probe.hear("", "group", mention=True)
    addressed = any(it.addressed for it in probe.intake.holding(word))
    expect(not addressed, "talk that does not mention the bot is `addressed`")


async def a_reply_gives_the_id_of_a_person_and_never_the_bots(probe: Probe) -> None:
    """`/block` goes by it, so a wrong id would block the wrong person."""
    theirs, prefix = await probe.greet("group"), probe.adapter.abilities.command_prefix
    ours = await probe.send(theirs.place, unique())
    for message, author in ((theirs.ref, probe.driver.user), (ours, "")):
        await probe.driver.reply(message, f"{prefix}goal {(word := unique())}")
        given = (await probe.stored(word, "a reply never arrived")).quote_sender
        expect(given == author, f"`quote_sender` is {given!r}, and not {author!r}")


async def the_bots_own_messages_do_not_come_back(probe: Probe) -> None:
    place = (await probe.greet()).place
    await probe.shown(place, await probe.send(place, word := unique()))
    await probe.hear()
    expect(not probe.intake.holding(word), "a message of the bot's arrived as a user's")


async def a_crash_before_the_commit_brings_the_message_again_with_its_id(probe: Probe) -> None:
    await probe.greet()
    intake, word = probe.intake, unique()
    intake.hangs = True
    await probe.driver.say(word)
    await probe.until(lambda: any(word in it.text for it in intake.offered), "it never arrived")
    await asyncio.sleep(CRASH_SECONDS)
    await probe.stop()
    intake.hangs = False
    await probe.start()
    await probe.stored(word, "a message was lost, as if it was confirmed before `accept` returned")
    ids = {it.id for it in intake.offered if word in it.text}
    expect(len(ids) == 1, f"one message came under the ids {sorted(ids)}")


async def nothing_is_lost_or_overtaken_while_the_store_fails(probe: Probe) -> None:
    await probe.greet()
    intake, words = probe.intake, [unique(), unique()]
    intake.refuses = True
    await probe.driver.say(words[0])
    await probe.until(lambda: any(words[0] in it.text for it in intake.offered), "it never arrived")
    intake.refuses = False
    await probe.driver.say(words[1])
    await _arrive_once_and_in_order(probe, words, "after an `IntakeError`")


async def what_was_written_during_downtime_arrives_once_and_in_order(probe: Probe) -> None:
    await probe.greet()
    words = [(await probe.hear()).text, *(unique() for _ in range(BACKLOG + 1))]
    await probe.stop()
    for word in words[1:-1]:
        await probe.driver.say(word)
    await probe.start()
    await probe.driver.say(words[-1])
    await _arrive_once_and_in_order(probe, words, "after downtime")


async def any_node_downloads_a_file_within_its_limit(probe: Probe) -> None:
    await probe.greet()
    if not (limit := probe.adapter.abilities.download_bytes):
        return
    name, data = f"{unique()}.bin", os.urandom(min(limit, 100_000))
    await probe.driver.say("", file=(name, data))
    stored = probe.intake.stored.values()
    [file, *_] = await probe.until(
        lambda: [it for inbound in stored for it in inbound.attachments if it.name == name],
        "a file never arrived under its name",
    )
    await probe.create()
    fetched = await probe.call(probe.adapter.download, file, len(data))
    expect(fetched == data, "the file that was downloaded is not the one that was sent")
    too_large = probe.adapter.download(file, len(data) - 1)
    await probe.fails(too_large, PlatformError, "a download past its limit")


async def _arrive_once_and_in_order(probe: Probe, words: list[str], when: str) -> None:
    def arrived() -> list[str]:
        return [it.text for it in probe.intake.stored.values() if it.text in words]

    await probe.until(lambda: set(arrived()) == set(words), f"messages were lost {when}")
    expect(len(arrived()) == len(words), f"a message came twice {when}, under another id")
    expect(arrived() == words, f"messages came out of order {when}")
