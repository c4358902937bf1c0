"""Rules for the tests themselves."""

import ast
from pathlib import Path

TESTS = Path(__file__).parent


def statements(node):
    """Walk a tree without its expressions, which are most of it and hold no import."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from statements(child)


def imported_names(path):
    for node in statements(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_nothing_imports_a_test_module():
    modules = {path.stem for path in TESTS.rglob("test_*.py")}
    offences = [
        f"{path.relative_to(TESTS)} imports {name}"
        for path in TESTS.rglob("*.py")
        for name in imported_names(path)
        if modules.intersection(name.split("."))
    ]
    assert offences == [], "move what they share into a module that is no test"
