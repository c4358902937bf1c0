"""The promises about what goes out. Each ability is tried if the adapter claims it."""

import os
import re

from adapters.conformance.driver import ShownMessage
from adapters.conformance.probe import BrokenPromise, Probe, expect, request, unique
from adapters.errors import MessageGone, PlatformError
from adapters.types import Button, Chunk, Place

# Each @ becomes a word of its own, which the reader must get.
MARKUP = """# @

**@** *@* ~~@~~ `@` [@](https://example.org/@) <@> @_@ 2*@*3 🌲@

> @
> - @

1. @
   - @

| @ | @ |
|---|---|
| @ | `@` |

```python
@ = "**@**"
```

<div>@</div> **@ [@
"""
LITERAL = "a<b>&amp;*c*_d_\\e"
MENTIONS = "@everyone @here @room @channel @someone <!channel> <!here>"
LONG_CHARS = 20_000  # of each long text, where the adapter states no length


async def no_word_is_lost_in_rendering(probe: Probe) -> None:
    place = (await probe.greet()).place
    expect(probe.adapter.render(" \n\n ") == [], "a blank text was rendered as a message")
    markdown, words = _with_words(MARKUP)
    chunks = probe.adapter.render(f"{markdown}\n`{LITERAL}`")
    seen = await _deliver(probe, place, chunks)
    expect(LITERAL in seen, f"the code {LITERAL!r} does not read the same in {seen!r}")
    plain = await _deliver(probe, place, [*map(probe.adapter.plain, chunks)])
    for how, text in {"rendering": seen, "`plain`": plain}.items():
        lost = [word for word in words if word not in text]
        expect(not lost, f"{how} lost {lost} of {markdown!r}")


async def a_long_answer_is_split_whole_and_in_order(probe: Probe) -> None:
    place = (await probe.greet()).place
    length = probe.adapter.abilities.length
    count = (length or LONG_CHARS) // 12
    forms = ["**" + "@ 🌲 " * count + "@**", "```\n" + "@ <&>\n" * count + "```", "@" * count]
    markdown, words = _with_words("\n\n".join(forms))
    chunks = probe.adapter.render(markdown)
    longest = max((len(chunk.text) for chunk in chunks), default=0)
    expect(longest <= (length or longest), f"a chunk has {longest} characters, past `length`")
    seen = re.findall(r"w[0-9a-f]{12}", await _deliver(probe, place, chunks))
    expect(seen == words, f"{len(words)} words were sent, and {len(seen)} or another order shown")


async def the_stated_length_and_burst_are_accepted(probe: Probe) -> None:
    place, abilities = (await probe.greet()).place, probe.adapter.abilities
    text = "x" * (abilities.length or 1)
    for _ in range(abilities.chat_rate.burst if abilities.chat_rate else 1):
        try:
            message = await probe.attempt(probe.adapter.send(place, request(text)))
        except PlatformError as error:
            raise BrokenPromise(f"within `length` and `chat_rate` came {error!r}") from error
    await probe.shown(place, message, text)


async def no_text_notifies_anyone(probe: Probe) -> None:
    await probe.greet()
    adapter, user, place = probe.adapter, probe.driver.user, (await probe.greet("group")).place
    markdown = f"{MENTIONS} {user} @{user} <@{user}> {probe.driver.mentions}"
    sent = []
    for chunk in adapter.render(markdown):
        for form in (chunk, adapter.plain(chunk)):
            sent.append(await probe.call(adapter.send, place, request(form)))
        if adapter.abilities.edits:
            sent.append(await probe.send(place, "Soon", finished=False))
            await probe.call(adapter.edit, place, sent[-1], request(chunk))
    loud = [it.text for it in await probe.settled(place) if it.id in sent and it.notifies]
    expect(not loud, f"these notified someone: {loud}")


async def an_answer_stays_in_its_thread(probe: Probe) -> None:
    await probe.greet()
    inbound = await probe.greet("thread")
    place = inbound.place
    expect(place.thread and not place.private, f"a message in a thread came from {place}")
    await probe.shown(place, await probe.send(place, word := unique(), reply_to=inbound.ref), word)
    if probe.adapter.abilities.upload_bytes:
        upload = probe.adapter.send_file
        await probe.shown(place, await probe.call(upload, place, "a.txt", b"a", unique()))


async def a_thread_is_opened_once(probe: Probe) -> None:
    await probe.greet()
    if not probe.adapter.abilities.opens_threads:
        return
    inbound = await probe.greet("group")
    first, second = [await probe.call(probe.adapter.open_thread, inbound, "A") for _ in range(2)]
    expect(first.thread and first == second, f"one message led to {first} and then {second}")
    await probe.shown(first, await probe.send(first, word := unique()), word)


async def an_owner_is_reached_by_their_id(probe: Probe) -> None:
    await probe.greet()
    await probe.start()
    place = await probe.call(probe.adapter.direct_chat, probe.driver.user)
    expect(place.private, "`direct_chat` gave a place that is not private")
    await probe.shown(place, await probe.send(place, word := unique()), word)


async def an_edit_replaces_the_text_even_after_a_restart(probe: Probe) -> None:
    place = (await probe.greet()).place
    if not probe.adapter.abilities.edits:
        return
    before, after = unique(), unique()
    message = await probe.send(place, before, finished=False)
    await probe.start()
    for _ in range(2):  # one that changes nothing succeeds
        await probe.call(probe.adapter.edit, place, message, probe.rendered(after))
    await probe.shown(place, message, after)
    texts = " ".join(it.text for it in await probe.settled(place))
    expect(before not in texts and texts.count(after) == 1, f"after an edit the chat has {texts!r}")


async def a_deleted_message_is_gone(probe: Probe) -> None:
    place = (await probe.greet()).place
    if not probe.adapter.abilities.deletes:
        return
    message = await probe.send(place, word := unique())
    await probe.shown(place, message)
    for _ in range(2):  # deleting one that is gone succeeds
        await probe.call(probe.adapter.delete, place, message)
    await probe.sees(place, lambda it: word not in str(it.messages), "a deleted message stayed")
    if probe.adapter.abilities.edits:
        await probe.start()
        edit = probe.adapter.edit(place, message, probe.rendered(unique()))
        await probe.fails(edit, MessageGone, "an edit of a deleted message")


async def a_file_is_sent_whole(probe: Probe) -> None:
    place = (await probe.greet()).place
    if not (limit := probe.adapter.abilities.upload_bytes):
        return
    file = "résumé 1.bin", os.urandom(min(limit, 300_000))
    message = await probe.call(probe.adapter.send_file, place, *file, unique())
    expect((await probe.shown(place, message)).file == file, "its name or its content changed")


async def a_press_arrives_as_its_command_even_after_a_restart(probe: Probe) -> None:
    place = (await probe.greet()).place
    buttons = tuple(Button(f"Choice {n}", f"/approve {unique()}".ljust(64, "x")) for n in range(4))
    message = await probe.send(place, "Run it?", buttons=buttons)
    await probe.shown(place, message, "Run it?")
    for button in buttons[1], buttons[3]:
        await probe.driver.press(place, message, button.label)
        press = await probe.stored(button.command, f"{button.label} never arrived as its command")
        came = press.text, press.sender, press.place, press.addressed
        expect(came == (button.command, probe.driver.user, place, True), f"a press came as {press}")
        await probe.start()
        await probe.hear()  # so that it is connected, since a platform may not keep a press
    if probe.adapter.abilities.edits:
        await probe.call(probe.adapter.edit, place, message, probe.rendered("Done"))
        await probe.sees(
            place,
            lambda screen: not any(it.buttons for it in screen.messages if it.id == message),
            "an edit without buttons left them on offer",
        )


async def a_key_is_sent_once_where_that_is_claimed(probe: Probe) -> None:
    place, abilities = (await probe.greet()).place, probe.adapter.abilities
    twin, word, key, file_key = unique(), unique(), unique(), unique()
    twins = {await probe.send(place, twin) for _ in range(2)}
    expect(len(twins) == 2, "the same text under two keys became one message")
    if not abilities.idempotent:
        return
    ids = set()
    for _ in range(2):
        ids.add(await probe.send(place, word, key=key))
        if abilities.upload_bytes:
            await probe.call(probe.adapter.send_file, place, file_key, b"a", file_key)
        await probe.start()
    messages = await probe.settled(place)
    expect(len(ids) == sum(word in it.text for it in messages) == 1, "one key sent two messages")
    expect(sum(_is_file(it, file_key) for it in messages) <= 1, "one key sent two files")
    if abilities.live != "none":  # a crash can lose the record of a preview, whose key comes again
        await probe.send(place, "So far", key=(key := unique()), finished=False)
        await probe.start()
        await probe.shown(place, await probe.send(place, word := unique(), key=key), word)


async def typing_drafts_and_reactions_show(probe: Probe) -> None:
    inbound = await probe.greet()
    adapter, abilities, place = probe.adapter, probe.adapter.abilities, inbound.place
    if abilities.typing_seconds:
        await probe.call(adapter.typing, place)
        await probe.sees(place, lambda it: it.typing, "the typing indicator did not show")
    if abilities.reactions:
        for _ in range(2):  # reacting twice succeeds
            await probe.call(adapter.react, place, inbound.ref)
        await probe.sees(place, lambda it: it.reacted, "the reaction did not show")
    if abilities.drafts:
        draft = probe.rendered(word := unique(), finished=False)
        await probe.call(adapter.draft, place, draft)
        screen = await probe.sees(place, lambda it: word in it.draft, "the draft did not show")
        expect(word not in str(screen.messages), "a draft became a message")
        await probe.call(adapter.withdraw_draft, place, draft.key)
        await probe.sees(place, lambda it: word not in it.draft, "a withdrawn draft stayed")


def _with_words(template: str) -> tuple[str, list[str]]:
    words = [unique() for _ in range(template.count("@"))]
    return template.replace("@", "{}").format(*words), words


def _is_file(message: ShownMessage, name: str) -> bool:
    return message.file is not None and message.file[0] == name


async def _deliver(probe: Probe, place: Place, chunks: list[Chunk]) -> str:
    """Send the chunks, and return what the user reads of them, without its white space."""
    sent = [await probe.call(probe.adapter.send, place, request(chunk)) for chunk in chunks]
    texts = [it.text for it in await probe.settled(place) if it.id in sent]
    return re.sub(r"[\s\u200b]", "", "".join(texts))
