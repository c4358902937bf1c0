"""The node: it starts the parts in order, keeps them running, and stops them in order.

`node.Node` owns all that changes while a gateway runs, which is the active config and the leases.
The layers below read those through `gateway.services`, and cannot change them. This is also where
the handlers and the built-in tools are wired in.

What must always hold:

- One node at a time holds each route, and only that node listens to it and delivers for it.
- A node whose lease has run out claims nothing and sends nothing.
- A reload swaps the whole config or none of it, and running work keeps the one that it began with.
"""
