"""Separates what a model says to the user from what else it writes into the same text.

Servers are meant to move reasoning and tool calls into fields of their own and to stop at the
end-of-turn token, and many fail to. `scanner` finds all three in the stream, `tags` and
`call_markup` list how each family of models writes them, `call_parsing` reads a call, and
`examples` tells a call that is made from one that is only shown.

Two things must always hold: the result is the same however the deltas cut the text, and text that
only talks about a tag, as in a code block, arrives whole.
"""
