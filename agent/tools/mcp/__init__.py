"""MCP servers as toolsets.

Each server has a `Connection`, whose task connects in the background and again after a failure.
Nothing waits for that task: a server's tools are offered while it is up, and otherwise its
`problem` names the cause and the fix. The task reaches the server through `stdio`, or
through `http` with `oauth`. `failures` words what went wrong, and `content` translates results.

The SDK is an extra and is slow to import. Only `connection` and `content` may be imported before a
server is configured, since the other modules import the SDK at their top.
"""
