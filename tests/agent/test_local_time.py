import pytest

from agent import Agent


async def test_an_agent_tells_the_time_only_if_it_is_given_a_zone(bench):
    await Agent(bench.settings).chat("hi")
    assert bench.fake.asks[-1].time_lines == []
    result = await Agent(bench.settings, timezone="Asia/Tokyo").run_conversation("hi")
    [line] = bench.fake.asks[-1].time_lines
    assert line.endswith("Asia/Tokyo (UTC+09:00)]")
    assert result.as_dict()["messages"][0] == {"role": "user", "content": "hi"}
    with pytest.raises(ValueError, match="unknown time zone"):
        Agent(bench.settings, timezone="Mars/Olympus")
