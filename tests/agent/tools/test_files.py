import asyncio
import os

import pytest

from agent.tools.builtin.folder import Folder


async def test_files_can_be_written_edited_found_read_and_sent(bench):
    bench.load()
    await bench.call("write_file", {"path": "notes/a.txt", "content": "one\nTwo\n"})
    await bench.call("edit_file", {"path": "notes/a.txt", "old": "one", "new": "1"})
    assert await bench.json("read_file", {"path": "notes/a.txt"}) == {"content": "1\nTwo\n"}
    assert await bench.json("list_files") == {"entries": ["notes/"]}
    assert await bench.json("search_files", {"text": "two"}) == {"matches": ["notes/a.txt:2: Two"]}
    sent = await bench.call("send_file", {"path": str(bench.workspace / "notes/a.txt")})
    assert sent.files == (("a.txt", b"1\nTwo\n"),)
    twice = {"path": "notes/a.txt", "old": "\n", "new": ""}
    assert "occurs 2 times" in await bench.error("edit_file", twice)
    assert "No such file" in await bench.error("read_file", {"path": "b.txt"})
    assert "No such file" in await bench.error("search_files", {"text": "a", "path": "nowhere"})


async def test_a_long_file_is_read_in_pages(bench):
    text = bench.write("workspace/log", "".join(f"{n}\n" for n in range(4000))).read_text()
    bench.load()
    first = await bench.json("read_file", {"path": "log"})
    rest = await bench.json("read_file", {"path": "log", "offset": first["next_offset"]})
    assert first["content"] + rest["content"] == text


async def test_edits_made_side_by_side_all_land(bench):
    path = bench.write("workspace/a", "abcdefgh")
    bench.load()
    edits = ({"path": "a", "old": letter, "new": letter.upper()} for letter in "abcdefgh")
    await asyncio.gather(*(bench.call("edit_file", edit) for edit in edits))
    assert path.read_text() == "ABCDEFGH"


@pytest.mark.parametrize(
    "path", ["../.env", "{home}/.env", "link", "up/.env", "dangling", "hard", "fifo", "loop", "a\0"]
)
async def test_no_path_leads_out_of_the_workspace(bench, path):
    env = bench.write(".env", "private")
    (bench.workspace / "link").symlink_to(env)
    (bench.workspace / "up").symlink_to(bench.home)
    (bench.workspace / "dangling").symlink_to(bench.home / "config.yaml")
    (bench.workspace / "loop").symlink_to("loop")
    (bench.workspace / "hard").hardlink_to(env)
    os.mkfifo(bench.workspace / "fifo")
    bench.load(send_binary_files=True)
    where = {"path": path.format(home=bench.home)}
    assert await bench.error("read_file", where)
    assert await bench.error("send_file", where)
    assert await bench.error("write_file", {**where, "content": "x"})
    assert await bench.json("search_files", {"text": "private"}) == {"matches": []}
    assert env.read_text() == "private"
    assert not (bench.home / "config.yaml").exists()


async def test_a_link_made_after_the_check_is_not_followed(bench, monkeypatch):
    bench.write(".env", "private")
    resolve = Folder.resolve

    def resolve_then_link(folder, path):
        target = resolve(folder, path)
        (bench.workspace / "up").symlink_to(bench.home)
        return target

    monkeypatch.setattr(Folder, "resolve", resolve_then_link)
    bench.load()
    assert "directory" in await bench.error("read_file", {"path": "up/.env"})


async def test_a_workspace_around_the_home_does_not_expose_it(bench, monkeypatch):
    bench.write(".env", "private")
    monkeypatch.setenv("SOME_TOKEN_FILE", str(bench.write("../token", "private")))
    (bench.home / "config.yaml").symlink_to(bench.write("../dotfiles.yaml", "private"))
    bench.write("../mine.txt", "public")
    bench.load(workspace="..")
    for path in ("home/.env", "token", "dotfiles.yaml"):
        assert "Sluice's own" in await bench.error("read_file", {"path": path})
    assert await bench.error("write_file", {"path": "home/hooks/a.py", "content": ""})
    assert await bench.json("list_files") == {"entries": ["mine.txt"]}


@pytest.mark.parametrize("workspace", [".", "hooks", "tools/inner"])
async def test_a_workspace_among_sluices_own_files_turns_the_tools_off(bench, workspace):
    assert "tools.workspace" in bench.load(workspace=workspace).problems[0]
    assert await bench.offered() == ["web_fetch"]


async def test_each_guest_has_a_folder_of_their_own(bench):
    bench.write("workspace/owners.txt", "private")
    bench.load()
    ann, bob = (bench.caller("files", owner=False, user=name) for name in ("ann", "bob"))
    await bench.call("write_file", {"path": "a", "content": "x"}, caller=ann)
    assert await bench.json("list_files", caller=ann) == {"entries": ["a"]}
    assert await bench.json("list_files", caller=bob) == {"entries": []}
    for path in ("../ann/a", "../../owners.txt"):
        assert "outside" in await bench.error("read_file", {"path": path}, caller=bob)
    for user in ("", ".."):
        assert await bench.error("list_files", caller=bench.caller(owner=False, user=user))


@pytest.mark.parametrize(
    ("encoding", "text", "new"),
    [
        ("utf-8", "\ufeffcafé\r\nOLD\r\n", "🌲"),
        ("utf-16-le", "\ufeffcafé\r\nOLD\r\n", "🌲"),
        ("utf-16-be", "\ufeffcafé\r\nOLD\r\n", "🌲"),
        ("cp1251", "Отчёт о продажах: OLD\r\n", "готов"),
        ("cp1252", "Größe und Preis: OLD\r\n", "20 €"),
        ("shift_jis", "これは売上報告書です。OLD\r\n", "東京"),
    ],
)
async def test_a_file_is_read_in_its_encoding_and_an_edit_keeps_that(bench, encoding, text, new):
    path = bench.workspace / "a.txt"
    path.write_bytes(text.encode(encoding))
    bench.load()
    assert await bench.json("read_file", {"path": "a.txt"}) == {"content": text.lstrip("\ufeff")}
    await bench.call("edit_file", {"path": "a.txt", "old": "OLD", "new": new})
    assert path.read_bytes() == text.replace("OLD", new).encode(encoding)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ("Отчёт о продажах: OLD".encode("cp1251"), "has no '東'"),
        ("これは売上報告書です。OLD".encode("cp932") + b"\x87\x90", "would alter other text"),
        (b"OLD\0\1\2", "is not text"),
    ],
)
async def test_an_edit_that_would_damage_a_file_is_refused(bench, data, reason):
    path = bench.workspace / "a.txt"
    path.write_bytes(data)
    bench.load()
    assert reason in await bench.error("edit_file", {"path": "a.txt", "old": "OLD", "new": "東"})
    assert path.read_bytes() == data
