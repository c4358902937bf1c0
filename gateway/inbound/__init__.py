"""From an adapter to the inbox."""
