import contextlib
import runpy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

from agent.messages import user_message


def test_requests_enter_the_engine_one_at_a_time_and_are_read_together(monkeypatch):
    """The real tokenizer raises "Already borrowed" in a second thread, but only now and then."""
    library, chunk = MagicMock(), MagicMock()
    send = library.Runner.return_value.send_chat_completion_request
    send.return_value = [chunk]
    monkeypatch.setitem(sys.modules, "mistralrs", library)
    engine = runpy.run_module("agent.providers.local_server.engine")["Engine"]("m", "", print)
    submitting, reading = threading.Barrier(2, timeout=0.2), threading.Barrier(2, timeout=30)

    def stream():
        reading.wait()
        yield chunk

    def submit(request):
        with contextlib.suppress(threading.BrokenBarrierError):
            submitting.wait()
            raise RuntimeError("Already borrowed")
        return stream()

    send.side_effect = submit
    with ThreadPoolExecutor(2) as threads:
        answers = [engine.generate({"messages": [user_message(it)]}) for it in "ab"]
        assert [len(events) for events in threads.map(list, answers)] == [1, 1]
