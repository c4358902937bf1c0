"""The built-in tools that need the store. Each takes the `WorkContext` of its turn."""
