"""Tells the secrets among the values that Sluice was given from the ordinary ones.

What this finds is redacted wherever it appears, so a model's name or a user's id must not be.
"""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(?i)secret|passw|passphrase|(token|api.?key|authorization)(_\d+)?$")
_MAYBE_SECRET_NAME = re.compile(r"(?i)(^|[_-])(key|pass|pwd|pat|auth|credentials?|cookie)(_\d+)?$")
_ORDINARY_NAME = re.compile(r"(?i)(^|[_-])(file|path|dir|ids?|model|name|users?|host|sha|commit)$")
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20,}")
_URL = re.compile(r"[\w+.-]+://(?:[^/:@]*:(?P<password>[^/]*)@)?(?P<rest>.*)")
# What people give a server that wants a key and checks none.
PLACEHOLDERS = {"", "dummy", "empty", "lm-studio", "local", "none", "not-needed", "ollama"}


def named_secrets(name: str, value: str) -> Iterator[str]:
    """Yield the value if its name says that it is secret, or the passwords in it if it is a URL."""
    value = re.sub(r"(?i)^(bearer|basic|token|bot) +", "", value.strip())
    if url := _URL.fullmatch(value):
        if password := url["password"]:
            yield from (password, unquote(password))
        for key, parameter in re.findall(r"[?&]([^=&]+)=([^&#]+)", url["rest"]):
            yield from named_secrets(key, parameter)
            yield from named_secrets(key, unquote(parameter))
    elif len(value) >= 6 and not _ORDINARY_NAME.search(name):
        wordlike = len(value) < 20 and not re.search(r"\d", value)
        secret = _SECRET_NAME.search(name) or (_MAYBE_SECRET_NAME.search(name) and not wordlike)
        if secret and not (value.startswith("/") and os.path.exists(value)):  # noqa: PTH110
            yield value


def likely_secrets(name: str, value: str) -> Iterator[str]:
    """Yield the named secrets and whatever looks random, for places where secrets are kept."""
    yield from named_secrets(name, value)
    if _ORDINARY_NAME.search(name) or value.startswith(("/", "~", ".")):
        return
    if url := _URL.fullmatch(value):
        yield from _RANDOM.findall(url["rest"].partition("/")[2])  # a webhook's token
    else:
        yield from (word for word in value.split() if _RANDOM.search(word))
