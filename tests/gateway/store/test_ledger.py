"""The ledger's sums agree with its calls, in both databases."""

import asyncio
import shutil
from datetime import UTC, datetime

import pytest

from gateway.config.settings import StorageSettings
from gateway.store import ledger, retention, schema
from gateway.store.ledger import DOLLAR, ERASED, WHOLE_BOT, LedgerEntry, Payer, Spent
from gateway.store.ledger_reports import series, totals
from gateway.store.opening import as_it_is, open_store
from gateway.store.retention import DAY
from gateway.store.sessions import new_id
from tests.gateway.outside import sql
from tests.gateway.store.make_store import STORES
from tests.postgres import fresh

SUNDAY = datetime(2030, 3, 31, 23, 30, tzinfo=UTC).timestamp()
ANN = Payer("discord:ann", "discord:dm-with-her", True)
ANN_IN_GROUP, BOB = Payer("discord:ann", "discord:group"), Payer("discord:bob", "discord:group")
ONE = Spent(1, 100, 10, 40, 5, DOLLAR)


def spend(tx, payer, at=SUNDAY, spent=ONE):
    ledger.record(tx, payer, [LedgerEntry(new_id(), at, "model", spent)])


async def calls(db, *by, **how):
    return {group: it.calls for group, it in (await db.read(totals, by, **how)).items()}


async def test_calls_that_are_recorded_at_once_or_twice_each_count_once(db):
    entries = [LedgerEntry(f"call-{number}", SUNDAY, "model", ONE) for number in range(30)]
    writes = (db.write(ledger.record, ANN, [it]) for it in entries * 2)
    await asyncio.gather(*writes, *(db.write(spend, BOB) for _ in range(10)))
    today = await db.read(ledger.today, [ANN.person, WHOLE_BOT, "nobody"], SUNDAY)
    assert today == [sum([ONE] * times, Spent()) for times in (30, 40, 0)]
    assert await db.read(totals, []) == {(): today[1]}
    assert await calls(db, "person", limit=1) == {(ANN.person,): 30}
    for start, step in ((SUNDAY - 1800, 3600), (SUNDAY, 120)):
        assert await db.read(series, start, step, 2) == [today[1], Spent()]


async def test_periods_are_those_of_utc_with_the_latest_first(db):
    for at in (SUNDAY - DAY, SUNDAY, SUNDAY + 1800):
        await db.write(spend, ANN, at)
    assert list((await calls(db, "week")).items()) == [(("2030-W14",), 1), (("2030-W13",), 2)]
    by_month = await calls(db, "month", "chat")
    assert by_month == {("2030-04", ANN.chat): 1, ("2030-03", ANN.chat): 2}
    assert await calls(db, "day", since=SUNDAY, until=SUNDAY + 1800) == {("2030-03-31",): 1}


async def test_a_detached_person_is_nowhere_and_totals_and_limits_stand(db):
    for payer in (ANN, ANN_IN_GROUP, BOB, Payer("discord:trigger:ci", ANN.chat, True)):
        await db.write(spend, payer)
    await db.write(ledger.detach, ANN.person)
    for table in ("ledger", "ledger_sums"):
        left = str(await db.read(lambda tx, table=table: tx.rows(f"SELECT * FROM {table}")))
        assert ANN.person not in left and ANN.chat not in left
    assert await calls(db, "chat") == {(ERASED,): 2, (BOB.chat,): 2}
    await db.write(spend, ANN)
    assert (await db.read(ledger.today, [ANN.person], SUNDAY))[0].calls == 3
    people = await calls(db, "person")
    assert (people[ERASED,], people[ANN.person,], sum(people.values())) == (2, 1, 5)


async def test_detaching_one_user_of_the_api_leaves_its_chat_to_the_others(db):
    for person in ("api:ann", "api:bob"):
        await db.write(spend, Payer(person, "api", True))
    await db.write(ledger.detach, "api:ann")
    assert await calls(db, "person", "chat") == {(ERASED, "api"): 1, ("api:bob", "api"): 1}


async def test_sums_outlast_a_short_history(db):
    await db.write(spend, ANN)
    for days, left in ((395, {(ANN.person,): 1}), (398, {})):
        await db.write(retention.prune, StorageSettings(history_days=7), SUNDAY + days * DAY)
        assert await calls(db, "person") == left
    assert await db.read(series, SUNDAY, 120, 1) == [Spent()]


@pytest.mark.parametrize(
    ("spent", "text"),
    [
        (Spent(), "$0.00"),
        (Spent(1, cost=20_000), "<$0.0001"),
        (Spent(1, cost=31_200_000), "$0.0312"),
        (Spent(2, unpriced=2), "unknown"),
        (Spent(2, cost=1234 * DOLLAR, unpriced=1), "$1,234.00 + unknown"),
    ],
)
def test_no_cost_reads_as_zero_unless_it_is(spent, text):
    assert spent.cost_text == text


@pytest.mark.parametrize("name", ["format-1.db", "format-1-killed.db"])
async def test_the_first_releases_tokens_carry_over_at_an_unknown_cost(tmp_path, name):
    old = shutil.copy(STORES / name, tmp_path / "sluice.db")
    [(of_turns,)] = sql(old, "SELECT sum(input_tokens + output_tokens) FROM turns")
    counted = sql(old, "SELECT id, amount, at FROM counters WHERE id LIKE 'tokens:%'")
    async with open_store(tmp_path) as db:
        for counter, amount, at in counted:
            [spent] = await db.read(ledger.today, [counter.split(":", 2)[2]], at)
            assert spent.tokens == amount
        [whole] = (await db.read(totals, [])).values()
        assert whole.tokens >= (of_turns or 1) and whole.cost_text == "unknown" and counted
        people = await db.read(totals, ["person", "chat", "day"])
        assert sum(people.values(), Spent()) == whole
        assert ("telegram:101", "telegram:101") in {group[:2] for group in people}


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_a_turn_of_the_first_release_stays_in_its_own_day(tmp_path, store):
    url = fresh().url if store == "postgres" else None

    def fill(tx):
        schema.migrate(tx, 0, 1)
        tx.execute(
            "INSERT INTO sessions VALUES ('s', 'telegram', '1', '', '1', 1, 'c', '', NULL, 0)"
        )
        turn = "'t', 's', 'c', 'message', '1', '{{}}', 'answered', 'model', 5, 1"
        tx.execute(f"INSERT INTO turns VALUES ({turn}, ?, 0)", DAY - 0.25)

    async with as_it_is(tmp_path, url) as db:
        await db.write(fill)
    async with open_store(tmp_path, url) as db:
        for by in (["day"], ["day", "person"]):
            assert [group[0] for group in await db.read(totals, by)] == ["1970-01-01"]
