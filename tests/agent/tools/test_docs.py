import re
from pathlib import Path

import pytest
from aiohttp import web

from tests.fakes.server import serving

PAGE = Path(__file__).parents[3] / "docs/tools.md"


class WeatherService:
    def routes(self):
        return [web.get("/", self.answer)]

    async def answer(self, request):
        if (request.query["q"], request.query["appid"]) != ("Oslo", "key"):
            raise web.HTTPNotFound
        return web.json_response({"main": {"temp": -3}, "weather": [{"description": "snow"}]})


@pytest.fixture(autouse=True)
def examples(bench):
    for source, name in re.findall(r"```python\n(# (tools/\S+)\n.*?)```", PAGE.read_text(), re.S):
        bench.write(name, source)


async def test_the_weather_example_works_as_described(bench, monkeypatch):
    monkeypatch.delenv("WEATHER_API_KEY", raising=False)
    bench.load()
    assert await bench.why_not("weather") == "needs WEATHER_API_KEY"
    async with serving(WeatherService()) as url:
        monkeypatch.setenv("WEATHER_URL", url)
        monkeypatch.setenv("WEATHER_API_KEY", "key")
        bench.load()
        assert await bench.json("weather", {"city": "Oslo"}) == {"celsius": -3, "sky": "snow"}
        assert "404" in await bench.error("weather", {"city": "Atlantis"})


async def test_the_decorator_example_works_as_described(bench):
    bench.load()
    assert await bench.offered(bench.caller("units")) == ["convert_temperature"]
    assert await bench.json("convert_temperature", {"degrees": 212}) == {"C": 100}
