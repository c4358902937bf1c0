"""Text leaves by one exit, and only when it has been cleared."""

import ast
from pathlib import Path

import pytest

from gateway.delivery.exit import open_thread

ROOT = Path(__file__).parents[3]


def modules_with(word, matches):
    """Return the modules that have a node which matches. Only those with the word are parsed."""
    return {
        path.relative_to(ROOT).as_posix()
        for package in ("adapters", "agent", "gateway", "hooks")
        for path in (ROOT / package).rglob("*.py")
        if word in (source := path.read_text()).lower()
        and any(map(matches, ast.walk(ast.parse(source))))
    }


def test_only_the_pipeline_and_the_outbox_seal_text():
    def seals(node):
        name = node.name if isinstance(node, ast.alias) else getattr(node, "attr", None)
        return name in ("seal", "_SEAL")

    assert modules_with("seal", seals) == {
        "hooks/clearing.py",
        "hooks/stream.py",
        "gateway/store/outbox.py",
    }


def test_only_the_exit_hands_text_to_an_adapter():
    def sends(node):
        sending = getattr(node, "attr", "") in ("send", "edit", "draft", "send_file", "open_thread")
        return sending and "adapter" in ast.unparse(node.value).lower()

    # The conformance suite stands in for the gateway, and is never imported by one.
    senders = {
        it for it in modules_with("adapter", sends) if not it.startswith("adapters/conformance/")
    }
    assert senders == {"gateway/delivery/exit.py"}


async def test_the_exit_refuses_text_that_was_not_cleared(world):
    await world.start()
    with pytest.raises(TypeError, match="only cleared text"):
        await open_thread(world.node.services.adapters["telegram"], None, "Not cleared.")
