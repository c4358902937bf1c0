from hooks.outcome import Origin
from hooks.surrogates import repair_surrogates


def test_pairs_are_joined_and_lone_halves_replaced_at_any_depth():
    given = {"\ud800": ["a\ud83c\udf32", ("\udc00b", 1, None, b"\xff")]}
    assert repair_surrogates(given) == {"\ufffd": ["a🌲", ("\ufffdb", 1, None, b"\xff")]}


def test_a_subclass_of_str_becomes_a_plain_one():
    class Odd(str):
        encode = None

    assert type(repair_surrogates(Odd("a"))) is str


async def test_what_a_callback_answers_is_repaired(home):
    home.plugin("p", r"ctx.register_hook('pre_llm_call', lambda: {'context': 'a\ud800'})")
    assert await home.load().events.emit("pre_llm_call", Origin()) == [{"context": "a\ufffd"}]


async def test_a_circular_answer_is_the_callbacks_own_failure(home):
    home.plugin("p", "it = []; it.append(it); ctx.register_hook('pre_llm_call', lambda: it)")
    assert await home.load().events.emit("pre_llm_call", Origin()) == []
    assert home.verdicts == [("p", "error", True)]
