"""Carries Hermes's choice of model, with its server and its key."""

import os
import re
from typing import Any

from agent import vendors
from gateway.cli.setup.editing import MODEL_KEY
from gateway.cli.setup.hermes.move import OURS, Move, mapping, take

# Hermes's `api_mode`, and the settings that speak it here.
_MODES = {
    "chat_completions": {"provider": "openai"},
    "codex_responses": {"provider": "openai", "protocol": "responses"},
    "anthropic_messages": {"provider": "anthropic"},
}
_KNOWN_WITHOUT_URL = ("", "auto", "openai", "openai-api", "anthropic")
_SIGNS_IN = re.compile(r"nous|openai-codex|.*-oauth|copilot.*|bedrock|vertex")
_ANTHROPIC_URL = re.compile(r"/anthropic(/v1)?$|//api\.anthropic\.com\b|//api\.kimi\.com/coding")
# A provider that is not listed keeps its key in PROVIDER_API_KEY.
_KEY_VARIABLES = {
    "alibaba": ["DASHSCOPE_API_KEY"],
    "alibaba-coding-plan": ["ALIBABA_CODING_PLAN_API_KEY", "DASHSCOPE_API_KEY"],
    "arcee": ["ARCEEAI_API_KEY"],
    "gemini": ["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    "huggingface": ["HF_TOKEN"],
    "kimi-coding": ["KIMI_API_KEY", "KIMI_CODING_API_KEY"],
    "kimi-coding-cn": ["KIMI_CN_API_KEY"],
    "lmstudio": ["LM_API_KEY"],
    "ollama-cloud": ["OLLAMA_API_KEY"],
    "tencent-tokenhub": ["TOKENHUB_API_KEY"],
    "zai": ["GLM_API_KEY", "ZAI_API_KEY", "Z_AI_API_KEY"],
}


def carry_model(move: Move) -> None:
    model = move.theirs.get("model")
    model = move.theirs["model"] = {"default": model} if isinstance(model, str) else model
    if not (name := take(model, "default")):
        return
    keys = ("provider", "base_url", "api_key", "api_mode")
    provider, url, key, mode = (str(take(model, it) or "").strip() for it in keys)
    own = _own_provider(move, provider, url)
    url = _url_of(own) or _compatible_url(provider, str(name), url.rstrip("/"))
    mode = mode or str(own.get("api_mode") or own.get("transport") or _likely_mode(provider, url))
    if move.config.settings.model.name:
        move.left.append(f"model: {OURS}")
    elif _SIGNS_IN.fullmatch(provider) and not (own or key):
        move.left.append(f"model: {provider} needs a sign-in, and Sluice takes only an API key")
    elif mode not in _MODES:
        move.left.append(f"model: Sluice does not speak {mode}")
    elif not url and provider not in _KNOWN_WITHOUT_URL:
        move.left.append(f"model: Hermes's config does not give the base_url of {provider}")
    else:
        key = key or _key_reference(move, provider, own) or str(own.get("api_key") or "")
        literal = {MODEL_KEY: key} if key and "${" not in key else {}
        entry = _MODES[mode] | {"name": name, "base_url": url}
        entry["api_key"] = f"${{{MODEL_KEY}}}" if literal else key
        move.carry("model", {f"model.{k}": it for k, it in entry.items()}, literal)


def _own_provider(move: Move, provider: str, url: str) -> dict[str, Any]:
    """Find the entry of `providers` or `custom_providers` that the model names, if any."""
    older = move.theirs.get("custom_providers")
    entries = [*mapping(move.theirs.get("providers")).items()]
    entries += [("", it) for it in older] if isinstance(older, list) else []
    wanted = _slug(provider).removeprefix("custom:")
    for key, entry in entries:
        has_name = wanted and wanted in (_slug(key), _slug(mapping(entry).get("name")))
        address = _url_of(mapping(entry))
        if address and (has_name or (provider == "custom" and address == url.rstrip("/"))):
            return mapping(entry)
    return {}


def _slug(name: object) -> str:
    return str(name or "").strip().lower().replace(" ", "-")


def _url_of(entry: dict[str, Any]) -> str:
    return str(entry.get("api") or entry.get("url") or entry.get("base_url") or "").rstrip("/")


def _compatible_url(provider: str, name: str, url: str) -> str:
    if provider == "openrouter" or (provider in ("", "auto") and "/" in name):
        return url or vendors.ROUTER.base_url
    # Hermes uses Gemini's own protocol, and the compatible one is served beside it.
    return f"{url}/openai" if provider == "gemini" and url.endswith("/v1beta") else url


def _likely_mode(provider: str, url: str) -> str:
    is_anthropic = provider == "anthropic" or _ANTHROPIC_URL.search(url)
    return "anthropic_messages" if is_anthropic else "chat_completions"


def _key_reference(move: Move, provider: str, own: dict[str, Any]) -> str:
    """Carry the variable that holds the provider's key, and return how a setting names it."""
    usual = _KEY_VARIABLES.get(provider, [f"{provider.upper().replace('-', '_')}_API_KEY"])
    for name in [str(own.get("key_env") or "")] if own else usual:
        if name in vendors.VARIABLES and not own:
            continue  # Sluice finds those itself, and sends each only to its vendor
        if value := move.theirs.pop(name, None):
            move.carry(name, {}, {name: str(value)})
        if move.variables.get(name) or os.environ.get(name):
            return f"${{{name}}}"
    return ""
