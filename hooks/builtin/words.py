"""The `words` gate, which refuses a text that holds a listed word or phrase."""

from functools import partial
from urllib.parse import unquote_plus

from msgspec import Struct

from hooks.builtin.folding import fold
from hooks.builtin.word_list import WordList, WordWatch
from hooks.offload import offload
from hooks.plugins import Registrations
from hooks.settings import ALL_SURFACES, Action
from hooks.step import HookAnswer, HookInfo, PendingText, PipelineStep

HINT = "Your response was not sent, because it has “{}”. Write it again without that."


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    words: list[str]
    action: Action = "block"
    message: str = ""

    def __post_init__(self) -> None:
        if not self.words:
            raise ValueError("'words' needs at least one word")
        for number, word in enumerate(self.words, 1):
            if not fold(word).strip():
                raise ValueError(f"entry {number} of 'words' has no letter, digit or symbol")


def register(hook: HookInfo, options: Options, into: Registrations) -> None:
    words = WordList(options.words)
    # A preview cannot be kept free of an entry that is all punctuation, such as ":-)".
    if options.action == "review" or not all(words.spellings):
        hook.hold_stream()

    async def ask(pending: PendingText) -> HookAnswer:
        word = await offload(len(pending.text), partial(_find, words, pending))
        if word is None:
            return HookAnswer("pass")
        hint = HINT.format(word) if options.action == "nudge" else ""
        return HookAnswer(options.action, options.message or hint, reason=f"It has “{word}”.")

    into.steps.append(
        PipelineStep(hook, "gate", ALL_SURFACES, ask, watch=lambda: WordWatch(words).feed)
    )


def _find(words: WordList, pending: PendingText) -> str | None:
    """Search what a reader sees, the source with its link targets, and those targets decoded."""
    readings = [pending.visible(), pending.text]
    if "://" in pending.text:
        readings.append(unquote_plus(pending.text))
    return next(filter(None, map(words.find, dict.fromkeys(readings))), None)
