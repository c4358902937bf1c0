"""`search_documents`."""

import asyncio
import os

from tests.fakes.chat import until
from tests.fakes.documents import pdf, word
from tests.gateway.chatting import in_group, open_group, use
from tests.gateway.search.searching import MANY_MESSAGES, indexed, look_up
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

FOR_GUESTS = {"agent": {"guest_toolsets": ["documents"]}}
OWN_TOOL = """
from agent.tools import registry
registry.register("search_documents", "mine", {"description": "Mine."}, lambda args, **_: "mine")
"""


async def is_offered(world, user=OWNER, **how):
    world.model.replies("Hello.")
    await world.ask("hello", user, **how)
    return "search_documents" in str(world.model.asks[-1].body.get("tools"))


async def test_a_guest_finds_each_format_with_its_file_and_page(either):
    files = {
        "documents/help/faq.md": "# Returns\n\nThey are free.\n\n# Hours\n\nWe open at nine.",
        "documents/page.html": "<html><script>nothing()</script><p>Parking is behind.</p></html>",
    }
    await either.start(FOR_GUESTS, files, open_group(either))
    (either.home / "documents/terms.pdf").write_bytes(pdf("Welcome.", "The warranty is long."))
    (either.home / "documents/staff.docx").write_bytes(word("Ines repairs the bicycles."))

    async def best(query):
        return (await look_up(either, query, GUEST, in_group(either)))[0]

    assert await best("How long is the warranty?") == {
        "file": "terms.pdf",
        "where": "page 2",
        "text": "The warranty is long.",
    }
    assert (await best("Who can repair a bicycle?"))["file"] == "staff.docx"
    assert await best("where do I park") == {"file": "page.html", "text": "Parking is behind."}
    assert "We open at nine." in (await best("What are your opening hours?"))["text"]


async def test_the_next_search_follows_a_change_and_the_old_text_leaves_the_index(either):
    await either.start(files={"documents/a.txt": "The fee is 10.", "documents/b.txt": "No fee."})
    assert len(await look_up(either, "fee")) == 2
    changed = either.home / "documents/a.txt"
    before = changed.stat()
    changed.write_text("The fee is 20.")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    (either.home / "documents/b.txt").unlink()
    assert await look_up(either, "fee") == [{"file": "a.txt", "text": "The fee is 20."}]
    assert await either.query("SELECT text FROM search_passages") == [{"text": "The fee is 20."}]
    changed.unlink()
    await indexed(either, 0)
    assert not await is_offered(either)


async def test_what_is_hidden_unreadable_or_outside_is_left_out_and_logged(world, caplog):
    files = {"documents/a.txt": "Open secret.", "documents/.draft": "secret", "own.txt": "secret"}
    await world.start(files=files)
    (world.home / "documents/link.txt").symlink_to(world.home / "own.txt")
    (world.home / "documents/broken.pdf").write_bytes(b"%PDF-1.4 secret")
    assert [it["file"] for it in await look_up(world, "secret")] == ["a.txt"]
    world.node.indexer.wake.set()
    await until(lambda: "documents/link.txt" in caplog.text)
    assert "documents/broken.pdf" in caplog.text


async def test_no_tool_can_change_the_documents(world):
    await world.start({"tools": {"workspace": ".."}}, {"documents/a.txt": "Kept."})
    assert "error" in await use(world, "write_file", path="home/documents/a.txt", content="Gone.")
    assert (world.home / "documents/a.txt").read_text() == "Kept."


async def test_a_long_attachment_is_searchable_to_its_end_by_its_sender_alone(either):
    limits = {"limits": {"message_chars": 1000} | MANY_MESSAGES["limits"]}
    await either.start({"agent": {"toolsets": ["documents"]}} | limits, platform=open_group(either))
    assert not await is_offered(either)
    rows = "".join(f"{n},part-{n},{n % 97}\n" for n in range(3000))
    await either.ask("here", file=("stock.csv", "text/csv", f"id,name,left\n{rows}".encode()))
    told = either.model.asks[-1].last_user
    assert "search_documents covers all of it" in told and "read_file" not in told
    await either.ask("/new")
    assert await is_offered(either)
    best = (await look_up(either, "How many of part-2999 are left?"))[0]
    assert best["attachment"] == "stock.csv"
    assert best["text"].startswith("id,name,left\n") and best["text"].endswith("2999,part-2999,89")
    for user, how in ((OTHER_OWNER, {}), (OWNER, in_group(either))):
        assert not await is_offered(either, user, **how)
        assert await look_up(either, "part-2999", user, how) == []


async def test_an_attachment_that_a_search_left_half_done_is_finished_in_the_background(
    world, monkeypatch
):
    def first_batch_only(_):
        answers = iter([True, True])
        return lambda: asyncio.sleep(0, next(answers, False))

    monkeypatch.setattr("gateway.search.indexing.within", first_batch_only)
    monkeypatch.setattr("gateway.search.background.BUSY_SECONDS", 0)
    await world.start()
    text = "".join(f"# Part {n}\n\nText.\n\n" for n in range(100))
    await world.ask("here", file=("a.md", "text/plain", text.encode()))
    assert "not indexed yet" in await use(world, "search_documents", query="99")
    await indexed(world, 100)
    assert "# Part 99" in (await look_up(world, "99"))[0]["text"]


async def test_members_of_a_shared_session_do_not_find_each_others_files(world):
    await world.start(FOR_GUESTS, platform=open_group(world, shared_session=True))
    group = in_group(world)
    await world.ask("mine", GUEST, file=("a.txt", "text/plain", b"My salary."), **group)
    assert len(await look_up(world, "salary", GUEST, group)) == 1
    assert await look_up(world, "salary", OWNER, group) == []


async def test_an_operators_own_tool_of_that_name_wins(world):
    await world.start(files={"tools/mine.py": OWN_TOOL, "documents/a.txt": "Text."})
    assert await use(world, "search_documents") == "mine"
    assert world.node.config.toolbox.problems == []


async def test_with_documents_the_first_request_is_still_under_six_kilobytes(world):
    await world.start(files={"documents/a.txt": "Text."})
    assert await is_offered(world)
    assert world.model.asks[0].size < 6000
