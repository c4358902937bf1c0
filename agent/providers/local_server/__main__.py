"""Starts the server. The one argument is the name of a model, or empty for the default."""

import json
import os
import sys
import threading

from agent.providers.local_server import UnavailableError
from agent.providers.local_server.api import Server
from agent.providers.local_server.download import download
from agent.providers.local_server.engine import Engine


def main(name: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with os.fdopen(os.dup(1), "w", buffering=1) as parent:
        os.dup2(2, 1)  # so that nothing which a library prints is taken for a report
        os.environ.setdefault("RUST_LOG", "off")

        def report(**fields: object) -> None:
            parent.write(f"{json.dumps(fields)}\n")

        def progress(sentence: str) -> None:
            report(progress=sentence)

        try:
            name, folder = download(name, progress)
            engine = Engine(name, folder, progress)
        except UnavailableError as error:
            report(error=str(error))
            return
        server = Server(engine)
        report(name=name, url=server.url, key=server.key, context_tokens=engine.context_tokens)
    server.serve_forever()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
