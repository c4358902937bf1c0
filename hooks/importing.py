"""Imports users' code afresh from its source, which is what a reload needs."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

GATE_PACKAGE = "sluice_hooks"  # the package that the home's hooks/ folder is imported as
PLUGIN_PACKAGE = "hermes_plugins"

_replaced_homes: dict[str, str] = {}  # by each value that was given to HERMES_HOME, the one before


class _SourceLoader(SourceFileLoader):
    """Always compiles the source, since cached bytecode misses a same-size edit within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _SourceFinder:
    """Applies `_SourceLoader` to the modules that a gate or plugin imports from beside itself."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith((f"{GATE_PACKAGE}.", f"{PLUGIN_PACKAGE}.")):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def reset_hook_modules(home: Path) -> None:
    """Make the next import of each gate and plugin read its file again.

    Hooks that are in use keep their old modules.
    """
    if _SourceFinder not in sys.meta_path:
        sys.meta_path.insert(0, _SourceFinder)
    _forget_hook_modules()
    importlib.invalidate_caches()
    for package, folder in ((GATE_PACKAGE, "hooks"), (PLUGIN_PACKAGE, "plugins")):
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(home / folder)]
        sys.modules[package] = importlib.util.module_from_spec(spec)


@contextlib.contextmanager
def restore_modules_on_failure() -> Iterator[None]:
    """Put the old hook modules back if the block raises.

    After a failed reload the old hooks stay in use, and they may import inside a call.
    """
    before = _hook_modules()
    try:
        yield
    except BaseException:
        _forget_hook_modules()
        sys.modules.update(before)
        raise


def is_imported_by_gates(name: str) -> bool:
    """Tell whether the last load ran this module of the hooks/ folder, as a gate or for one."""
    return f"{GATE_PACKAGE}.{name}" in sys.modules


def _hook_modules() -> dict[str, ModuleType]:
    modules = sys.modules.copy()  # since other threads import too
    packages = (GATE_PACKAGE, PLUGIN_PACKAGE)
    return {
        name: it
        for name, it in modules.items()
        if name.startswith(packages) and name.split(".")[0] in packages
    }


def _forget_hook_modules() -> None:
    for name in _hook_modules():
        del sys.modules[name]


def set_hermes_home(home: Path) -> None:
    """Point `HERMES_HOME` at Sluice's home, for users' code and the programs that it starts."""
    _replaced_homes[str(home)] = given_environment().get("HERMES_HOME", "")
    os.environ["HERMES_HOME"] = str(home)


def given_environment() -> dict[str, str]:
    """Return the environment as it would be without `set_hermes_home`."""
    present = os.environ.get("HERMES_HOME", "")
    return {**os.environ, "HERMES_HOME": _replaced_homes.get(present, present)}


def import_file(name: str, path: Path) -> ModuleType:
    """Run a source file as the module `name`.

    It takes no import lock, so a file that hangs cannot hold up the reload that fixes it.
    """
    loader = _SourceLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def find_gate(home: Path, module: str) -> tuple[str, Path]:
    """Return the module name and source file of a gate, from the home folder or else installed.

    Raises `LookupError` if there is neither.
    """
    relative = module.removesuffix(".py").removeprefix("hooks.").removeprefix("hooks/")
    base = home / "hooks" / relative.replace(".", "/")
    for path in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
        if path.is_file():
            return f"{GATE_PACKAGE}.{relative.replace('/', '.')}", path
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the package exists, and lacks something of its own
        spec = None
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        raise LookupError(f"there is no {base}.py, and no installed module {module}")
    # Under another name, so that whatever else uses the installed module keeps its own copy.
    name = f"{spec.parent or GATE_PACKAGE}._gate_{module.rpartition('.')[2]}"
    return name, Path(spec.loader.path)
