"""The client libraries still have the internals that the adapters rely on.

Assigning to a name that a library has dropped raises nothing, so these say what changed.
"""

import inspect

import discord
import pytest
import telegram
from telegram.request import BaseRequest
from telegram.warnings import PTBUserWarning


class CannedTransport(BaseRequest):
    read_timeout = initialize = shutdown = None

    async def do_request(self, url, method, request_data=None, **timeouts):
        self.sent = url.rpartition("/")[2], request_data.parameters
        return 200, b'{"ok": true, "result": {"odd": 1}}'


async def test_telegrams_private_post_returns_plain_json_and_its_public_one_still_warns():
    transport = CannedTransport()
    bot = telegram.Bot("1:a", request=transport, get_updates_request=transport)
    assert await bot._post("sendMessage", {"text": "a", "entities": None}) == {"odd": 1}
    assert transport.sent == ("sendMessage", {"text": "a"})
    with pytest.warns(PTBUserWarning, match="instead of"):  # once it does not, use this instead
        await bot.do_api_request("sendMessage", {"text": "a"})


def test_discords_socket_takes_its_parsers_from_the_table_that_the_adapter_replaces():
    client = discord.Client(intents=discord.Intents.none())
    assert {"READY", "MESSAGE_CREATE"} <= client._connection.parsers.keys()
    connect = inspect.getsource(discord.gateway.DiscordWebSocket.from_client)
    assert "_connection.parsers" in connect
    assert "DEFAULT_GATEWAY" in connect and ".session_id" in connect
    assert inspect.iscoroutinefunction(client.http.close)


def test_discords_address_and_voice_warnings_follow_the_names_that_the_adapter_sets(monkeypatch):
    monkeypatch.setattr(discord.http.Route, "BASE", "https://discord.example")
    assert discord.http.Route("GET", "/gateway").url == "https://discord.example/gateway"
    start = inspect.getsource(discord.Client.__init__)
    assert "VoiceClient.warn_nacl" in start and "VoiceClient.warn_dave" in start
