"""A Matrix bot moves from Hermes. It is tested here, where a Synapse is already running."""

import asyncio
import json

import aiohttp

from tests import synapse
from tests.adapters.matrix.homeserver import matrix_world
from tests.adapters.matrix.talking import MatrixWorld, Room
from tests.gateway.hermes.conftest import hermes  # noqa: F401
from tests.gateway.hermes.homes import LIKES_TEA, imported, job, moment, save


async def test_a_matrix_bot_answers_its_owner_and_runs_its_job(tmp_path, hermes):  # noqa: F811
    server = await asyncio.to_thread(synapse.shared)
    async with matrix_world(server, tmp_path / "home", world=MatrixWorld) as world:
        world.owner = await world.platform.person("Ann")
        room = Room(world, world.owner, await world.owner.create_room(world.platform.bot))
        token = world.platform.account["access_token"]
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as http:
            await http.post(f"{server.url}/_matrix/client/v3/join/{room.id}", json={})
        await room.bot_is("join")  # as it has been under Hermes
        world.configure(platform={"token": "", "base_url": "", "allowed_users": []})
        dotenv = f"MATRIX_HOMESERVER={world.url}\nMATRIX_ACCESS_TOKEN={token}\n"
        dotenv += f"MATRIX_ALLOWED_USERS={world.owner.id}\nMATRIX_AUTO_THREAD=true"
        once = {"kind": "once", "run_at": moment(3600)}
        tea = job("tea", once, deliver=f"matrix:{room.id}", origin=None)
        save(hermes, {".env": dotenv, "cron/jobs.json": json.dumps([tea]), **LIKES_TEA})
        done, _ = await imported(world)
        assert "MATRIX_AUTO_THREAD" in done
        await world.start()
        await room.ask("hello", "Good morning.")
        assert "Likes tea." in world.model.asks[-1].body["messages"][0]["content"]
        world.model.replies("The tea is made.")
        world.clock.skip(3601)
        await room.sees("The tea is made.")
