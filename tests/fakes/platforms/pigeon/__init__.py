"""The least that a platform can be: its ids are text, it can only send, and it keeps `/`."""

import itertools
import time

from adapters.base import Abilities, Adapter
from adapters.remote import as_command
from adapters.settings import BOT_TOKEN, BotSettings, ConnectionSetting, IdForm
from adapters.types import Chunk, Inbound, Place
from tests.fakes.pigeon import FakePigeon

LENGTH = 200


class Settings(BotSettings, kw_only=True):
    user_id = IdForm(r"@[^:]+:.+|U[A-Z0-9]+", "user ids such as @ann:example.org or U012AB3CD")
    chat_id = IdForm(r"!.+", "room ids such as !Loft:example.org")
    connection = (
        ConnectionSetting("base_url", "server", "BASE_URL", secret=False),
        BOT_TOKEN,
        ConnectionSetting("app_token", "app token", "APP_TOKEN"),
    )
    setup_help = "Ask at the loft."

    base_url: str = ""
    app_token: str = ""


class Pigeon(Adapter):
    abilities = Abilities(length=LENGTH, command_prefix="!")

    async def listen(self, intake):
        FakePigeon.current.connected = True
        intake.report_connected()
        for number in itertools.count():
            user, room, text = await FakePigeon.current.said.get()
            text = as_command(text, self.abilities.command_prefix, intake)
            place = Place(room or user, private=not room)
            inbound = Inbound(
                id=f"$in{number}", place=place, sender=user, text=text, at=time.time()
            )
            await intake.accept([inbound])

    def render(self, markdown):
        text = markdown.strip()
        return [Chunk(text[start : start + LENGTH]) for start in range(0, len(text), LENGTH)]

    async def send(self, place, request):
        return FakePigeon.current.post(place.chat, request)


def create(settings, http):
    return Pigeon()
