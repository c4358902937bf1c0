"""How Sluice's own sentences name a command, where a platform's clients keep `/` for themselves.

A sentence writes `f"{SLASH}stop"`, and `Pipeline.clear_notice` puts the chat's prefix there. Only
that mark is replaced, so a path, or a user's or a model's words within a notice, stay as they are.
"""

SLASH = "\ufdd0/"  # a noncharacter, which Unicode keeps for marks that never leave a program


def spell_commands(sentence: str, prefix: str = "/") -> str:
    """Return the sentence with each marked command as it is typed after `prefix`."""
    return sentence.replace(SLASH, prefix)
