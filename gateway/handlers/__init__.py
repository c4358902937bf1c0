"""One handler for each kind of work in `gateway.store.work`.

Messages, a goal's steps, jobs and tasks are turns of the agent, and share `turn.TurnHandler`. It
writes through a `Journal`, so that each event of the loop is one commit, and a turn can go on from
any commit on any node. `commands` holds the chat commands, and `tools` the built-in tools that
need the store.

What must always hold:

- Every message reaches the model through `TurnInput.enter`, whether it opens a turn, steers
  one or is retried.
- Every segment ends through the pipeline, a stopped one too.
- A tool starts only after the commit that asks for it. A call without a result may therefore have
  run, and is never run again, unless a commit has recorded that it was held back. Only
  `delegate` is safe to call again.
"""
