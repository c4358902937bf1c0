"""From the inbox to the outbox: claiming work, and running each kind of it."""
