from adapters.discord.render import render

__all__ = ["render"]
