"""How the file tools and the terminal read documents, code pages and their caller's attachments."""

import pytest

from tests.agent.tools.processes import needs_sandbox
from tests.fakes.documents import pdf, word

ANNS = ".attachments/ann/s1/a.txt"


@pytest.fixture(params=["owner", "guest"])
def ann(request, bench):
    """A caller who has sent a file here. She has sent one elsewhere too, and so has Bob here."""
    bench.write(f"workspace/{ANNS}", "mine")
    bench.write("workspace/.attachments/ann/s2/b.txt", "SECRET")
    bench.write("workspace/.attachments/bob/s1/b.txt", "SECRET")
    bench.load()
    return {"caller": bench.caller(owner=request.param == "owner", user="ann", session="s1")}


async def test_callers_can_list_find_read_and_send_what_they_attached(bench, ann):
    assert await bench.json("list_files", **ann) == {"entries": [".attachments/"]}
    assert await bench.json("list_files", {"path": ".attachments/"}, **ann) == {"entries": [ANNS]}
    found = await bench.json("search_files", {"text": "e"}, **ann)
    assert found == {"matches": [f"{ANNS}:1: mine"]}
    for path in (ANNS, f"workspace/{ANNS}", "./.attachments/a.txt"):
        assert await bench.json("read_file", {"path": path}, **ann) == {"content": "mine"}
    assert (await bench.call("send_file", {"path": ANNS}, **ann)).files == (("a.txt", b"mine"),)


async def test_no_path_opens_another_persons_or_another_sessions_attachment(bench, ann):
    for other in ("bob/s1/b.txt", "ann/s2/b.txt"):
        assert (bench.workspace / ".attachments" / other).exists()
        for start in ("", "x/../", "../../", f"{bench.workspace}/", ".attachments/../../../"):
            assert await bench.error("read_file", {"path": f"{start}.attachments/{other}"}, **ann)


async def test_attachments_are_read_only(bench, ann):
    assert "read-only" in await bench.error("write_file", {"path": ANNS, "content": ""}, **ann)
    edit = {"path": ANNS, "old": "mine", "new": ""}
    assert "read-only" in await bench.error("edit_file", edit, **ann)


@needs_sandbox
async def test_a_command_reads_only_its_callers_attachments_and_changes_none(bench, ann):
    command = f"rm -rf .attachments 2>/dev/null; find .attachments -type f; cat {ANNS}"
    assert (await bench.json("terminal", {"command": command}, **ann))["output"] == f"{ANNS}\nmine"


async def test_documents_in_the_workspace_are_read_and_searched_by_page(bench):
    (bench.workspace / "a.docx").write_bytes(word("The rent"))
    (bench.workspace / "b.pdf").write_bytes(pdf("Cover", "More rent"))
    (bench.workspace / "c.pdf").write_bytes(pdf("rent", password="open"))
    bench.load()
    assert await bench.json("read_file", {"path": "a.docx"}) == {"content": "The rent"}
    found = await bench.json("search_files", {"text": "rent"})
    assert found == {"matches": ["a.docx:1: The rent", "b.pdf:page 2: More rent"]}
    assert "password" in await bench.error("read_file", {"path": "c.pdf"})


async def test_a_web_page_is_read_as_source_so_that_it_can_be_edited(bench):
    bench.write("workspace/index.html", "<p>Hi</p>")
    bench.load()
    assert await bench.json("read_file", {"path": "index.html"}) == {"content": "<p>Hi</p>"}


async def test_a_match_far_into_a_long_file_has_its_true_line_number(bench):
    bench.write("workspace/log", "a line\n" * 100_000 + "needle\n")
    bench.load()
    assert await bench.json("search_files", {"text": "needle"}) == {
        "matches": ["log:100001: needle"]
    }


async def test_a_leading_workspace_is_forgiven_unless_it_names_a_real_folder(bench):
    bench.load()
    await bench.call("write_file", {"path": "workspace/a", "content": "top"})
    assert await bench.json("list_files", {"path": "/workspace"}) == {"entries": ["a"]}
    bench.write("workspace/workspace/b", "nested")
    assert await bench.json("read_file", {"path": "workspace/a"}) == {"content": "top"}
    assert await bench.json("read_file", {"path": "workspace/b"}) == {"content": "nested"}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
@pytest.mark.parametrize("times", [1, 900], ids=["whole", "cut"])
async def test_a_commands_output_has_the_right_letters(bench, encoding, times):
    (bench.workspace / "a").write_bytes(("." + "Отчёт о продажах" * times + ".").encode(encoding))
    bench.load(terminal={"unconfined": True})
    output = (await bench.json("terminal", {"command": "cat a"}))["output"]
    assert output.startswith(".Отчёт о продажах") and output.endswith("Отчёт о продажах.")
    assert "\ufffd" not in output


async def test_a_stray_byte_in_a_commands_output_spoils_no_other_line(bench):
    (bench.workspace / "a").write_bytes(b"\xff bad\n" + "Отчёт о продажах\n".encode())
    bench.load(terminal={"unconfined": True})
    output = (await bench.json("terminal", {"command": "cat a"}))["output"]
    assert output.endswith(" bad\nОтчёт о продажах\n")
