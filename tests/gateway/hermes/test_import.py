"""`sluice setup` on a Hermes home. Every address that it asks is a fake's."""

import hashlib
import json
import time

import pytest
import yaml

from gateway.cli.setup.hermes import jobs, settings
from gateway.cli.setup.hermes.move import Move
from gateway.config import load_config
from tests.adapters.slack.worlds import on_slack
from tests.gateway.cli.shell import KEY, printed
from tests.gateway.hermes.homes import LIKES_TEA, ORIGIN, imported, job, moment, save
from tests.gateway.hermes.plugins import guard, plugin, result_of
from tests.gateway.world import OWNER, STRANGER

SOUL = "# Ada\n\nYou are Ada, at the café “Zoë”. Say ${NAME} and {braces}: never fill them in."
SKILL = "---\nname: {0}\ndescription: Does {0}.\n---\nThe steps."


def everything(folder):
    return {
        it: it.read_bytes() for it in folder.rglob("*") if it.is_file() and ".db" not in it.name
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_the_soul_memories_and_a_job_work_however_they_were_saved(world, hermes, encoding):
    world.configure()
    once = job("tea", {"kind": "once", "run_at": moment(3600)}, prompt="Brew thé à la café.")
    files = {
        "SOUL.md": SOUL,
        "config.yaml": "timezone: Asia/Tokyo  # déjà réglé\nagent: {system_prompt: Be brief.}\n",
        "memories/USER.md": "Likes crème brûlée.\n§\nCites § 12\nof the code.\n",
        "memories/MEMORY.md": "The server is called élan, née café.",
        "cron/jobs.json": json.dumps({"jobs": [once]}, ensure_ascii=False),
    }
    save(hermes, files, encoding)
    await imported(world)
    await world.start()
    world.clock.skip(3601)
    await world.sees("ready")
    ask = world.model.asks[-1]
    system = ask.body["messages"][0]["content"]
    assert system.startswith(f"{SOUL}\n\nBe brief.")
    assert "1. Likes crème brûlée.\n2. Cites § 12\nof the code.\n3. The server is" in system
    assert "Brew thé à la café." in ask.last_user and "Asia/Tokyo" in ask.last_user


async def test_a_job_writes_to_the_chat_where_it_was_made(each, hermes):
    await each.start()
    await each.ask("/help")
    [session] = await each.query("DELETE FROM sessions RETURNING chat")  # so the chat is unknown
    await each.stop()
    origin = ORIGIN | {"platform": each.platform.name, "chat_id": session["chat"]}
    tea = job("tea", {"kind": "once", "run_at": moment(3600)}, origin=origin)
    save(hermes, {"cron/jobs.json": json.dumps([tea])})
    await imported(each)
    await each.start()
    each.clock.skip(3601)
    await each.sees("ready")


async def test_memories_reach_a_conversation_that_is_under_way(world, hermes):
    await world.start()
    await world.ask("hello")
    await world.stop()
    save(hermes, {"memories/USER.md": "Likes tea."})
    await imported(world)
    await world.start()
    await world.ask("again")
    assert "Likes tea." in world.model.asks[-1].body["messages"][0]["content"]


async def test_jobs_keep_their_schedule_zone_and_chat_or_say_why_not(world, hermes):
    world.configure({"schedules": {"timezone": "Europe/Oslo"}})
    every = {"kind": "interval", "minutes": 90}
    entries = [
        job("daily"),
        job("topic", every, next_run_at=moment(600), deliver="telegram:-100:17,signal"),
        job("home", deliver="telegram", origin=None, enabled=False),
        job("thrice", repeat={"times": 4, "completed": 1}),
        job("script", no_agent=True),
        job("past", {"kind": "once", "run_at": moment(-60)}),
        job("theirs", origin=ORIGIN | {"user_id": str(STRANGER)}),
        job("mail", deliver="email:a@example.org"),
        job("odd", {"kind": "cron", "expr": "61 * * * *"}),
        7,
    ]
    dotenv = "HERMES_TIMEZONE=Asia/Tokyo\nTELEGRAM_HOME_CHANNEL=-200"
    save(hermes, {"cron/jobs.json": json.dumps(entries), ".env": dotenv})
    done, left = await imported(world)
    assert "not stop after 3 more runs" in done and "paused in Hermes" in done
    for said in ("to signal", "runs a script", "due once", "no owner", "to email", "'odd'", "'7'"):
        assert said in left
    await world.start()
    rows = await world.query("SELECT * FROM jobs ORDER BY id")
    places = [json.loads(it["inbound"])["place"] for it in rows]
    assert places[:3] == [
        {"chat": str(OWNER)},
        {"chat": "-100", "thread": "17", "private": False},
        {"chat": "-200", "private": False},
    ]
    assert [it["paused"] for it in rows] == [0, 0, 1, 1]
    assert rows[1]["due"] == pytest.approx(time.time() + 600, abs=120)
    [listed] = await world.ask("/cron list")
    assert "0 9 * * 1-5" in listed and "09:00 Asia/Tokyo" in listed and "every 90m" in listed


@pytest.mark.parametrize(
    ("deliver", "expected"),
    [
        ("matrix:!a:b.org:8448:$root", ("matrix", "!a:b.org:8448", "$root")),
        ("matrix:!a:b.org", ("matrix", "!a:b.org", "")),
        (["Slack:C01:17.5"], ("slack", "C01", "17.5")),
        ("discord:5:5", ("discord", "5", "")),
        ("all", ("matrix", "!home:b.org", "")),
    ],
)
def test_a_destination_is_read_in_each_platforms_form(deliver, expected):
    found = jobs.destinations({"deliver": deliver}, {"MATRIX_HOME_ROOM": "!home:b.org"})
    assert found == [jobs.Destination(*expected)]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("0 22-2 * * 5-1", "0 22,23,0,1,2 * * 5,6,0,1"),
        ("0 9,22-4/2 * 11-2 *", "0 9,22,0,2,4 * 11,12,1,2 *"),
        ("0 9 */2 * 1", "0 9 1-31/2 * 1"),
        ("*/5 9 */2 * *", "*/5 9 */2 * *"),
    ],
)
def test_a_cron_expression_keeps_the_meaning_that_it_had(theirs, ours):
    entry = job("a", {"kind": "cron", "expr": theirs})
    assert jobs.schedule_of(entry, "UTC", time.time(), 60).cron == ours


async def test_a_second_run_adds_nothing_not_even_what_was_deleted(world, hermes):
    world.configure()
    files = {"SOUL.md": SOUL, "memories/USER.md": "One.\n§\nTwo.", "skills/a/SKILL.md": SKILL}
    files |= {"cron/jobs.json": json.dumps([job("a"), job("b")])} | guard("g", "False")
    save(hermes, files | {"config.yaml": "plugins: {enabled: [g]}"})
    theirs = everything(hermes)
    await imported(world)
    await world.start()
    await world.ask("/cron remove 1")
    await result_of(world, "memory", {"action": "forget", "text": "One."})
    await world.stop()
    ours = everything(world.home)
    done, _ = await imported(world)
    assert (done.strip(), everything(world.home), everything(hermes)) == ("nothing", ours, theirs)
    await world.start()
    assert [len(await world.query(f"SELECT id FROM {it}")) for it in ("jobs", "notes")] == [1, 1]


async def test_memories_wait_for_the_owner_whom_setup_learns(world, hermes):
    world.configure(platform={"allowed_users": []})
    save(hermes, {"memories/USER.md": "Likes tea."})
    output = await printed(world, "setup", stdin=f"y\n\n\n{OWNER}\n" + "\n" * 8)
    assert f"as notes of telegram:{OWNER}: 1" in output


async def test_skills_loose_files_and_a_guards_state_come_along(world, hermes):
    world.configure({}, {"skills/mine/SKILL.md": SKILL.format("mine")})
    stock = hashlib.md5(f"SKILL.md{SKILL.format('stock')}".encode()).hexdigest()
    names = ("work/memo", "work/mine", "work/stock", "work/edited", "off", ".archive/old")
    files = {f"skills/{it}/SKILL.md": SKILL.format(it.split("/")[-1]) for it in names}
    head = "import os\nfrom ..common import rules\nHOME = os.environ['HERMES_HOME']"
    files |= guard("fence", "tool_name in rules(HOME + '/fence.rules')", head)
    files |= plugin("kind/idle", "pass") | {
        "plugins/common.py": "def rules(path): return open(path).read().split()",
        "plugins/kind/shared.txt": "",
        "fence.rules": "patch",
        "skills/.bundled_manifest": f"stock:{stock}\nedited:{stock}\n",
        "config.yaml": yaml.safe_dump(
            {
                "skills": {"disabled": ["off"]},
                "plugins": {"enabled": ["fence"], "entries": {"fence": {"level": 2}}},
            }
        ),
    }
    save(hermes, files)
    _, left = await imported(world)
    for said in ("skill off: it is disabled", "skill mine: Sluice has", "skills stock: they came"):
        assert said in left
    skills = {it.parent.name for it in world.home.glob("skills/**/SKILL.md")}
    assert skills == {"mine", "memo", "edited"}
    assert (world.home / "plugins/kind/shared.txt").exists() and "fence" not in left
    await world.start()
    edit = {"path": "a", "old": "x", "new": "y"}
    assert "patch [" in await result_of(world, "edit_file", edit)


async def test_slack_and_matrix_are_carried_without_admitting_anyone_new(world, hermes):
    world.configure()
    variables = {
        "SLACK_BOT_TOKEN": f"b{KEY}",
        "SLACK_APP_TOKEN": f"a{KEY}",
        "SLACK_ALLOWED_USERS": "U01, U02",
        "SLACK_ALLOWED_CHANNELS": "C09",
        "MATRIX_HOMESERVER": world.url,
        "MATRIX_ACCESS_TOKEN": f"m{KEY}",
        "MATRIX_ALLOWED_USERS": "@ann:example.org",
    }
    config = "slack: {free_response_channels: C01}\nmatrix: {free_response_rooms: ['!a:b.org']}"
    dotenv = "".join(f'export {name}="{value}"\n' for name, value in variables.items())
    save(hermes, {".env": dotenv, "config.yaml": config}, "utf-8-sig")
    move = Move(hermes, load_config(world.home, unfinished=True))
    settings.carry_keys(move)
    settings.carry_settings(move)
    slack, matrix = map(load_config(world.home).settings.platforms.get, ("slack", "matrix"))
    assert (slack.token, slack.app_token, matrix.token) == (f"b{KEY}", f"a{KEY}", f"m{KEY}")
    assert (slack.allowed_users, slack.free_chats) == (["U01", "U02"], ["C01"])
    assert (matrix.base_url, matrix.allowed_users) == (world.url, ["@ann:example.org"])
    assert (matrix.free_chats, slack.allowed_chats) == (["!a:b.org"], [])
    assert [it.partition(":")[0] for it in move.left] == ["SLACK_ALLOWED_CHANNELS"]
    assert KEY not in (world.home / "config.yaml").read_text()


async def test_a_skill_from_windows_with_a_bare_colon_opens_by_its_name(world, hermes):
    world.configure()
    skill = SKILL.format("memo").replace("Does", "Use when:")
    save(hermes, {"skills/work/memo/SKILL.md": skill}, "utf-8-sig")
    await imported(world)
    await world.start()
    assert "The steps." in await result_of(world, "open_skill", {"name": "memo"})


async def test_a_disabled_skill_is_known_by_its_name_in_any_encoding(world, hermes):
    world.configure()
    files = {"skills/notes/SKILL.md": SKILL.format("memo")}
    save(hermes, files | {"config.yaml": "skills: {disabled: [memo]}"}, "utf-16")
    await imported(world)
    assert not (world.home / "skills/notes").exists()


async def test_a_job_is_paused_if_its_skill_stayed_behind(world, hermes):
    world.configure()
    files = {f"skills/work/{it}/SKILL.md": SKILL.format(it) for it in ("memo", "off")}
    entries = [job("a", skills=["work/memo", "kit:tips"]), job("b", skill="off")]
    files |= {"cron/jobs.json": json.dumps(entries)}
    save(hermes, files | {"config.yaml": "skills: {disabled: ['off']}"})
    done, _ = await imported(world)
    assert (done.count("paused"), done.count("no skill named off")) == (1, 1)


async def test_a_slack_bot_answers_its_owner_and_runs_its_job(make_world, monkeypatch, hermes):
    world = await on_slack(make_world, monkeypatch)
    world.configure(platform={"token": "", "app_token": "", "allowed_users": []})
    theirs = world.platform.settings(world.url)
    dotenv = f"SLACK_BOT_TOKEN={theirs['token']}\nSLACK_APP_TOKEN={theirs['app_token']}\n"
    dotenv += f"SLACK_ALLOWED_USERS=U{OWNER}\nSLACK_HOME_CHANNEL={world.platform.channel(OWNER)}"
    tea = job("tea", {"kind": "once", "run_at": moment(3600)}, deliver="slack", origin=None)
    save(hermes, {".env": dotenv, "cron/jobs.json": json.dumps([tea]), **LIKES_TEA})
    await imported(world)
    await world.start()
    assert await world.ask("hello") == ["ready"]
    assert "Likes tea." in world.model.asks[-1].body["messages"][0]["content"]
    world.clock.skip(3601)
    await world.sees("ready", times=2)


async def test_a_word_in_a_plugin_does_not_hide_what_stays_behind(world, hermes):
    world.configure()
    head = "from hermes_cli.config import load_config\nSKIPS = 'hooks', 'sessions', 'tidy'"
    config = "tidy: {days: 1}\nsessions: {days: 2}\nmcp_servers: {a.b: {command: 'true'}}"
    save(hermes, plugin("p", "pass", head) | {"config.yaml": config, "sessions/a.json": ""})
    done, left = await imported(world)
    assert "the section tidy" in done and "sessions" not in done
    assert "sessions: Sluice does not read" in left and "a.b: its name has a dot" in left
