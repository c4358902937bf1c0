from hypothesis import given
from hypothesis import strategies as st

from adapters.local import Transcript

texts = st.text("ab \n", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(texts, st.integers(1, 5)), max_size=4))
def test_the_text_is_the_same_however_its_messages_grew(messages):
    transcript, shown = Transcript(), ""
    for number, (text, step) in enumerate(messages):
        for end in range(step, len(text) + 2 * step, step):
            shown += transcript.grow(str(number), f"{text}\n"[:end])
    assert shown == "\n\n".join(text for text, _ in messages)


def test_a_message_that_is_rewritten_is_given_again_whole():
    transcript = Transcript()
    assert transcript.grow("1", "draft") + transcript.grow("1", "final") == "draft\n\nfinal"
