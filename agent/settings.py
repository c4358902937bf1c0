"""The parts of `config.yaml` that describe a model."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

Positive = Annotated[int, Meta(gt=0)]


class ModelEntry(Struct, kw_only=True, forbid_unknown_fields=True):
    """One model at one provider."""

    provider: Literal["openai", "anthropic", "local"] = "openai"
    protocol: Literal["chat", "responses"] | None = None  # for `openai`; None lets Sluice choose
    name: str = ""
    base_url: str = ""  # empty means the provider's own
    api_key: str = ""
    context_tokens: Positive = 128_000
    max_tokens: Positive | None = None
    timeout: Annotated[float, Meta(gt=0)] = 120.0  # seconds of silence that count as a stall
    retries: Annotated[int, Meta(ge=0)] = 2
    extra_body: dict[str, Any] = {}


class ModelSettings(ModelEntry, kw_only=True):
    """The main model, and those to try in order when it fails."""

    fallbacks: list[ModelEntry] = []

    def named(self, name: str | None) -> "ModelSettings":
        """Return the fallback of that name, or else another model of the main provider."""
        if not name or name == self.name:
            return self
        entry = next((it for it in self.fallbacks if it.name == name), self)
        others = [it for it in self.fallbacks if it is not entry]
        return replace(ModelSettings(**asdict(entry)), name=name, fallbacks=others)
