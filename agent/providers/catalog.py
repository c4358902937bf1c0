"""Asks a server what models it has, and what it can say about one of them."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec

from agent import vendors
from agent.providers.base import Json
from agent.providers.chat_completions import openai_address
from agent.settings import ModelEntry

SECONDS = 4
# As OpenRouter, vLLM, Groq, Mistral and Anthropic name it in their lists.
_CONTEXT_KEYS = [
    "context_length",
    "max_model_len",
    "context_window",
    "max_context_length",
    "max_input_tokens",
]
OLLAMA_ADVICE = "start Ollama with OLLAMA_CONTEXT_LENGTH=32768"


class Survey(msgspec.Struct, frozen=True):
    """What a server's own listings say about one model."""

    context_tokens: int | None = None
    measured: bool = False  # the size is that of the loaded model, and not a catalogue's figure
    advice: str = ""  # how to raise it
    without_tools: bool = False  # the server would take tools and silently drop them
    complete: bool = True  # False if the server may say more once it has answered a request


async def list_models(entry: ModelEntry, http: aiohttp.ClientSession) -> list[str]:
    """Return the names that the server lists, or none if it has no list or does not answer."""
    listed = _rows(await _ask(http, *_address(entry, "models")), "data")
    return sorted({str(row["id"]) for row in listed if row.get("id")})


def spellings(name: str) -> tuple[str, ...]:
    """How a list may write the model that a request calls `name`."""
    return name, f"{name}:latest", f"models/{name}"


async def survey(entry: ModelEntry, http: aiohttp.ClientSession) -> Survey:
    """Ask a server about a model. It never raises, and what is not known keeps its default."""
    url, headers = _address(entry, "models")
    vendor = vendors.host_vendor(url)
    if vendor is vendors.OPENAI:  # whose list has only names
        return Survey()
    root = url.rpartition("/models")[0].removesuffix("/v1")
    own_paths = () if vendor else ("props", "api/ps", "api/v0/models")
    urls = [url, *(f"{root}/{path}" for path in own_paths)]
    listing, *own = await asyncio.gather(*(_ask(http, it, headers) for it in urls))
    llama_cpp, ollama, lm_studio = own or ({}, {}, {})
    if size := _number((llama_cpp or {}).get("default_generation_settings"), "n_ctx"):
        abilities = (llama_cpp or {}).get("chat_template_caps")
        toolless = isinstance(abilities, dict) and not any(
            abilities.get(key, True) for key in ("supports_tools", "supports_tool_calls")
        )
        return Survey(size, True, "start llama-server with --ctx-size 32768", toolless)
    if ollama and "models" in ollama:
        if size := _number(_row(ollama, "models", entry.name), "context_length"):
            return Survey(size, True, OLLAMA_ADVICE)
        shown = await _ask(http, f"{root}/api/show", headers, {"model": entry.name})
        own_size = re.search(r"num_ctx\s+(\d+)", str((shown or {}).get("parameters")))
        return Survey(int(own_size[1]) if own_size else None, advice=OLLAMA_ADVICE, complete=False)
    in_lm_studio = _row(lm_studio, "data", entry.name)
    if size := _number(in_lm_studio, "loaded_context_length"):
        return Survey(size, True, "load the model in LM Studio with a longer context")
    row = _row(listing, "data", entry.name)
    sizes = [*(_number(row, key) for key in _CONTEXT_KEYS), _number(row.get("meta"), "n_ctx")]
    size = next(filter(None, sizes), None)
    advice = "change it at the server, or choose another model" if size else ""
    return Survey(size, advice=advice, complete=listing is not None and not in_lm_studio)


def _address(entry: ModelEntry, path: str) -> tuple[str, dict[str, str]]:
    if entry.provider == "anthropic":  # whose list has pages of twenty
        from agent.providers.anthropic import anthropic_address

        return anthropic_address(entry, f"{path}?limit=1000")
    return openai_address(entry, path)


async def _ask(
    http: aiohttp.ClientSession, url: str, headers: dict[str, str], body: Json | None = None
) -> Json | None:
    """The server's JSON object, which is empty if it has none. None if it gave no answer."""
    headers = headers | {"Connection": "close"}  # these are rare, so keep no sockets for them
    try:
        async with (
            asyncio.timeout(SECONDS),
            http.request(
                "POST" if body else "GET", url, headers=headers, json=body, allow_redirects=False
            ) as response,
        ):
            data = await response.read()
    except (aiohttp.ClientError, OSError, ValueError):
        return None
    if response.status == 200:
        with suppress(ValueError):
            answer = msgspec.json.decode(data)
            return answer if isinstance(answer, dict) else {"data": answer}
    return None if response.status >= 500 else {}


def _rows(answer: Json | None, key: str) -> list[Json]:
    rows = (answer or {}).get(key)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _row(answer: Json | None, key: str, name: str) -> Json:
    names = spellings(name)
    return next((it for it in _rows(answer, key) if it.get("id", it.get("name")) in names), {})


def _number(table: Any, key: str) -> int | None:
    value = table.get(key) if isinstance(table, dict) else None
    return value if type(value) is int and value > 0 else None
