"""Completes a model's settings from the vendors' usual variables.

Other programs share those variables, so they only fill gaps, and a key goes only where it is
meant to: its vendor's host, this machine, or OPENAI_BASE_URL for OPENAI_API_KEY.
"""

import os
from collections.abc import Callable
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from agent.settings import ModelEntry, ModelSettings

Lookup = Callable[[str], str]  # a variable's value, or ""


class Vendor(NamedTuple):
    """A hosted provider, and the variable in which its key is usually kept."""

    variable: str
    provider: Literal["openai", "anthropic"]
    host: str
    base_url: str = ""  # where it is not the provider's own


OPENAI = Vendor("OPENAI_API_KEY", "openai", "api.openai.com")
ROUTER = Vendor("OPENROUTER_API_KEY", "openai", "openrouter.ai", "https://openrouter.ai/api/v1")
ANTHROPIC = Vendor("ANTHROPIC_API_KEY", "anthropic", "api.anthropic.com")
VENDORS = (OPENAI, ROUTER, ANTHROPIC)
BASE_URL = "OPENAI_BASE_URL"
VARIABLES = (BASE_URL, *(vendor.variable for vendor in VENDORS))
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def from_arguments(name: str, provider: str, base_url: str, api_key: str) -> ModelSettings:
    """Build a model's settings from a program's arguments, with the environment for the gaps."""

    def env(variable: str) -> str:
        return os.environ.get(variable, "").strip()

    given = {"name": name or env("SLUICE_MODEL"), "base_url": base_url, "api_key": api_key}
    settings = msgspec.convert(given | {"provider": provider or "openai"}, ModelSettings)
    complete(settings, bool(provider), env)
    require_name(settings, env)
    return settings


def complete(entry: ModelEntry, chosen: bool, env: Lookup) -> None:
    """Settle the base URL, the key and, unless it was `chosen`, the provider.

    Raises `ValueError` for a key that would go to another vendor.
    """
    if entry.provider == "local":
        return
    vendor = host_vendor(entry.base_url) if entry.base_url else _likely(entry, chosen, env)
    if vendor and not chosen:
        entry.provider = vendor.provider
    if vendor is OPENAI:
        entry.base_url = env(BASE_URL) or entry.base_url
    elif vendor:
        entry.base_url = entry.base_url or vendor.base_url
    elif not (chosen or entry.base_url) and (not entry.name or "/" in entry.name):
        entry.provider = "local"  # nothing says otherwise, and any name is a Hugging Face one
        return
    _refuse_foreign_key(entry, env)
    entry.api_key = entry.api_key or key_for(entry.base_url, entry.provider, env)


def require_name(entry: ModelEntry, env: Lookup) -> None:
    """Raise `ValueError` if a hosted model has no name."""
    if not entry.name and entry.provider != "local":
        reason = next((name for name in VARIABLES if env(name)), "")
        raise ValueError(
            f"{reason or 'a hosted model'} is set, but no model is named. Set SLUICE_MODEL or the "
            "model's 'name', or choose the embedded model with 'provider: local'"
        )


def key_for(base_url: str, provider: str, env: Lookup) -> str:
    """Return the environment's key for this endpoint, or ""."""
    own = ANTHROPIC if provider == "anthropic" else OPENAI
    owners = [host_vendor(base_url) if base_url else own]
    if urlsplit(base_url).hostname in _LOOPBACK:
        owners += [own, *(vendor for vendor in VENDORS if vendor.provider == provider)]
    elif _is_openai(base_url, env):
        owners.append(OPENAI)
    keys = (env(owner.variable) for owner in owners if owner)
    return next(filter(None, keys), "")


def _is_openai(base_url: str, env: Lookup) -> bool:
    """Whether the environment puts this URL in OpenAI's place."""
    return bool(base_url) and base_url == env(BASE_URL).rstrip("/")


def host_vendor(base_url: str) -> Vendor | None:
    """Return the vendor whose own host this URL names, if any."""
    return next((v for v in VENDORS if v.host == urlsplit(base_url).hostname), None)


def _key_vendors(key: str, env: Lookup) -> list[Vendor]:
    """Whose key this is, as far as can be told."""
    shaped = {"sk-ant": [ANTHROPIC], "sk-or-": [ROUTER]}.get(key[:6], [])
    return shaped or [v for v in VENDORS if key and env(v.variable) == key]


def _likely(entry: ModelEntry, chosen: bool, env: Lookup) -> Vendor | None:
    """The vendor meant by an entry that has no base URL."""
    if entry.provider == "anthropic":
        return ANTHROPIC
    if entry.api_key:
        return next(iter(_key_vendors(entry.api_key, env)), OPENAI)
    if env(BASE_URL):
        return OPENAI
    # With several keys at hand, the model's name tells whose it is.
    named = ROUTER if "/" in entry.name else ANTHROPIC if "claude" in entry.name else OPENAI
    fitting = (v for v in (named, *VENDORS) if not chosen or v.provider == entry.provider)
    return next((vendor for vendor in fitting if env(vendor.variable)), None)


def _refuse_foreign_key(entry: ModelEntry, env: Lookup) -> None:
    own = ANTHROPIC if entry.provider == "anthropic" else OPENAI
    host = host_vendor(entry.base_url) if entry.base_url else own
    owners = _key_vendors(entry.api_key, env)
    paired = OPENAI in owners and _is_openai(entry.base_url, env)
    if host and owners and host not in owners and not paired:
        raise ValueError(
            f"this key is for {owners[0].host} and would be sent to {host.host}; "
            "change 'provider' and 'base_url' to match it, or leave them out"
        )
