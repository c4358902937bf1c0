"""Imports users' code afresh from its source, which is what a reload needs."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

GATES = "sluice_hooks"  # the package that the home's hooks/ folder is imported as
PLUGINS = "hermes_plugins"


class _SourceLoader(SourceFileLoader):
    """Cached bytecode misses an edit that keeps a file's size and its second."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class _SourceFinder:
    """Extends that to the modules that a gate or plugin imports from beside itself."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith((f"{GATES}.", f"{PLUGINS}.")):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def start_afresh(home: Path) -> None:
    """Forget the gates and plugins imported so far. Those in use keep their old modules."""
    if _SourceFinder not in sys.meta_path:
        sys.meta_path.insert(0, _SourceFinder)
    _forget()
    importlib.invalidate_caches()
    for package, folder in ((GATES, "hooks"), (PLUGINS, "plugins")):
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(home / folder)]
        sys.modules[package] = importlib.util.module_from_spec(spec)


@contextlib.contextmanager
def undone_on_failure() -> Iterator[None]:
    """Hooks that stay in use may import inside a call, and must find their old modules then."""
    before = _imported()
    try:
        yield
    except BaseException:
        _forget()
        sys.modules.update(before)
        raise


def _imported() -> dict[str, ModuleType]:
    modules = sys.modules.copy()  # since other threads import too
    return {name: it for name, it in modules.items() if name.split(".")[0] in (GATES, PLUGINS)}


def _forget() -> None:
    for name in _imported():
        del sys.modules[name]


def import_file(name: str, path: Path) -> ModuleType:
    """Takes no import lock, so a file that hangs cannot hold up the reload that mends it."""
    loader = _SourceLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def find_gate(home: Path, module: str) -> tuple[str, Path]:
    """The name to import a gate under, and its source: in the home folder, or else installed."""
    relative = module.removesuffix(".py").removeprefix("hooks.").removeprefix("hooks/")
    base = home / "hooks" / relative.replace(".", "/")
    for path in (base.with_name(f"{base.name}.py"), base / "__init__.py"):
        if path.is_file():
            return f"{GATES}.{relative.replace('/', '.')}", path
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the package exists, and lacks something of its own
        spec = None
    if spec is None or not isinstance(spec.loader, SourceFileLoader):
        raise LookupError(f"there is no {base}.py, and no installed module {module}")
    # Under another name, so that whatever else uses the installed module keeps its own copy.
    return f"{spec.parent or GATES}._gate_{module.rpartition('.')[2]}", Path(spec.loader.path)
