"""The built-in tools that need the store.

Each takes the `WorkContext` of its turn as its first argument, which the model never sees. It
writes only through that context, so its changes are fenced as the turn's own are, and it reads only
what belongs to the turn's author or chat.
"""
