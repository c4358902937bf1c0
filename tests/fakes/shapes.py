"""Forwards and edits, sent through either fake platform in that platform's own shape."""

import time
from datetime import UTC, datetime

from tests.fakes import discord, telegram


async def forward(fake, user, author, text, *, mention=False, file=None, **where):
    """Have `user` forward what `author` wrote. With `mention`, that text names the bot."""
    if fake.name == "telegram":
        origin = {"type": "user", "date": 1, "sender_user": telegram.person(author)}
        return await fake.say(
            user, text, mention=mention, file=file, forward_origin=origin, **where
        )
    # The original is in a channel that the bot can see, and is not for the bot.
    source = await fake.say(author, text, chat=fake.group, file=file)
    original = fake.stored(fake.group, source)
    copy = {key: original[key] for key in ("content", "attachments", "mentions")}
    if mention:
        copy |= {"content": f"<@{discord.BOT}> {text}", "mentions": [discord.person(discord.BOT)]}
    reference = {"type": 1, "channel_id": str(fake.group), "message_id": str(source)}
    snapshots = {"message_snapshots": [{"message": copy}], "message_reference": reference}
    return await fake.say(user, "", mentions=copy["mentions"], **snapshots, **where)


async def edit(fake, message, text, *, chat, mention=False, **more):
    """Have its sender change the text of a message."""
    old = fake.stored(chat, message)
    if fake.name == "telegram":
        name = f"@{telegram.BOT['username']}"
        entities = [{"type": "mention", "offset": 0, "length": len(name)}] * mention
        text = f"{name} {text}" if mention else text
        words = ("caption", "caption_entities") if "caption" in old else ("text", "entities")
        new = dict(zip(words, (text, entities), strict=True)) | {"edit_date": int(time.time())}
        fake.push({"edited_message": old | new | more})
        return
    new = {
        "content": f"<@{discord.BOT}> {text}" if mention else text,
        "mentions": [discord.person(discord.BOT)] * mention,
        "edited_timestamp": datetime.now(UTC).isoformat(),
    }
    await fake.socket.dispatch("MESSAGE_UPDATE", old | new | more)
