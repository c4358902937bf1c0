"""One package for each platform. `adapters.base` is all that the gateway knows of them."""
