"""A small gateway for local adapters. As a program, it runs the terminal: `[QUERY [--json]]`."""

import asyncio
import sys
import uuid
from pathlib import Path

from adapters.base import IntakeError
from adapters.types import Button, MenuItem, SendRequest, TurnEnd

PROGRAM = ["-m", "tests.adapters.standin"]
ROOT = Path(__file__).parents[2]
BUTTONS = (Button("Allow", "/approve 1"), Button("Deny", "/deny 1"))
FAILURE = "The model is down."


def result(*texts):
    segments = [{"content": text, "had_tool_calls": False} for text in texts]
    usage = {"input_tokens": 7, "output_tokens": 3, "cached_tokens": 2}
    return {"content_segments": segments, "usage": usage}


class StandIn:
    """The first word of a message names the turn to play. Any other message is echoed."""

    def __init__(self, adapter):
        self.adapter = adapter
        self.inbounds, self.turns = [], []
        self.commands = asyncio.Queue()

    def report_connected(self):
        pass

    def menu(self):
        return [MenuItem("status", "How things are")]

    def routes(self):
        return self.adapter.routes(self)

    async def accept(self, batch):
        for inbound in batch:
            if inbound.text == "unstorable":
                raise IntakeError("the disk is full")
            self.inbounds.append(inbound)
            name = "command" if inbound.text.startswith("/") else inbound.text.partition(" ")[0]
            self.turns.append(asyncio.create_task(self.play(name, inbound)))

    async def play(self, name, inbound):
        end = await getattr(self, f"turn_{name}", self.echo)(inbound)
        await self.adapter.end_turn(inbound.place, end)

    def send_request(self, text, **options):
        return SendRequest(chunk=self.adapter.render(text)[0], key=uuid.uuid4().hex, **options)

    async def say(self, inbound, text, surface="final", **options):
        return await self.adapter.send(
            inbound.place, self.send_request(text, surface=surface, **options)
        )

    async def stream(self, inbound, text, surface="final", step=5):
        message = await self.say(inbound, text[:step], surface, finished=False)
        for end in range(step, len(text) + step, step):
            await asyncio.sleep(0.002)
            request = self.send_request(text[:end], surface=surface, finished=end >= len(text))
            await self.adapter.edit(inbound.place, message, request)

    async def echo(self, inbound):
        await self.say(inbound, f"heard({inbound.text})")
        return TurnEnd(result=result(f"heard({inbound.text})"))

    async def turn_command(self, inbound):
        self.commands.put_nowait(inbound.text)
        if inbound.text == "/status":
            await self.say(inbound, "All is well.", "notice")
        return TurnEnd(more=any(not turn.done() for turn in self.turns[:-1]))

    async def turn_report(self, inbound):
        await self.stream(inbound, "The **full** report.\n", "commentary")
        await self.say(inbound, "Running search", "progress")
        await self.stream(inbound, "Done!")
        return TurnEnd(result=result("The **full** report.", "Done!"))

    async def turn_long(self, inbound):
        await self.stream(inbound, "".join(f"- line{n}.\n" for n in range(200)), step=100)
        return TurnEnd()

    async def turn_controls(self, inbound):
        await self.stream(inbound, "a\x1b]0;title\x07 b\x1b[2J c\x9b1m &#27;[3J end")
        return TurnEnd()

    async def turn_fail(self, inbound):
        if "late" in inbound.text:
            await self.say(inbound, "Looking.", "commentary")
        await self.say(inbound, FAILURE, "notice")
        return TurnEnd(error=FAILURE, result=result())

    async def turn_approve(self, inbound):
        await self.say(inbound, "Run `make clean`?", "progress", buttons=BUTTONS)
        await self.say(inbound, f"got({await self.commands.get()})")
        return TurnEnd()

    async def turn_wait(self, inbound):
        if "silently" not in inbound.text:
            await self.say(inbound, "Thinking", finished=False)
        await self.say(inbound, f"got({await self.commands.get()})")
        return TurnEnd()

    async def turn_goal(self, inbound):
        await self.say(inbound, "First step.")
        await self.adapter.end_turn(inbound.place, TurnEnd(more=True, result=result("First step.")))
        await asyncio.sleep(0.02)
        await self.say(inbound, "Second step.")
        return TurnEnd(result=result("Second step."))

    async def turn_remind(self, inbound):
        await self.adapter.end_turn(inbound.place, TurnEnd())
        await asyncio.sleep(0.2)
        await self.stream(inbound, "Water the plants.")
        return TurnEnd()


async def main(query=None, flag=None):
    from adapters.terminal import open_chat

    terminal = open_chat("test", query, flag == "--json")
    await terminal.listen(StandIn(terminal))
    return terminal.failed


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
