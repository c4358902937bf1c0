"""Puts hooks, the agent and adapters together: config, store, sessions and delivery."""
