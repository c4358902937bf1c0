"""What code that was written for Hermes Agent expects of its host, beyond `ctx`.

Nothing marks a plugin as Hermes's or Sluice's, so `source` reads which names it uses. From those,
`tool_names` decides what each tool is called for it, `state` finds its files in Hermes's home, and
`modules`, which stands in for two of Hermes's modules, tells which imports cannot work.

These must always hold:

- A callback gets each call once, under one name.
- A plugin that names one of Sluice's tools sees that tool under that name.
- Hermes's home is only read, and no file in Sluice's is overwritten.
"""
