"""The toolsets that come with Sluice, and their guards."""
