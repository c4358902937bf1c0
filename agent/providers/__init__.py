"""Models, behind one interface."""

from agent.providers.errors import ModelError
from agent.providers.model import Model

__all__ = ["Model", "ModelError"]
