"""Takes what is in the outbox to the platforms, with order, pacing, previews and retries.

The node that holds a route runs a `RouteSender` for it, which keeps a `ChatQueue` for each chat
that has news. A queue delivers its outbox rows one at a time, and shows `Previews` while it has
none. For either, the `Exit` renders a `DeliveryPlan`, and then sends, edits or deletes until the
chat matches it. Every call goes through the `HeldRoute`, which waits for the `Pacer` and checks the
lease.

These must always hold:

- Only the exit hands an adapter text, and it takes only `Cleared` values.
- A row leaves the outbox only once it is delivered, or given up with a notice where the chat can
  take one, or ended by /stop. No later row of its chat overtakes it, except that the rows of one
  who has just stopped something go ahead of other people's.
- A preview and its finished text share a key, so the one becomes the other. No preview of a key
  follows its outbox row.
- Where a platform cannot recognise a repeated send, the attempt is recorded first. After a crash
  the message is looked for if the adapter can do that, and otherwise its repeat is marked as one.
- Every write is fenced by the route's lease, and no call begins once that has run out.
- An adapter is asked only for what its `Abilities` promise. Where it cannot edit or delete, a
  message stays as it was first sent.
"""
