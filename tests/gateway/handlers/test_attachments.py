import base64

import pytest

from tests.adapters.bots import on
from tests.fakes.chat import Fault
from tests.fakes.documents import pdf, word
from tests.fakes.model import Reply
from tests.gateway.chatting import heard, requests
from tests.gateway.world import GUEST

JPEG, PNG = b"\xff\xd8\xff a photo", b"\x89PNG\r\n\x1a\n\0\0 a chart"
PHOTO, VOICE = ("photo.jpg", "image/jpeg", JPEG), ("voice.ogg", "audio/ogg", b"OggS")


async def test_a_photo_goes_to_the_model_as_an_image(each):
    await each.start()
    assert await each.ask("", file=PHOTO) == ["ready"]
    assert base64.b64encode(JPEG).decode() in str(each.model.asks[0].messages)


async def test_a_question_in_reply_to_a_photo_brings_the_photo(each):
    await each.start()
    group = each.platform.group
    photo = await each.say("", GUEST, chat=group, file=PHOTO)
    await each.ask("what is this?", chat=group, mention=True, reply_to=photo)
    assert base64.b64encode(JPEG).decode() in str(each.model.asks[0].messages)


async def test_a_model_without_vision_answers_and_the_user_is_told(world):
    await world.start()
    world.model.replies(Reply("no image input", status=400), "I cannot see it.")
    answer, notice = await world.ask("look", file=PHOTO)
    assert answer == "I cannot see it."
    assert "could not take the image" in notice


async def test_text_files_and_pdfs_are_read_and_no_name_becomes_a_path(each):
    await each.start()
    before = set(each.home.parent.rglob("*"))
    for file in [
        ("../../notes.txt", "text/plain", "café au lait".encode()),
        ("windows.txt", "text/plain", "café au lait".encode("utf-16")),
        ("old.csv", "text/csv", "café au lait".encode("cp1252")),
        ("marked.csv", "text/csv", "café au lait".encode("utf-8-sig")),
        ("menu.pdf", "application/pdf", pdf("au lait")),
    ]:
        assert await each.ask("read this", file=file) == ["ready"]
        assert heard(each)[-1].endswith("au lait" if file[0] == "menu.pdf" else "café au lait")
    saved = [it for it in set(each.home.parent.rglob("*")) - before if it.suffix == ".txt"]
    assert [it.parents[2] for it in saved] == [each.home / "workspace/.attachments"] * 2


async def test_a_voice_note_is_transcribed(each):
    await each.start({"transcription": {"base_url": f"{each.url}/v1"}})
    each.model.transcript = "buy milk"
    await each.ask("", file=VOICE)
    assert heard(each) == ["[Voice note] buy milk"]


async def test_a_failed_transcription_gets_a_sentence(world):
    await world.start({"transcription": {"base_url": f"{world.url}/missing"}})
    assert await world.ask("", file=VOICE) == ["I could not transcribe that voice note."]


async def test_what_cannot_be_read_gets_a_sentence_and_costs_no_model_call(each):
    await each.start()
    for how, sentence in [
        ({"file": VOICE}, "transcription is not set up"),
        ({"file": ("a.zip", "application/zip", b"PK\3\4\0\0")}, "can't read that file"),
        ({"file": ("a.pdf", "application/pdf", b"%PDF-1.4 torn")}, "could not read that PDF"),
        ({"file": ("scan.pdf", "application/pdf", pdf(""))}, "no text"),
        ({"sticker": {}, "sticker_items": [{}]}, "can't read a sticker"),
    ]:
        [notice] = await each.ask("", **how)
        assert sentence in notice
    assert each.model.asks == []


async def test_the_words_beside_an_unreadable_file_are_answered_after_the_sentence(each):
    await each.start()
    each.model.replies(Reply(pieces=["An ", "answer."], gap=0.03))
    notice, answer = await each.ask("and this?", file=VOICE)
    assert ("voice notes" in notice, answer) == (True, "An answer.")


async def test_a_files_size_is_checked_before_it_is_downloaded(each):
    await each.start({"limits": {"attachment_bytes": 10}})
    [notice] = await each.ask("", file=("big.txt", "text/plain", b"x" * 11))
    assert "too large" in notice
    assert requests(each, "download", "getFile") == []


async def test_a_long_file_is_cut_and_the_user_is_told(world):
    await world.start({"limits": {"message_chars": 100}})
    notice, _ = await world.ask("", file=("long.txt", "text/plain", b"y" * 500))
    assert notice == "I read only the first 100 characters of that file, which has 500."
    assert "first 100 of the 500 characters of 'long.txt'" in heard(world)[0]
    assert "y" * 100 in heard(world)[0] and "y" * 101 not in heard(world)[0]


async def test_a_download_that_fails_for_good_gets_a_sentence(each):
    await each.start()
    each.platform.fault = on("download", Fault(404), times=9)
    assert "could not download" in (await each.ask("", file=PHOTO))[0]


@pytest.mark.parametrize("opted_in", [False, True])
async def test_the_agent_sends_text_files_and_others_only_by_opt_in(each, opted_in):
    await each.start(
        {"tools": {"send_binary_files": opted_in}}, {"workspace/notes.txt": "Some notes."}
    )
    (each.home / "workspace/chart.png").write_bytes(PNG)
    calls = [("send_file", {"path": name}) for name in ("notes.txt", "chart.png")]
    each.model.replies(Reply(calls=calls), "Sent.")
    await each.ask("send both")
    sent = [it.file for it in each.chat().messages.values() if it.file]
    assert sent == [("notes.txt", b"Some notes."), *[("chart.png", PNG)] * opted_in]


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "Отчёт о продажах"), ("shift_jis", "これは売上報告書です。")]
)
async def test_a_text_file_in_a_code_page_is_read_with_the_right_letters(world, encoding, text):
    await world.start()
    await world.ask("read this", file=("a.txt", "text/plain", text.encode(encoding)))
    assert heard(world)[-1].endswith(text)


async def test_a_word_file_gives_its_text(world):
    await world.start()
    await world.ask("", file=("lease.docx", "application/octet-stream", word("The rent is 900.")))
    assert "The rent is 900." in heard(world)[-1]


async def test_the_model_and_the_user_both_learn_why_a_file_was_not_read(world):
    await world.start()
    file = ("pay.pdf", "application/pdf", pdf("pay", password="open"))
    notice, _ = await world.ask("sum it up", file=file)
    assert notice == "I could not read that PDF: it is protected by a password."
    assert notice in heard(world)[-1]


async def test_the_user_is_told_which_pages_had_no_text(world):
    await world.start()
    notice, _ = await world.ask("", file=("a.pdf", "application/pdf", pdf("one", None, "three")))
    assert notice == "I found no text on page 2 of that file."


async def test_a_file_under_a_command_is_not_passed_over_in_silence(each):
    await each.start()
    unread, done = await each.ask("/new", file=("a.txt", "text/plain", b"notes"))
    assert "I have not read that one" in unread and done == "Started a new conversation."
