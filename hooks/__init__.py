"""The pipeline that clears all outgoing text, and the hooks that users add to it."""

from hooks.gates import Hook, HookResult
from hooks.plugins import VALID_HOOKS
from hooks.prose import map_prose

__all__ = ["VALID_HOOKS", "Hook", "HookResult", "map_prose"]
