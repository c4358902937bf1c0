"""The built-in toolsets that need the store. Their docstrings are what the model reads."""
