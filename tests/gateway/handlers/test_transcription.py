import re
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.fakes.server import serving
from tests.gateway.chatting import heard

TAKEN = ("flac", "m4a", "mp3", "mp4", "ogg", "wav", "webm")


async def transcribe(request):
    """Go by the name's ending as services do, and give that ending as the transcript."""
    file = (await request.post())["file"]
    file.file.close()
    ending = file.filename.rpartition(".")[2]
    return web.json_response({"text": ending}, status=200 if ending in TAKEN else 400)


@pytest.fixture
async def speech():
    service = SimpleNamespace(routes=lambda: [web.post("/audio/transcriptions", transcribe)])
    async with serving(service) as url:
        yield {"transcription": {"base_url": url}}


async def test_audio_is_sent_under_the_name_of_its_real_type(each, speech):
    await each.start(speech)
    for file, ending in [
        (("talk.mp3", "audio/mpeg", b"ID3\4\0\0"), "mp3"),
        (("memo.m4a", "audio/x-m4a", b"\0\0\0\x18ftypM4A \0\0\0\0M4A mp42"), "m4a"),
        (("call.opus", "audio/opus", b"OggS\0\2"), "ogg"),
        (("wrong.mp3", "audio/mpeg", b"RIFF\0\0\0\0WAVEfmt "), "wav"),
        (("song.flac", "application/octet-stream", b"fLaC\0\0"), "flac"),
        (("clip.webm", "audio/webm", b"no known start"), "webm"),
    ]:
        await each.ask("", file=file)
        assert f"[Transcript of {file[0]!r}" in heard(each)[-1]
        assert heard(each)[-1].endswith(f"] {ending}")


async def test_a_type_that_the_service_refuses_is_named(world, speech):
    await world.start(speech)
    [notice] = await world.ask("", file=("call.amr", "audio/amr", b"#!AMR\n" + bytes(20)))
    assert notice == "I could not transcribe that audio file: the service refused this .amr file."


async def test_an_audio_file_is_kept_for_tools_where_nothing_transcribes_it(each):
    await each.start()
    notice, _ = await each.ask("convert it", file=("talk.mp3", "audio/mpeg", b"ID3\4\0\0"))
    assert notice == "I can't listen to audio files: transcription is not set up."
    assert re.search(r"kept at \S+/talk.mp3", heard(each)[-1])
