"""Replaces values by placeholders in what a model reads, and restores them in what it writes.

`locating` finds where the values are, `mask` gives each its placeholder and replaces it, and
`placeholders` has their form and turns them back. Nothing here is imported unless `filters.mask`
is set.

These must always hold:

- A placeholder is random, so it says nothing of its value but the kind.
- A value that was masked once is masked wherever it turns up again, even where no filter finds it.
- A response can restore only the values that its own request held.
- Sluice's own credentials get no placeholder, so they are neither kept nor restored.
- However a response is cut into deltas, the restored pieces add up to the same text.
"""
