"""People talk to the bot through a real Synapse, in plain and in encrypted rooms."""

import asyncio
import base64
import io
import re

import pytest
from PIL import Image

from tests.adapters.matrix.talking import eventually
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS, blocking, echo, heard, requests

WORD = "BLUEBIRD"


async def test_an_answer_streams_is_formatted_and_notifies_nobody(matrix, encrypted):
    await matrix.start()
    room, go = await matrix.room(encrypted=encrypted), asyncio.Event()
    matrix.model.replies(Reply(pieces=["First words here, ", go, "then **@room** <b>."]))
    await room.say("hello")
    await room.sees("First words")
    go.set()
    answer = await room.sees("then")
    assert await room.texts() == ["First words here, then @room <b>."]
    assert answer.content["formatted_body"].endswith("<strong>@room</strong> &lt;b&gt;.")
    sent = [it for it in await room.person.history(room.id) if it["sender"] == matrix.platform.bot]
    assert all(it["content"]["m.mentions"] == {} for it in sent if "state_key" not in it)

    await room.say("!help")
    assert "!status" in (await room.sees("!new")).text
    assert heard(matrix) == ["hello"]


async def test_the_largest_edits_fit_an_encrypted_event_and_no_word_is_lost(matrix):
    await matrix.start(platform={"file_over": 10**6})
    room, go = await matrix.room(encrypted=True), asyncio.Event()
    text = " ".join(f'**🌲{number}** 字"字' for number in range(700))
    matrix.model.replies(Reply(pieces=["It begins here. ", go, text, " END"]))
    await room.say("hello")
    await room.sees("It begins")
    go.set()
    await room.sees("END")
    assert len(texts := await room.texts()) > 1
    assert re.findall(r"\d+", " ".join(texts)) == [str(number) for number in range(700)]


async def test_a_group_needs_a_mention_a_reply_or_a_command(matrix):
    await matrix.start()
    bob, bot = await matrix.platform.person("Bob"), matrix.platform.bot
    room = await matrix.room(bob, encrypted=True)
    bobs = await bob.say(room.id, "Bob has [a secret](https://example.org/s)")
    await bob.say(room.id, "a stranger asks", mention=bot)
    await room.say("Sluice is a word too")
    first = await room.ask("is that so?", "One.", mention=bot, reply_to=bobs)
    await room.ask("and then?", "Two.", reply_to=first.id)
    root = await room.say("a topic")
    threaded = await room.ask("in here", "Three.", mention=bot, thread=root)
    await room.say("!new", mention=bot)
    await room.sees("conversation")

    one, two, three = heard(matrix)
    assert all(it in one for it in ("Ann", "is that so?", "Bob", "https://example.org/s"))
    assert "One." in two and "a topic" in three and "Sluice" not in one + three
    assert "m.in_reply_to" in first.relation
    assert (threaded.relation["rel_type"], threaded.relation["event_id"]) == ("m.thread", root)


async def test_a_conversation_moves_to_a_thread_and_goes_on_there_without_a_mention(matrix):
    await matrix.start(platform={"auto_thread": True})
    room = await matrix.room(await matrix.platform.person("Bob"))
    root = (await room.ask("hello", "One.", mention=matrix.platform.bot)).relation["event_id"]
    assert (await room.ask("more", "Two.", thread=root)).relation["event_id"] == root
    assert "hello" in str(matrix.model.asks[-1].messages[0])


async def test_an_edit_corrects_its_message_and_never_runs_a_command(matrix):
    await matrix.start()
    room = await matrix.room(encrypted=True)
    matrix.model.replies("One.")
    message = await room.say("see you on Monday")
    await room.sees("One.")
    await room.person.edit(room.id, message, "!new")
    await room.person.edit(room.id, message, "see you on Tuesday")
    await room.ask("when?", "Two.")
    assert "Tuesday" in heard(matrix)[-1] and len(matrix.model.asks[-1].messages) == 3
    assert await room.texts() == ["One.", "Two."]


async def test_files_images_voice_places_stickers_and_polls_reach_the_model(matrix, encrypted):
    await matrix.start({"transcription": {"base_url": f"{matrix.url}/v1", "api_key": "key"}})
    room, ann, picture = await matrix.room(encrypted=encrypted), matrix.owner, io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(picture, "PNG")
    matrix.model.script = lambda ask: Reply(f"Answer {len(matrix.model.asks)}.")
    voice = {"msgtype": "m.audio", "org.matrix.msc3245.voice": {}}
    place = {"msgtype": "m.location", "body": "Here", "geo_uri": "geo:51.5,-0.12;u=35"}
    poll = {"question": {"m.text": [{"body": "Tea?"}]}, "answers": [{"m.text": "Green"}]}
    await ann.send_file(room.id, "notes.txt", "text/plain", b"Buy pears.", body="read this")
    await ann.send_file(room.id, "a.png", "image/png", picture.getvalue(), msgtype="m.image")
    await ann.send_file(room.id, "Voice message", "audio/ogg", b"OggS" + bytes(60), **voice)
    await ann.send(room.id, place)
    await ann.send(room.id, {"body": "A waving cat", "url": "mxc://a/b", "info": {}}, "m.sticker")
    await ann.send(room.id, {"m.poll": poll}, "m.poll.start")
    await room.sees("Answer 6.")
    file, _, spoken, *rest = heard(matrix)
    assert "Buy pears." in file and "read this" in file and "a voice note" in spoken
    assert rest == ["Location: 51.5, -0.12\nHere", "Sticker: A waving cat", "Poll: Tea?\n- Green"]
    assert base64.b64encode(b"\x89PN").decode() in str(matrix.model.asks[1].messages[-1])


async def test_a_reaction_presses_a_button_and_only_an_owners_counts(matrix):
    bob = await matrix.platform.person("Bob")
    await matrix.start(files=TOOLS)
    room = await matrix.room(bob, encrypted=True)
    matrix.model.replies(Reply(calls=[("risky", {})]), "Done.")
    await room.say("go", mention=matrix.platform.bot)

    async def with_all_buttons():
        return next((it for it in await room.shown() if len(it.reactions) == 4), None)

    question = await eventually(with_all_buttons)
    once, *_, deny = question.reactions
    assert f"{once} Approve once" in question.text and "!approve" in question.text
    await bob.react(room.id, question.id, deny)
    await room.person.react(room.id, question.id, "👍")
    await room.person.react(room.id, question.id, once)
    await room.sees("Done.")
    assert matrix.model.asks[-1].messages[-1]["content"] == "{}"
    assert "Approve once" not in (await room.sees("Allow")).text


async def test_nothing_reaches_the_server_in_the_clear_from_an_encrypted_room(matrix, encrypted):
    """The plain room shows that the word travels each of these ways."""
    await matrix.start(files=TOOLS | {f"workspace/{WORD}.txt": f"{WORD} inside"})
    room, go = await matrix.room(encrypted=encrypted), asyncio.Event()
    calls = [("send_file", {"path": f"{WORD}.txt"}), ("risky", {"text": WORD})]
    matrix.model.replies(Reply(pieces=[f"{WORD} comes first, ", go, "ok."], calls=calls), "Done.")
    await room.say("go")
    await room.sees(WORD)
    go.set()
    await room.sees("!deny")
    await room.say("!deny")
    await room.sees("Done.")
    file = await room.sees(f"{WORD}.txt")
    assert await room.person.download(file.content) == f"{WORD} inside".encode()
    leaks = [it.kind for it in matrix.platform.requests if WORD in it.raw]
    assert (leaks == []) if encrypted else (leaks.count("send") >= 4 and "upload" in leaks)
    wire = [it for it in await room.person.wire(room.id) if "state_key" not in it]
    assert ({it["type"] for it in wire} == {"m.room.encrypted"}) == encrypted


async def test_a_blocked_word_is_in_no_request_whatever_way_it_takes(matrix):
    config, files = blocking(WORD)
    await matrix.start(config, files | TOOLS | {f"workspace/{WORD}.txt": WORD})
    room = await matrix.room()
    streamed = ["It is known. ", "The name is BLUE", "BIRD. ", "That is all."]
    calls = [("send_file", {"path": f"{WORD}.txt"}), ("risky", {"text": WORD})]
    matrix.model.replies(Reply(pieces=streamed, calls=calls), Reply(pieces=streamed))
    await room.say("go")
    await until(lambda: len(matrix.model.asks) == 2)
    await matrix.settled()
    assert "No." in await room.texts()
    assert not [it.raw for it in matrix.platform.requests if WORD[:4] in it.raw]


async def test_a_deleted_preview_is_replaced_by_a_message(matrix):
    await matrix.start()
    room, go = await matrix.room(), asyncio.Event()
    matrix.model.replies(Reply(pieces=["First words here, ", go, "then the rest."]))
    await room.say("hello")
    await room.person.client.room_redact(room.id, (await room.sees("First words")).id)
    go.set()
    assert (await room.sees("the rest")).text == "First words here, then the rest."


async def test_fields_of_any_shape_stop_nothing(matrix):
    await matrix.start()
    room = await matrix.room(encrypted=True)
    matrix.model.script = echo
    for odd in (7, [[]], {"url": {}, "size": "x"}, "../..", "mxc://../x"):
        fields = ("body", "url", "file", "info", "filename", "formatted_body", "m.mentions")
        await room.person.send(room.id, dict.fromkeys(fields, odd) | {"msgtype": "m.file"})
        await room.person.send(room.id, {"msgtype": odd, "body": odd, "m.poll": odd})
    await room.say("still there?", reply_to="$" + "x" * 20_000)
    await room.sees("still there?")


@pytest.mark.paced
async def test_previews_keep_within_synapses_default_limit_and_leave_room_for_answers(matrix):
    await matrix.start()
    rooms = [await matrix.room(encrypted=it) for it in (True, False)]
    matrix.model.replies(Reply(pieces=[f"Word {n}. " for n in range(100)], gap=0.04))
    for room in rooms:
        await room.say("hello")
    answers = [await room.sees("Word 99.") for room in rooms]
    assert any(len(it.versions) > 1 for it in answers)
    await matrix.settled()  # the room can show a message before its sender hears back
    assert {it.status for it in requests(matrix, "send")} == {200}


@pytest.mark.paced
async def test_an_answer_past_synapses_default_limit_waits_and_arrives_whole(matrix):
    await matrix.start(platform={"file_over": 10**6, "streaming": False})
    room = await matrix.room()
    matrix.model.replies("\n\n".join(f"Part {n}. {'word ' * 1400}" for n in range(11)))
    await room.say("hello")
    await room.sees("Part 10.")
    assert [it.split(".")[0] for it in await room.texts()] == [f"Part {n}" for n in range(11)]
    assert 1 <= len(matrix.platform.refused) <= 3
    matrix.platform.refused.clear()
