"""Moved to `hooks.clipping`."""

from hooks.clipping import clip as clip
