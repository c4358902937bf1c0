"""One handler for each kind of work."""
