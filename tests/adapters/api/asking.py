"""Builds requests for OpenAI's client, and reads its answers."""

import base64

PICTURE = b"\x89PNG picture"
PICTURE_URL = f"data:image/png;base64,{base64.b64encode(PICTURE).decode()}"


def user(content):
    return {"role": "user", "content": content}


def image(url):
    return {"type": "image_url", "image_url": {"url": url}}


def ask(client, content, *earlier, **options):
    messages = [*earlier, user(content)]
    return client.chat.completions.create(model="any", messages=messages, **options)


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
