"""Turns the body of a trigger's request into text.

Escapes are undone, since gates and masks would not know a word that is written with them.
"""

import email
import email.policy
import json
import re
from email.message import Message
from urllib.parse import parse_qsl

from gateway.handlers.review_text import code_block
from hooks.surrogates import repair_surrogates

TEXT_FIELDS = ("text", "message", "content")
# curl calls whatever it is given a form, so the body must look like one too.
_FORM = re.compile(r"(?:[\w.%+\[\]-]++=[^&]*+&?)++")
_JSON_ESCAPES = re.compile(r'(\\["\\])|(?:\\u[0-9a-fA-F]{4}|\\[/bfnrt])++')


def read_body(body: bytes, content_type: str) -> str:
    """Return the text of a JSON, form or plain body. `ValueError` says why there is none."""
    header = Message()
    header["Content-Type"] = content_type
    kind = header.get_content_type()
    if kind == "multipart/form-data":
        text = _from_fields(_parts(body, content_type))
    else:
        text = _decoded(body, header)
        if kind == "application/x-www-form-urlencoded":
            text = _from_form(text, header.get_content_charset("utf-8"))
        elif kind.endswith(("/json", "+json")) and text.strip():
            text = _from_json(text)
    return repair_surrogates(text) if text.strip() else ""


def _decoded(data: bytes, header: Message) -> str:
    try:
        text = data.decode(header.get_content_charset("utf-8"))
    except (ValueError, LookupError):
        text = "\0"
    if "\0" in text:
        raise ValueError("the body is not text in UTF-8, or in the charset that Content-Type names")
    return text.removeprefix("\ufeff")


def _from_json(text: str) -> str:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the body is not valid JSON: {error}") from None
    if isinstance(value, dict) and len(value) == 1:
        value = next((value[it] for it in TEXT_FIELDS if it in value), None)
    if isinstance(value, str):
        return value
    return code_block(_JSON_ESCAPES.sub(lambda it: it[1] or json.loads(f'"{it[0]}"'), text.strip()))


def _from_form(text: str, charset: str) -> str:
    if not _FORM.fullmatch(text):
        return _json_or_plain(text)
    try:
        return _from_fields(parse_qsl(text, True, encoding=charset, errors="strict"))
    except UnicodeDecodeError:  # so its percent signs are no escapes
        return text


def _from_fields(fields: list[tuple[str, str]]) -> str:
    match fields:
        case [("payload", value)]:  # as GitHub sends its JSON in a form
            return _json_or_plain(value)
        case [(name, value)] if name in TEXT_FIELDS:
            return value
    return "\n".join(f"{name}: {value}" for name, value in fields)


def _json_or_plain(text: str) -> str:
    try:
        return _from_json(text) if text.lstrip().startswith(("{", "[")) else text
    except ValueError:
        return text


def _parts(body: bytes, content_type: str) -> list[tuple[str, str]]:
    head = f"Content-Type: {content_type}\r\n\r\n".encode(errors="replace")
    form = email.message_from_bytes(head + body, policy=email.policy.HTTP)
    fields = []
    for part in form.iter_parts():
        name, data = (
            part.get_param("name", "", "content-disposition"),
            part.get_payload(decode=True),
        )
        if not isinstance(data, bytes):
            raise ValueError("a part of the form holds further parts")
        fields.append((str(name), _decoded(data, part)))
    if form.defects:
        raise ValueError("the body is not a whole multipart form")
    return fields
