"""Turns the body of a trigger's request into text.

Escapes are undone, since gates and masks would not know a word that is written with them.
"""

import email
import json
import re
from email.message import Message
from urllib.parse import parse_qsl

from gateway.handlers.review_text import code_block
from hooks.surrogates import repair_surrogates

TEXT_FIELDS = ("text", "message", "content")
MAX_FIELDS = 1000
# curl calls whatever it is given a form, so the body must look like one too. A space gives prose
# away, except in a field for text.
_FORM = re.compile(rf"(?:(?:{'|'.join(TEXT_FIELDS)})=[^&]*+&?|[\w.%+\[\]-]++=[^& ]*+&?)++")
_JSON_ESCAPES = re.compile(r'(\\["\\])|(?:\\u[0-9a-fA-F]{4}|\\[/bfnrt])++')
_NESTED = "a part of the form holds further parts"


def read_body(body: bytes, content_type: str) -> str:
    """Return the text of a JSON, form or plain body. `ValueError` says why there is none."""
    header = Message()
    header["Content-Type"] = content_type.encode("ascii", "replace").decode()
    kind = header.get_content_type()
    if kind == "multipart/form-data":
        text = _from_fields(_parts(body, header))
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
        value = json.loads(text, parse_int=str)  # which no number is too long for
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
    _limit_fields(text.count("&") + 1)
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


def _limit_fields(count: int) -> None:
    if count > MAX_FIELDS:
        raise ValueError(f"the form is over the limit of {MAX_FIELDS:,} fields")


def _parts(body: bytes, header: Message) -> list[tuple[str, str]]:
    boundary = f"--{header.get_boundary('')}".encode(errors="replace")
    _limit_fields(body.count(boundary) - 1)
    try:
        form = email.message_from_bytes(
            f"Content-Type: {header['Content-Type']}\n\n".encode() + body
        )
    except RecursionError:
        raise ValueError(_NESTED) from None
    fields = []
    for part in [*form.walk()][1:]:
        name, data = (
            part.get_param("name", "", "content-disposition"),
            part.get_payload(decode=True),
        )
        if not isinstance(data, bytes):
            raise ValueError(_NESTED)
        fields.append((str(name), _decoded(data, part)))
    if form.defects:
        raise ValueError("the body is not a whole multipart form")
    return fields
