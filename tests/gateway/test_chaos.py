"""Short forms of `make chaos` and `make soak`, and proof that their checkers can fail."""

import pytest

from checks import soak
from checks.chaos.report import Report, read_chat
from checks.chaos.run import Plan, chaos
from checks.chaos.script import paragraph
from checks.load import staged
from gateway.delivery.exit import RESENT

# Recovery broken from outside: work that a crash interrupted is dropped without a word.
FORGETFUL = """
from gateway.store import inbox
from gateway.work import worker

run = worker.run

async def forgetful(services, config, claim, session, make):
    if claim.work.crashes:
        await claim.commit(lambda tx, _: inbox.remove(tx, claim.work, 0), releases=True)
    else:
        await run(services, config, claim, session, make)

worker.run = forgetful
"""
# Or it starts again from its beginning, as though no step had been committed.
HASTY = """
from msgspec.structs import replace
from gateway.store import history
from gateway.work import worker

run = worker.run

async def from_the_start(services, config, claim, session, make):
    if claim.work.progress:
        await claim.commit(lambda tx, _: history.undo(tx, claim.work.session, claim.work.turn))
        claim.work = replace(claim.work, progress=None)
    await run(services, config, claim, session, make)

worker.run = from_the_start
"""
LENIENT = """
from gateway.store.review_types import Ruling

Ruling.releases = True
"""
GULLIBLE = """
from gateway.store import arrivals

first_sight = arrivals.first_sight
arrivals.first_sight = lambda *it: first_sight(*it) or it[2].sender.startswith("trigger:")
"""
# Or a turn forgets which of its tasks' results it has had.
REPETITIVE = """
from gateway.handlers.delegation import Delegator

settle = Delegator.settle

def settle_all(self, commit):
    self._journal.progress.results_taken = ()
    settle(self, commit)

Delegator.settle = settle_all
"""
SET_ASIDE = "I crashed 4 times while working on that, so I have set it aside."


async def short(plan, files=None, forks=True):
    async with staged("telegram", "discord") as world:
        world.write(files or {})
        world.forks = forks
        return await chaos(plan, world)


async def test_the_promises_hold_through_kills_and_faults():
    report = await short(
        Plan(messages=50, chats=10, cases={"reviews": 12}, kills=3, pause=0.3, hang=0.5),
        forks=False,
    )
    assert not report.failures, str(report)
    assert report.counts["answered"] == 50
    assert report.counts["reviews and approvals decided"] >= 9  # a kill can cut a call off first


@pytest.mark.parametrize(
    ("broken", "found"),
    [(FORGETFUL, "lost"), (HASTY, "tool ran twice")],
    ids=["forgetful", "hasty"],
)
async def test_chaos_fails_when_recovery_is_broken(broken, found):
    plan = Plan(messages=16, chats=4, cases={}, kills=1, pause=0.3, fault_rate=0, silence=2)
    assert found in (await short(plan, {"tools/broken.py": broken})).failures


async def test_chaos_fails_when_a_rejection_counts_as_an_approval():
    plan = Plan(
        messages=2, chats=2, cases={"reviews": 12}, kills=1, pause=0.3, fault_rate=0, silence=2
    )
    failures = (await short(plan, {"tools/broken.py": LENIENT})).failures
    assert {"unapproved text shown", "unapproved text read"} <= set(failures)


async def test_tasks_report_once_through_kills_and_chaos_notices_if_they_do_twice():
    plan = Plan(messages=2, chats=2, cases={"tasks": 8}, kills=1, pause=0.3, fault_rate=0)
    report = await short(plan)
    assert not report.failures, str(report)
    assert sum(n for name, n in report.counts.items() if name.startswith("tasks finished")) == 10
    assert "unmarked repeat" in (await short(plan, {"tools/broken.py": REPETITIVE})).failures


async def test_posts_arrive_once_through_kills_and_chaos_notices_if_repeats_get_in():
    plan = Plan(messages=2, chats=2, cases={"triggers": 6}, kills=1, pause=0.3, fault_rate=0)
    report = await short(plan)
    assert (report.failures, report.counts["posts arrived"]) == ({}, 6)
    failures = (await short(plan, {"tools/broken.py": GULLIBLE})).failures
    assert {"unmarked repeat", "tool ran twice"} <= set(failures)


@pytest.mark.parametrize(
    ("texts", "failures"),
    [
        ([paragraph(1, 0), paragraph(2, 0)], set()),
        ([SET_ASIDE, paragraph(2, 0)], set()),
        ([paragraph(1, 0), paragraph(1, 0) + RESENT, paragraph(2, 0)], set()),
        ([paragraph(1, 0), paragraph(1, 0), paragraph(2, 0)], {"unmarked repeat"}),
        ([paragraph(2, 0), paragraph(1, 0)], {"out of order"}),
        ([paragraph(1, 0)[:20], paragraph(2, 0)], {"lost"}),
        ([paragraph(2, 0), SET_ASIDE], {"lost"}),
        ([SET_ASIDE, f"{SET_ASIDE} {RESENT}"], {"lost"}),
    ],
)
def test_the_checker_tells_a_sound_chat_from_a_faulty_one(texts, failures):
    report = Report()
    read_chat(report, "telegram", {1: "plain", 2: "plain"}, texts)
    assert set(report.failures) == failures


def test_the_soak_tells_a_warm_up_from_a_leak():
    level = {"memory MB": 90, "threads": 9, "sockets": 9}
    samples = [level | {"tasks": n, "memory MB": min(60 + 10 * n, 90)} for n in range(20)]
    assert soak.growth(samples) == {"memory MB": 0, "tasks": 10, "threads": 0, "sockets": 0}
