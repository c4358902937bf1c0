"""The conversation loop, its providers and its tools."""
