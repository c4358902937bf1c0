"""Checks that the price of each model in the config is known."""

import time
from collections.abc import AsyncIterator, Iterator

from adapters.types import Finding
from agent.messages import ModelCall, Usage
from agent.prices import Prices
from agent.providers.anthropic import anthropic_address
from agent.providers.chat_completions import openai_address
from agent.settings import ModelEntry
from gateway.cli.doctor.examining import ok, warning
from gateway.config.chat import profiles
from gateway.config.settings import Config, GuestLimits, Settings
from gateway.work.spending import price_of


async def check_prices(config: Config) -> AsyncIterator[Finding]:
    """Report each price. An unknown one is a warning only if a limit in money relies on it."""
    settings, prices = config.settings, Prices()
    limits = (settings.limits, settings.limits.guests or GuestLimits())
    is_capped = any(it.user_cost_per_day or it.bot_cost_per_day for it in limits)
    for call in dict.fromkeys(_sample_calls(settings)):
        name = f"{call.asked} at {call.host}"
        if await price_of(call, prices, settings, time.time()) is not None:
            yield ok(f"The price of {name} is known")
        elif is_capped:
            rates = "minute: 0.006" if call.seconds else "input: 2.50, output: 10"
            yield warning(
                f"The price of {name} is unknown, so the daily limits in money do not count it. "
                "Only those in tokens hold it back",
                f'Give it a price in dollars, as in `prices: {{"{call.asked}": {{{rates}}}}}`.',
            )
        else:
            yield ok(f"The cost of {name} is shown as unknown, until `prices` has it")


def _sample_calls(settings: Settings) -> Iterator[ModelCall]:
    """Yield a call for each model that the config names, but for the embedded one."""
    main, some = settings.model, Usage(1, 1)
    judges = (it.options.get("model") for it in settings.agent.all_gates if it.builtin == "policy")
    chosen = [*(it.model for it in profiles(settings)), settings.goals.judge, *judges]
    others = (it if isinstance(it, ModelEntry) else main.named(str(it)) for it in chosen if it)
    for entry in (main, *main.fallbacks, *others):
        if entry.provider != "local" and entry.name:
            address = anthropic_address if entry.provider == "anthropic" else openai_address
            yield ModelCall(address(entry, "")[0], entry.name, some)
    if speech := settings.transcription:
        yield ModelCall(speech.base_url, speech.name, some, seconds=1)
