"""From an adapter to the inbox: who is admitted, into which session, and within what limits.

An adapter hands each batch of messages to its route's `RouteIntake`, and confirms them to the
platform only once that has returned. So a message is either in the store or still with the
platform, and one that is delivered twice is dropped the second time.

`runs` finds the messages that were sent in one go, `queueing` makes work of them, and `editing`
takes the edits. `overhearing` keeps the talk of groups that have `group_context`. Only
`queueing.typed_command` decides that something is a command. `triggers` is the way in over HTTP,
and `post_body` makes text of what arrives there.

Intake runs no model and waits for no turn. What it refuses from an admitted sender gets a notice.
"""
