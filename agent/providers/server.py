"""What has been learned of one model at one server, and what its owner has yet to be told."""

import re
import time

import structlog

from agent.providers.catalog import Survey
from agent.providers.needs import HOUR, NO_TOOLS, Need, NeedPattern, Needs, Note
from hooks.command_names import SLASH, spell_commands

log = structlog.get_logger()

ROOMY = 32_000  # tokens; a smaller context is worth raising


class ServerKnowledge:
    """One endpoint's learned needs, context size and pending notes.

    Whatever an operator can change at the server is forgotten after an hour at most.
    """

    def __init__(self, name: str, context_tokens: int) -> None:
        self.not_before = 0.0  # on the monotonic clock, as its last `retry-after` asked
        self.survey = Survey()
        self.survey_expires = 0.0
        self.most_read = 0  # the most tokens that it has reported of one request
        # Whether its chat template opens the reasoning tag for it; responses correct the guess.
        self.begins_inside_reasoning = bool(re.search(r"\br1\b|qwq|thinking", name, re.I))
        self._name = name
        self._configured = context_tokens
        self._observed = (0, 0.0)  # a size that a request ran into, and when that expires
        self._advice = ""
        self._needs: dict[Need, tuple[int, float]] = {}
        self._delivered: dict[Note, bool] = {}  # each note, and whether an owner has had it

    @property
    def needs(self) -> Needs:
        now = time.monotonic()
        return {need: number for need, (number, until) in self._needs.items() if until > now}

    @property
    def takes_tools(self) -> bool:
        return Need.NO_TOOLS not in self.needs

    def learn(self, pattern: NeedPattern, number: int = 0) -> None:
        """Remember a need for as long as its pattern says."""
        self._needs[pattern.need] = (number, time.monotonic() + pattern.lifetime)
        if pattern.note:
            self.note(pattern.note)

    def record_survey(self, survey: Survey) -> None:
        self.survey, self.survey_expires = survey, time.monotonic() + HOUR

    def check_tool_support(self) -> None:
        """Stop sending tools if the survey found that this server would drop them silently."""
        if self.survey.without_tools:
            self.learn(NO_TOOLS)

    @property
    def context_tokens(self) -> int:
        """The context size in use. A server can only lower the configured one, which caps cost."""
        observed, until = self._observed
        observed = observed if until > time.monotonic() else 0
        return min(filter(None, (self._configured, self.survey.context_tokens, observed)))

    def observe_context(self, tokens: int, advice: str = "") -> None:
        """Record a size that a request ran into. `advice` says how to raise it, if it can be."""
        self._observed, self._advice = (tokens, time.monotonic() + HOUR), advice

    def context_advice(self) -> Note | None:
        """How to raise the context, if the server has set a small one."""
        size, how = self.context_tokens, self.survey.advice or self._advice
        if not how or size >= min(ROOMY, self._configured):
            return None
        return Note(
            f"The server gives {self._name} a context of only {size:,} tokens, so long "
            "conversations, files and tool results are shortened.",
            f"To raise it, {how}. Then send {SLASH}reload.",
        )

    def note(self, note: Note) -> None:
        """Log a limit and keep it for an owner, unless it has been noted before."""
        if note not in self._delivered:
            fix = spell_commands(note.fix)
            log.warning("the model has a limit", model=self._name, limit=note.what, fix=fix)
            self._delivered[note] = False

    def take_notes(self) -> list[Note]:
        """Return the notes that no owner has been shown. Each is returned once."""
        undelivered = [note for note, told in self._delivered.items() if not told]
        self._delivered = dict.fromkeys(self._delivered, True)
        return undelivered
