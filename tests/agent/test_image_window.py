"""A request holds the newest few images, and its prefix seldom changes."""

import base64
import io
import itertools
import json
import re

from PIL import Image

from agent.image_window import MAX_IMAGES, USUAL_IMAGES
from agent.images import MAX_SIDE
from agent.tools.results import ToolOutput
from tests.agent.bench import only_openai
from tests.fakes.model import Reply


def picture(number):
    return f"data:image/png;base64,PICT{number:04}"


def shown(ask):
    return [int(it) for it in re.findall(r"PICT(\d{4})", json.dumps(ask.body))]


@only_openai
async def test_old_images_leave_in_batches_and_the_model_is_told(bench):
    for number in range(30):
        await bench.say(images=[picture(number)])
    asks = bench.fake.asks
    assert all(
        shown(ask)[-1] == n and len(shown(ask)) <= USUAL_IMAGES for n, ask in enumerate(asks)
    )
    pairs = itertools.pairwise(ask.messages for ask in asks)
    assert sum(after[: len(before)] != before for before, after in pairs) == 4
    assert str(asks[-1].body).count("no longer shown") == 30 - len(shown(asks[-1]))


async def test_a_tools_images_leave_and_the_questions_own_image_stays(bench, add_tool):
    numbers = itertools.count(1)
    add_tool("look", lambda args: ToolOutput("", images=[picture(next(numbers))]))
    bench.fake.replies(*[Reply(calls=[("look", {})])] * 11, "ok")
    await bench.say(images=[picture(0)], max_steps=20)
    assert shown(bench.fake.asks[-1]) == [0, 7, 8, 9, 10, 11]


@only_openai
async def test_an_album_is_shown_whole_and_is_there_for_the_next_question(bench):
    await bench.say(images=[*map(picture, range(12))])
    await bench.say("and the third?")
    assert [shown(ask) for ask in bench.fake.asks] == [[*range(12)]] * 2


@only_openai
async def test_the_user_is_told_of_images_that_the_model_never_sees(bench):
    result = await bench.say(images=[*map(picture, range(25))])
    assert len(shown(bench.fake.asks[-1])) == MAX_IMAGES
    assert "20 of those 25 images" in result.notice


@only_openai
async def test_a_tools_image_is_scaled_before_history_has_it(bench, add_tool):
    Image.new("RGB", (3000, 30)).save(file := io.BytesIO(), "bmp")
    url = f"data:image/bmp;base64,{base64.b64encode(file.getvalue()).decode()}"
    add_tool("look", lambda args: ToolOutput("", images=[url, url[:60]]))
    bench.fake.replies(Reply(calls=[("look", {})]), "ok")
    result = (await bench.say()).messages[-2]
    [kept] = result["images"]
    assert Image.open(io.BytesIO(base64.b64decode(kept.partition(",")[2]))).width == MAX_SIDE
    assert "An image was left out" in result["content"]
