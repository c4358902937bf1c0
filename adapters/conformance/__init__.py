"""Tells a platform's author whether an adapter keeps the promises that the gateway relies on.

The author writes a `Driver`, which plays the user on the far side of the platform, and has
`verify` try each of `PROMISES` with it. docs/platforms.md shows how. `probe` stands in for the
gateway, and `receiving`, `sending` and `failing` hold one function for each promise.

The suite needs no test framework, and never asks which platform it has. Each text that it looks
for is unique, so the chats need not be empty.
"""

import inspect
from pathlib import Path
from unittest import SkipTest

from adapters.conformance import failing, receiving, sending
from adapters.conformance.driver import Driver, Screen, ShownMessage
from adapters.conformance.probe import BrokenPromise, probing

__all__ = ["PROMISES", "BrokenPromise", "Driver", "Screen", "ShownMessage", "verify"]
_CHECKS = {
    name: check
    for module in (receiving, sending, failing)
    for name, check in vars(module).items()
    if inspect.iscoroutinefunction(check) and not name.startswith("_")
}
PROMISES = tuple(_CHECKS)


async def verify(driver: Driver, promise: str, state_folder: Path) -> None:
    """Try one of `PROMISES`, and raise `BrokenPromise` if the adapter does not keep it.

    A promise about an ability that the adapter does not claim is kept. One that the driver cannot
    try raises `unittest.SkipTest`, which pytest reports as a skip too.
    """
    try:
        async with probing(driver, state_folder) as probe:
            await _CHECKS[promise](probe)
    except NotImplementedError as missing:
        raise SkipTest(f"the driver cannot try this: {missing}") from None
