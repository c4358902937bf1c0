"""From the outbox to a platform: order, pacing, previews and retries, written once."""
