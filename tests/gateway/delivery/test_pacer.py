import heapq
import itertools
import pickle
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.base import Abilities, CallKind, Rate
from adapters.discord.adapter import Discord
from adapters.telegram.adapter import Telegram
from adapters.types import Place
from gateway.delivery.pacer import Pacer

HOME, OTHER = Place("1"), Place("2")
TOPICS = [Place("-1", thread, private=False) for thread in ("", "7", "8")]
TIGHT = Abilities(chat_rate=Rate(1, 3), group_rate=Rate(0.25, 4), bot_rate=Rate(2, 2))


def simulate(pacer, calls, blocks=(), kinds=("send",)):
    """When each (time, place) call goes out, with (time, place, seconds) 429s in between.

    The calls take their kinds from `kinds` in rotation.
    """
    now, order, sent = 0, itertools.count(), []
    events = [(at, next(order), place, seconds) for at, place, seconds in blocks]
    for (at, place), kind in zip(calls, itertools.cycle(kinds)):
        events.append((at, next(order), place, pacer.admit(place, lambda: now, kind)))
    heapq.heapify(events)
    while events:
        now, _, place, what = heapq.heappop(events)
        if isinstance(what, int):
            pacer.block(place, what, now)
        elif (wait := next(what, None)) is None:
            sent.append((now, place))
        else:
            heapq.heappush(events, (now + wait + 1e-9, next(order), place, what))
    return sent


def times(sent):
    return [round(at, 3) for at, _ in sent]


def assert_within(rate, moments):
    for (i, first), (j, last) in itertools.combinations(enumerate(moments), 2):
        assert j - i + 1 <= rate.burst + (last - first) * rate.per_second + 1e-6


def test_an_idle_private_chat_bursts_three_calls_and_then_makes_one_a_second():
    sent = simulate(Pacer(Telegram.abilities), [(0, HOME)] * 5 + [(60, HOME)] * 3)
    assert times(sent) == [0, 0, 0, 1, 2, 60, 60, 60]


def test_a_telegram_groups_topics_together_make_at_most_twenty_calls_in_any_minute():
    moments = times(simulate(Pacer(Telegram.abilities), [(0, it) for it in TOPICS * 20]))
    assert all(late - early >= 60 for early, late in zip(moments, moments[20:], strict=False))


@pytest.mark.parametrize(("adapter", "most"), [(Telegram, 30), (Discord, 50)])
def test_no_second_holds_more_calls_than_the_bot_may_make(adapter, most):
    calls = [(0, Place(f"chat{n}")) for n in range(100)]
    moments = times(simulate(Pacer(adapter.abilities), calls))
    assert all(late - early > 1 for early, late in zip(moments, moments[most:], strict=False))
    assert moments[-1] < 4


@pytest.mark.parametrize("kinds", [["typing"], ["typing", "draft"]])
def test_a_telegram_chats_topics_together_type_at_most_forty_times_in_thirty_seconds(kinds):
    calls = [(0, Place("1", str(topic))) for topic in range(100)]
    moments = times(simulate(Pacer(Telegram.abilities), calls, kinds=kinds))
    assert all(late - early > 30 for early, late in zip(moments, moments[40:], strict=False))


def test_typing_spends_nothing_of_a_chats_budget_for_messages():
    pacer = Pacer(Telegram.abilities)
    simulate(pacer, [(0, HOME)] * 4, kinds=["typing"])
    assert times(simulate(pacer, [(0, HOME)] * 3)) == [0, 0, 0]


def test_typing_counts_towards_discords_limit_for_the_whole_bot():
    calls = [(0, Place(f"chat{n}")) for n in range(100)]
    moments = times(simulate(Pacer(Discord.abilities), calls, kinds=["typing", "send"]))
    assert all(late - early > 1 for early, late in zip(moments, moments[50:], strict=False))


@pytest.mark.parametrize(
    ("adapter", "refused", "held"),
    [
        (Telegram, "typing", {"typing", "draft"}),
        (Telegram, "draft", set(get_args(CallKind))),
        (Telegram, "edit", set(get_args(CallKind))),
        *((Discord, kind, {kind}) for kind in ("send", "edit", "delete", "react")),
        (Discord, "typing", {"typing", "draft"}),
    ],
)
def test_a_wait_holds_only_the_calls_that_share_its_limit(adapter, refused, held):
    pacer = Pacer(adapter.abilities)
    pacer.block(HOME, 30, 0, refused)
    assert {kind for kind in get_args(CallKind) if pacer.blocked(HOME, 0, kind)} == held


def test_a_call_that_was_slow_to_arrive_counts_from_its_answer():
    pacer = Pacer(Telegram.abilities)
    simulate(pacer, [(0, HOME)])
    pacer.answered(HOME, 0.5)
    assert times(simulate(pacer, [(0.5, HOME)] * 3)) == [0.5, 0.5, 1.5]


def test_each_discord_thread_has_a_budget_of_its_own():
    assert times(simulate(Pacer(Discord.abilities), [(0, it) for it in TOPICS * 3])) == [0] * 9


@pytest.mark.parametrize(("blocked", "other_at"), [(HOME, 1), (None, 30)])
def test_a_wait_holds_its_chat_or_the_whole_bot(blocked, other_at):
    sent = simulate(Pacer(Telegram.abilities), [(1, HOME), (1, OTHER)], [(0, blocked, 30)])
    assert {place: round(at) for at, place in sent} == {HOME: 30, OTHER: other_at}


def test_a_wait_outlasts_the_sweep_of_idle_chats():
    pacer = Pacer(Telegram.abilities)
    pacer.block(HOME, 5000, 0)
    simulate(pacer, [(at, Place(f"chat{at}")) for at in range(1000)])
    assert pacer.blocked(HOME, 1000) == 4000


def test_idle_chats_cost_no_memory():
    def size_after(chats):
        pacer = Pacer(Telegram.abilities)
        simulate(pacer, [(at, Place(f"chat{at}")) for at in range(chats)])
        return len(pickle.dumps(pacer))

    assert size_after(1000) < 3 * size_after(50)


def test_previews_leave_a_token_for_the_finished_message():
    pacer = Pacer(Telegram.abilities)
    simulate(pacer, [(0, HOME)] * 2)
    assert pacer.preview_delay(HOME, 0, first=True) > 0
    assert times(simulate(pacer, [(0, HOME)])) == [0]


def test_on_a_busy_bot_first_words_go_ahead_of_later_previews():
    pacer = Pacer(Telegram.abilities)
    simulate(pacer, [(0, OTHER)])
    assert pacer.preview_delay(HOME, 0, first=True) == 0
    assert pacer.preview_delay(HOME, 0, first=False) > 0


MOMENTS = st.integers(0, 80).map(lambda quarters: quarters / 4)
PLACES = [HOME, OTHER, *TOPICS]


@given(
    st.lists(st.tuples(MOMENTS, st.sampled_from(PLACES)), max_size=40),
    st.lists(st.tuples(MOMENTS, st.sampled_from([None, *PLACES]), st.integers(1, 20)), max_size=4),
)
def test_every_call_goes_out_and_no_budget_or_wait_is_ever_passed(calls, blocks):
    sent = simulate(Pacer(TIGHT), calls, blocks)
    assert len(sent) == len(calls)
    assert_within(TIGHT.bot_rate, [at for at, _ in sent])
    assert_within(TIGHT.group_rate, [at for at, place in sent if not place.private])
    for chat in {place.chat for place in PLACES}:
        assert_within(TIGHT.chat_rate, [at for at, place in sent if place.chat == chat])
    for (start, blocked, seconds), (at, place) in itertools.product(blocks, sent):
        if blocked is None or blocked.chat == place.chat:
            assert not start < at < start + seconds


def test_an_assumed_rate_holds_back_previews_and_never_a_finished_message():
    pacer = Pacer(Abilities(assumed_rate=Rate(0.2, 10)))
    assert pacer.preview_delay(HOME, 0) == 0
    assert {at for at, _ in simulate(pacer, [(0, HOME)] * 100)} == {0}
    assert pacer.preview_delay(OTHER, 0, first=True) == pytest.approx(20)
    assert pacer.preview_delay(OTHER, 0) == pytest.approx(40)
    assert pacer.preview_delay(OTHER, 0, "typing") == 0
    pacer.block(None, 1, 1000)  # which shows that the budget was spent, whatever was assumed
    assert pacer.preview_delay(OTHER, 1000, first=True) == pytest.approx(20)
