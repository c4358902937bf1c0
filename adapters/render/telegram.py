from adapters.telegram.render import render

__all__ = ["render"]
