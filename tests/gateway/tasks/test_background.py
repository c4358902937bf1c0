"""/background runs a task beside the chat, and /tasks lists and stops it."""

from gateway.config.limits import MAX_TASKS
from gateway.store import sessions
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    DOG_FILES,
    WITH_DOG,
    blocking,
    gate,
    in_group,
    open_group,
    plugin,
    use,
)
from tests.gateway.tasks.working import command, history, is_task, left, runs, start
from tests.gateway.world import GUEST, OWNER


async def test_the_chat_goes_on_beside_tasks_and_learns_each_result_once(everywhere):
    world = everywhere
    model = await start(world)
    await world.ask("say my secret")
    await world.say("/background use note then hold one")
    await world.say("/background hold two")
    await model.holds("one", "two")
    await command(world, "say meanwhile", "meanwhile")
    model.release("two")
    await world.sees("did two")
    model.release("one")
    await world.sees("did one")
    assert await left(world) == []
    assert world.chat().texts[-4:] == [
        "Task 2 “hold two” has finished.",
        "did two",
        "Task 1 “use note then hold one” has finished.",
        "did one",
    ]
    assert "secret" not in str([it.body for it in model.asks(in_task=True)])
    known = await history(world)
    assert (known.count("did one"), known.count("did two")) == (1, 1)
    assert "note ran" not in known


async def test_a_running_task_shows_nothing_in_the_chat(each):
    model = await start(each, platform={"progress": "names"})
    await command(each, "/background use note then hold it", "has started")
    await model.holds("it")
    await command(each, "/status", "idle, 0 queued")
    assert "Tasks: 1 running" in each.chat().texts[-1]
    model.release("it")
    await each.sees("did it")
    assert len(each.chat().shown) == 4
    assert not [it for it in each.platform.requests if it.kind in ("typing", "draft", "edit")]


async def test_a_result_does_not_wait_for_a_long_turn_and_enters_history_after_it(world):
    model = await start(world)
    await world.say("hold turn")
    await model.holds("turn")
    await command(world, "/background say quick", "has finished")
    model.release("turn")
    await world.settled()
    known = await history(world)
    assert known.index("did turn") < known.index("Background task 1 has finished")


async def test_a_result_is_transformed_once_and_a_gate_can_send_it_back(world):
    nudging, files = gate("return HookResult('bad' not in response, 'nudge', 'say a good cat')")
    await start(world, nudging | WITH_DOG, files | DOG_FILES)
    await world.ask("/background say a bad cat")
    assert world.chat().texts[-1] == "a good dog!"


async def test_a_failure_gets_a_notice_and_silence_gets_none(either):
    await start(either)
    _, heading, why = await either.ask("/background fail")
    assert heading == "Task 1 “fail” has failed."
    assert "401" in why or "key" in why
    assert len(await either.ask("/background say NO_REPLY")) == 1
    known = await history(either)
    assert "task 1 has failed" in known
    assert "task 2 has finished" in known


async def test_tasks_are_listed_and_stopped_by_number(either):
    world = either
    model = await start(world)
    await world.ask("/background say done")
    await world.say("/background use hang")
    await world.say("/background hold other")
    await model.holds("other")
    await until(lambda: runs(world))
    await command(world, "/tasks", "Task 2 “use hang”: running")
    await command(world, "/tasks stop 2", "Stopped task 2.")
    await command(world, "/tasks stop 2", "No task of that number")
    await command(world, "/tasks halt", "takes list, stop N or stop all")
    await command(
        world,
        "/tasks",
        "Task 3 “hold other”: running",
    )
    assert "Task 2" not in world.chat().texts[-1]
    await command(world, "/tasks stop all", "Stopped task 3.")
    assert await left(world) == []
    assert world.chat().texts[-1] == "Stopped task 3."
    assert "No task is running" in (await world.ask("/tasks"))[0]
    assert "text is missing" in (await world.ask("/background"))[0]


async def test_stop_ends_the_turn_first_and_the_tasks_only_when_nothing_else_runs(world):
    model = await start(world)
    await world.say("/background hold task")
    await world.say("hold turn")
    await model.holds("task", "turn")
    await command(world, "/stop", "Stopped.")
    await command(world, "/tasks", "running")
    await command(world, "/stop", "Stopped task 1.")
    assert await left(world) == []


async def test_after_new_the_result_arrives_and_belongs_to_the_old_conversation(world):
    model = await start(world)
    await world.ask("say hello")
    await world.say("/background use note then hold it")
    await model.holds("it")
    await command(world, "/new", "new conversation")
    await world.restart()
    model.release("it")
    await world.sees("did it")
    await world.settled()
    assert runs(world) == ["note"]
    assert "did it" not in await history(world)
    await world.ask("/resume 1")
    assert "did it" in await history(world)


async def test_a_task_has_the_notes_that_were_saved_in_this_conversation(world):
    await start(world)
    await use(world, "memory", action="save", text="Likes tea.")
    await world.ask("/background order")
    assert "Likes tea." in world.model.asks[-1].system


async def test_a_guest_cannot_stop_anothers_task_in_a_shared_session(world):
    model = await start(world, platform=open_group(world, shared_session=True))
    group = in_group(world)
    await world.say("/background hold mine", **group)
    await world.say("/background hold theirs", GUEST, **group)
    await model.holds("mine", "theirs")
    await command(world, "/tasks stop 1", "Only an owner", GUEST, **group)
    await command(world, "/tasks stop all", "Stopped task 2.", GUEST, **group)
    model.release("mine")
    await world.sees("did mine", group["chat"])


async def test_a_person_has_only_so_many_tasks_in_all_their_chats(world):
    model = await start(world)
    for number in range(MAX_TASKS):
        await world.say(f"/background hold {number}")
    await model.holds(*map(str, range(MAX_TASKS)))
    await command(world, "/background say more", "which is the limit", **in_group(world))
    await command(world, "/background say theirs", "has finished", GUEST)


async def test_tasks_leave_slots_for_the_chats(world):
    model = await start(world, {"limits": {"concurrent_turns": 4}})
    for number in range(4):
        await world.say(f"/background hold {number}")
    await model.holds("0", "1", "2")
    await command(world, "/tasks", "Task 4 “hold 3”: queued")
    await command(world, "say free", "free")
    model.release("0")
    await model.holds("3")


async def test_a_task_waits_out_a_model_that_is_down_and_the_chat_does_not(either):
    world = either
    await start(world)
    works = world.model.script
    world.model.script = lambda ask: (
        Reply("Busy.", status=503, headers={"Retry-After": "100"}) if is_task(ask) else works(ask)
    )
    await command(world, "/background say late", "unavailable")
    await command(world, "/tasks", "waiting for the model")
    assert await world.ask("say now") == ["now"]
    world.model.script = works
    world.clock.skip(101)
    await world.sees("has finished")


async def test_a_task_reads_the_message_that_its_command_replies_to_if_gates_pass_it(world):
    await start(world, *blocking("poison", surfaces=["message"]))
    group = in_group(world)
    for text in ("the minutes", "some poison"):
        quoted = await world.say(text, GUEST, chat=group["chat"])
        await world.ask("/background say summed up", reply_to=quoted, **group)
    assert await world.ask("/background say poison") == ["No."]
    assert len(world.model.asks) == 1
    assert "> the minutes" in world.model.asks[0].last_user
    assert world.chat(group["chat"]).texts[-2:] == ["Task 2 “say summed up” has failed.", "No."]


async def test_erasing_a_session_ends_its_tasks_and_leaves_none_of_their_words(either):
    world = either
    model = await start(world, *blocking("nothing", surfaces=["result", "final"]))
    await world.say("/background use note then hold it")
    await model.holds("it")
    await world.node.audit.flush()
    db = world.node.services.db
    await db.write(lambda tx: sessions.delete(tx, *sessions.recent(tx, [world.platform.name])))
    await until(lambda: not world.node.dispatcher.running)
    for table in ("inbox", "messages", "turns", "audit"):
        assert await world.query(f"SELECT * FROM {table}") == []
    assert "did" not in world.chat(OWNER).text


async def test_a_plugins_command_keeps_its_name(world):
    await start(world, *plugin("def register(c): c.register_command('tasks', lambda _: 'Mine.')"))
    assert await world.ask("/tasks") == ["Mine."]
