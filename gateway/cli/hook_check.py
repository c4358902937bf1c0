"""What `sluice doctor` says of each gate and plugin."""

from collections.abc import Iterable, Iterator

from adapters.types import Finding
from gateway.config.settings import Settings
from hooks.settings import HookOptions, name_gates
from hooks.step import HookInfo


def check_hooks(hooks: Iterable[HookInfo], as_written: Settings) -> Iterator[Finding]:
    """The hooks were loaded without their `on_error`, so that comes from the settings."""
    for hook in hooks:
        if hook.fault == "broken":
            fix = "Correct that, or remove it from the config or the home folder."
            yield Finding("error", hook.describe_fault(), fix)
        elif hook.error and hook.enforced and _options(hook, as_written).on_error == "block":
            fix = "It has on_error: block, so Sluice will not start until all of it works."
            yield Finding("error", hook.describe_fault(), fix)
        elif hook.fault:
            yield Finding("warning", hook.describe_fault(), "The rest of it works.")
        else:
            yield Finding("ok", f"The {hook.kind} {hook.name} is loaded")


def _options(hook: HookInfo, settings: Settings) -> HookOptions:
    if hook.kind == "gate":
        return dict(name_gates(settings.agent.all_gates))[hook.key]
    entries = settings.plugins.entries
    return entries.get(hook.key) or entries.get(hook.name) or hook.options
