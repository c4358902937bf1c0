import json
import re
import shutil

import pytest

from gateway.schedule import DAY
from gateway.store import attachments, retention
from tests.fakes.model import Reply
from tests.gateway.chatting import heard, in_group, open_group
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER


def kept(world):
    return sorted(it.name for it in world.home.glob("workspace/.attachments/*/*/*"))


async def attach(world, name, data=b"text", user=OWNER, **how):
    """Return the path that the model is told."""
    world.model.replies("ready")
    await world.ask("", user, file=(name, "text/plain", data), **how)
    return re.search(r"kept at (\S+)\]", heard(world)[-1])[1]


async def read_file(world, user, how=None, **arguments):
    world.model.replies(Reply(calls=[("read_file", arguments)]), "Done.")
    await world.ask("open it", user, **(how or {}))
    return json.loads(world.model.asks[-1].messages[-1]["content"])


async def prune(world, days=0):
    services = world.node.services
    now = services.clock.now() + days * DAY
    await retention.prune_attachments(services.db, world.node.config.config, now)


async def test_the_rest_of_a_long_file_is_where_the_model_is_told_after_a_restart_too(each):
    await each.start({"limits": {"message_chars": 100}})
    path = await attach(each, "long.txt", b"a" * 100 + b"the rest")
    offset = int(re.search(r"offset (\d+)", heard(each)[-1])[1])
    await each.restart()
    assert await read_file(each, OWNER, path=path, offset=offset) == {"content": "the rest"}


@pytest.mark.parametrize("sender", [GUEST, OWNER])
async def test_in_a_shared_session_a_file_opens_for_its_sender_alone(world, sender):
    shared, here = open_group(world, shared_session=True), in_group(world)
    await world.start({"agent": {"guest_toolsets": ["files"]}}, platform=shared)
    path = await attach(world, "cv.txt", user=sender, **here)
    for user in (GUEST, OWNER):
        assert ("content" in await read_file(world, user, here, path=path)) == (user == sender)


async def test_a_file_sent_in_private_does_not_open_in_a_group(world):
    await world.start(platform=open_group(world))
    path = await attach(world, "cv.txt")
    assert "error" in await read_file(world, OWNER, in_group(world), path=path)


async def test_nothing_is_kept_for_someone_without_a_tool_that_could_open_it(world):
    await world.start(platform=open_group(world))
    await world.ask("", GUEST, file=("cv.txt", "text/plain", b"text"), **in_group(world))
    assert (kept(world), "kept at" in heard(world)[-1]) == ([], False)


async def test_a_file_that_cannot_be_read_is_still_kept_for_the_terminal(world):
    await world.start()
    await world.ask("unpack this", file=("a.gz", "application/gzip", b"\x1f\x8b\0"))
    path = re.search(r"kept at (\S+)\]", heard(world)[-1])[1]
    assert (world.home / "workspace" / path).read_bytes() == b"\x1f\x8b\0"


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("../../config.yaml", "config.yaml"),
        ("C:\\Users\\ann\\Отчёт за май.txt", "Отчёт_за_май.txt"),
        ("-rf $(id);\n.txt", "rf___id___.txt"),
        ("..", "file"),
        ("я" * 300 + ".txt", "я" * 60 + ".txt"),
    ],
    ids=["parents", "windows", "shell", "dots", "long"],
)
async def test_a_name_is_made_harmless(world, name, saved):
    await world.start()
    await attach(world, name)
    assert kept(world) == [saved]


async def test_a_new_version_keeps_the_old_one_and_a_repeat_is_kept_once(world):
    await world.start()
    first, second, again = [await attach(world, "a.txt", it) for it in (b"one", b"two", b"one")]
    assert (first == again != second, kept(world)) == (True, ["a-2.txt", "a.txt"])


async def test_a_person_over_their_quota_loses_their_own_oldest_file_and_is_told(world):
    await world.start({"limits": {"attachment_bytes": 4}})
    await attach(world, "other", user=OTHER_OWNER)
    for number in range(10):
        await attach(world, f"{number}")
    notice, _ = await world.ask("", file=("new", "text/plain", b"text"))
    assert "deleted the oldest 1 of the files" in notice
    assert kept(world) == [*"123456789", "new", "other"]


async def test_on_a_nearly_full_disk_a_file_is_read_and_not_kept(world, monkeypatch):
    monkeypatch.setattr(attachments, "RESERVED_BYTES", shutil.disk_usage(world.home.parent).total)
    await world.start()
    notice, _ = await world.ask("", file=("a.txt", "text/plain", b"text"))
    assert notice == "I could not keep that file for later: the disk is nearly full."
    assert (kept(world), heard(world)[-1].endswith("text")) == ([], True)


async def test_files_expire_with_history(world):
    await world.start({"storage": {"history_days": 10}})
    await attach(world, "a.txt")
    await prune(world, days=9)
    assert kept(world) == ["a.txt"]
    await prune(world, days=11)
    assert kept(world) == []


async def test_deleting_a_session_deletes_its_files_and_no_others(world):
    await world.start()
    session = (await attach(world, "gone.txt")).split("/")[2]
    await attach(world, "stays.txt", user=OTHER_OWNER)
    await world.sluice("sessions", "delete", session, "--yes")
    assert kept(world) == ["stays.txt"]


async def test_files_that_outlived_their_session_are_pruned(world):
    await world.start()
    await attach(world, "stays.txt")
    world.write({"workspace/.attachments/someone/no-session/gone.txt": "text"})
    await prune(world)
    assert kept(world) == ["stays.txt"]
