"""Notices when Python changes one of the private interfaces that `hooks` depends on."""

import threading
from queue import SimpleQueue

import pytest

from hooks.filters.patterns import OperatorPattern
from hooks.interrupts import Interrupt, format_stack_of, interrupt_thread


def test_another_thread_can_be_located_and_interrupted():
    events, test_ended = SimpleQueue(), threading.Event()

    def spin_until_interrupted():
        try:
            events.put("started")
            while not test_ended.is_set():
                pass
        except Interrupt:
            events.put("interrupted")

    thread = threading.Thread(target=spin_until_interrupted, daemon=True)
    thread.start()
    try:
        assert events.get(timeout=30) == "started"
        assert "in spin_until_interrupted" in format_stack_of(thread.ident)
        interrupt_thread(thread.ident)
        assert events.get(timeout=30) == "interrupted"
    finally:
        test_ended.set()


@pytest.mark.parametrize(
    ("source", "unbounded", "look_back"),
    [
        (r"a{2,90}", False, 0),
        (r"a+", True, 0),
        (r"a(?=b*c)", True, 0),
        (r"(?:x|(?<=abc)y)", False, 3),
        (r"(?<!ab)c", False, 2),
        ("(?x) a  # a comment", False, 0),
    ],
)
def test_the_parser_of_re_tells_how_far_a_pattern_reaches(source, unbounded, look_back):
    pattern = OperatorPattern(source)
    assert (pattern.unbounded, pattern.context) == (unbounded, look_back + 1)
