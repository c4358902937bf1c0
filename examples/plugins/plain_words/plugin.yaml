name: plain_words
description: Shortens stock phrases in the text that goes out beside tool calls.
provides_hooks: [transform_interim_output]
