"""Arranges the rows and cells of matrices, cases and aligned equations."""

import re

from hooks.latex.notation import WIDE_SPACE

_MATRICES = {
    "Bmatrix": ("{", "}"),
    "Vmatrix": ("‖", "‖"),
    "bmatrix": ("[", "]"),
    "matrix": ("[", "]"),
    "pmatrix": ("(", ")"),
    "smallmatrix": ("[", "]"),
    "vmatrix": ("|", "|"),
}
ENVIRONMENTS = re.compile(
    rf"(?:{'|'.join(_MATRICES)}|array|[dr]?cases|align(?:ed)?(?:at)?|flalign|eqnarray|equation"
    r"|gather(?:ed)?|multline|split|displaymath|math)\*?"
)


def arrange(environment: str, rows: list[list[str]], in_brackets: bool = False) -> str:
    """Return an environment's rows as text.

    What is in brackets stays on one line, since a chat's font could not align its columns.
    """
    if environment.endswith("cases"):
        cases = (", ".join(cell.rstrip(",;") for cell in row if cell) for row in rows)
        return f"{{{'; '.join(cases)}}}"
    cells = "; ".join(", ".join(row) for row in rows)
    if in_brackets and environment in ("array", "matrix", "smallmatrix"):
        return cells
    if environment in _MATRICES:
        left, right = _MATRICES[environment]
        return left + cells + right
    if environment == "array":
        return "\n".join(" | ".join(row) for row in rows)
    return ("; " if in_brackets else "\n").join(map(_equations, rows))


def _equations(row: list[str]) -> str:
    """Join a row, in which each two cells are the sides of one equation."""
    pairs = (" ".join(row[at : at + 2]).strip() for at in range(0, len(row), 2))
    return WIDE_SPACE.text.join(filter(None, pairs))
