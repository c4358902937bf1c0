"""The words with which a model says that it has nothing to say."""

NO_REPLY = "NO_REPLY"
WORDS = (NO_REPLY, "[SILENT]")
_DECORATION = " \t\r\n*_`\"'."  # models dress the word in Markdown, quotes or a full stop


def is_silence(text: str) -> bool:
    """Tell whether a text is only a silence word, however the model dressed it."""
    return text.strip(_DECORATION) in WORDS


def may_become_silence(text: str) -> bool:
    """Tell whether a text that begins like this could still be only a silence word."""
    start = text.lstrip(_DECORATION)
    return is_silence(text) or any(word.startswith(start) for word in WORDS)
