"""Where the files are that a search covers. This is cheap enough to ask before each model call."""

import os
from pathlib import Path

from agent.tools.builtin.workspace import ATTACHMENTS
from gateway.config.settings import Config
from gateway.store.sessions import folder_name

DOCUMENTS = "documents"


def documents_folder(config: Config) -> Path:
    return config.home / DOCUMENTS


def sessions_with_attachments(config: Config, person: str) -> set[str]:
    """Return the ids of the sessions from which a file of this person's is kept."""
    workspace = Path(config.settings.tools.workspace).expanduser()
    try:
        with os.scandir(config.home.joinpath(workspace, ATTACHMENTS, folder_name(person))) as own:
            return {it.name for it in own if has_entries(Path(it))}
    except OSError:
        return set()


def has_entries(folder: Path) -> bool:
    """Whether the folder exists and holds anything but hidden files."""
    try:
        with os.scandir(folder) as entries:
            return any(not it.name.startswith(".") for it in entries)
    except OSError:
        return False
