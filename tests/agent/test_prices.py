"""A call costs what the list or the operator says, and is unknown where neither does."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime
from itertools import product

import msgspec
import pytest

from agent import price_list, prices
from agent.messages import ModelCall, Usage
from agent.price_list import Rates
from agent.prices import Prices, cost, own_price

OPENAI = "https://api.openai.com/v1/responses"
NOW = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
USED = Usage(1_000_000, 100_000)


@pytest.fixture
def no_child(monkeypatch):
    """Reads the list in this process, which is much quicker. Its value lists the questions."""
    asked = []

    def run_module(module, *, data, timeout):
        asked.append(question := msgspec.json.decode(data))
        answer = msgspec.json.encode(price_list.look_up(*question))
        return subprocess.CompletedProcess(module, 0, answer)

    monkeypatch.setattr(prices, "run_module", run_module)
    return asked


async def price(call, own=None, book=None):
    rates = own_price(call, own or {}) or await (book or Prices()).rates(call, NOW)
    return cost(call, rates) if rates else None


def test_every_listed_model_costs_what_the_lists_own_calculator_says():
    import genai_prices
    from genai_prices.data import providers

    moments = [datetime(2025, 3, 1, 2, tzinfo=UTC), datetime(2026, 12, 1, 20, tzinfo=UTC)]
    cases, compared = list(product((200_000, 300_000), moments)), 0
    for provider, model in ((it, model) for it in providers for model in it.models):
        tariffs = list(price_list.tariffs(model))[::-1]
        for read, moment in cases if len(tariffs) > 1 else cases[:1]:
            rates = next(it.rates for it in tariffs if it.applies(read, moment.timestamp()))
            if rates.input and rates.output:
                theirs = genai_prices.Usage(
                    input_tokens=read,
                    output_tokens=70,
                    cache_read_tokens=500,
                    cache_write_tokens=90,
                )
                listed = model.calc_price(theirs, provider, genai_request_timestamp=moment)
                ours = cost(ModelCall("", "", Usage(read, 70, 500), cache_write_tokens=90), rates)
                assert ours == pytest.approx(float(listed.total_price)), (provider.id, model.id)
                compared += 1
    assert compared > 1000


async def test_the_model_that_answered_is_priced_with_one_look_up(no_child):
    asked, book = no_child, Prices()
    call = ModelCall(OPENAI, "my-alias", USED, stated="gpt-4o-2024-08-06")
    assert await asyncio.gather(*(price(call, book=book) for _ in range(5))) == [3.5] * 5
    assert await price(call, book=book) == 3.5 and len(asked) == 1


@pytest.mark.parametrize("url", ["http://localhost:11434/v1", "https://llm.example.org/v1"])
async def test_ones_own_server_is_not_priced_as_the_vendor_of_its_models_name(url, no_child):
    assert await price(ModelCall(url, "gpt-4o", USED)) is None


async def test_the_embedded_model_is_free():
    assert await price(ModelCall("", "gpt-4o", USED)) == 0


def test_a_listed_model_without_rates_is_unknown_unless_it_is_called_free():
    assert price_list.look_up("https://api.githubcopilot.com", "gpt-4o") == []
    [free] = price_list.look_up("https://openrouter.ai/api/v1", "google/gemma-3-27b-it:free")
    assert free.rates == Rates(0, 0)


async def test_ones_own_price_wins_and_can_be_for_one_host():
    own = {"gpt-4o": Rates(1, 10), "gpt-4o@localhost": Rates(0, 0)}
    assert await price(ModelCall(OPENAI, "gpt-4o", USED, "gpt-4o-2024-08-06"), own) == 2
    assert await price(ModelCall("http://localhost:1/v1", "gpt-4o", USED), own) == 0


async def test_a_recording_is_priced_only_if_its_length_is_known(no_child):
    book = Prices()
    timed, untimed = (ModelCall(OPENAI, "whisper-1", Usage(), seconds=it) for it in (30, 0))
    assert await price(timed, book=book) == pytest.approx(0.003)
    assert await price(untimed, book=book) is None


async def test_a_list_that_cannot_be_read_gives_unknown_and_is_tried_again(monkeypatch):
    book, call = Prices(), ModelCall(OPENAI, "gpt-4o", USED)
    monkeypatch.setattr(prices, "RETRY_SECONDS", 0)
    with monkeypatch.context() as broken:
        broken.setattr(sys, "executable", "/nonexistent")
        assert await price(call, book=book) is None
    assert await price(call, book=book) == 3.5


def test_the_gateway_itself_never_imports_the_list():
    program = (
        "import asyncio, sys, gateway.app\nfrom agent import messages as m, prices\n"
        f"call = m.ModelCall({OPENAI!r}, 'gpt-4o', m.Usage(1, 1))\n"
        "assert asyncio.run(prices.Prices().rates(call, 2e9))\n"
        "assert 'genai_prices' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
