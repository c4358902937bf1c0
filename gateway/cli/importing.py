"""Makes imports cheaper, as they are nearly all of a start. Import this module before any other."""

import contextlib
import gc
import ssl
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

# Imports make many objects and hardly any garbage. A node lowers this once it has started.
gc.set_threshold(200_000)


@contextlib.contextmanager
def certificates_in_background() -> Iterator[None]:
    """Let the imports in this block go on while another thread reads the system's certificates.

    When aiohttp is imported it reads them twice, which would be a tenth of a start. One of the two
    is for a context that verifies nothing, and is left out. The other is done when the block ends.
    """
    load = ssl.SSLContext.set_default_verify_paths
    loads: list[Future[None]] = []
    with ThreadPoolExecutor(1) as thread:

        def load_aside(context: ssl.SSLContext) -> None:
            if context.verify_mode != ssl.CERT_NONE:
                loads.append(thread.submit(load, context))

        ssl.SSLContext.set_default_verify_paths = load_aside  # type: ignore[assignment,method-assign]
        try:
            yield
        finally:
            ssl.SSLContext.set_default_verify_paths = load  # type: ignore[method-assign]
    for each in loads:
        each.result()
