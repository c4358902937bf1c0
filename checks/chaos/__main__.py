"""`make chaos`."""

import argparse
import asyncio
import logging
import sys
import time

from checks import chaos as about
from checks.chaos.run import Chaos, Plan, chaos
from checks.load import staged
from tests import postgres, synapse


async def _run(plan, keep, on_matrix):
    if on_matrix:
        from checks.chaos.matrix import MatrixChaos, staged_on_synapse

        plan.cases = {}  # the scenarios play on the fakes
        stage, kind = staged_on_synapse(plan.chats, keep), MatrixChaos
    else:
        stage, kind = staged("telegram", "discord", home=keep, paced=True), Chaos
    print(plan, flush=True)
    began = time.monotonic()
    async with stage as world:
        report = await chaos(plan, world, kind)
        for it in world.platforms if keep else ():
            lines = [f"{chat} {text!r}" for chat in it.chats for text in it.chats[chat].texts]
            world.write({f"{it.name}.txt": "\n".join(lines)})
    print(f"{report} after {time.monotonic() - began:.0f} s\n", flush=True)
    return bool(report.failures)


def main():
    parser = argparse.ArgumentParser(description=about.__doc__)
    for name in ("messages", "chats", "kills", "seed"):
        parser.add_argument(f"--{name}", type=int, default=getattr(Plan, name))
    parser.add_argument("--nodes", type=int, help="without it, a run with 1 and a run with 3")
    parser.add_argument("--keep", metavar="FOLDER", help="a new one, for the log and the chats")
    parser.add_argument("--matrix", action="store_true", help="on a real Synapse, not the fakes")
    options = vars(parser.parse_args())
    nodes, keep, matrix = map(options.pop, ("nodes", "keep", "matrix"))
    if matrix and not synapse.is_installed():
        parser.error(synapse.ABSENT)
    if not 0 < options["chats"] <= options["messages"] or options["kills"] < 1:
        parser.error("it takes at least one chat and one kill, and a message for each chat")
    if nodes != 1 and not postgres.programs():
        parser.error(f"{postgres.ABSENT}. --nodes 1 needs none.")
    # A fake has nothing to report when the node that it was answering is killed.
    logging.getLogger("aiohttp.server").addFilter(
        lambda it: not (it.exc_info and isinstance(it.exc_info[1], ConnectionError))
    )
    plans = [Plan(nodes=count, **options) for count in ([nodes] if nodes else [1, 3])]
    return max(asyncio.run(_run(it, keep and f"{keep}/nodes-{it.nodes}", matrix)) for it in plans)


if __name__ == "__main__":
    sys.exit(main())
