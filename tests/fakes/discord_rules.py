"""What Discord asks of a message, and how it shows one. Written apart from the adapter."""

import re


class Refusal(Exception):
    """`fair` marks one that a correct client cannot foresee, which stays out of `refused`."""

    def __init__(self, status, code, text, *, fair=False, **more):
        super().__init__(text)
        self.status, self.fair, self.body = status, fair, {"code": code, "message": text} | more


def as_read(content):
    """A backslash before punctuation does not show, except in code."""
    pieces = re.split(r"(```.*?```|(?<!\\)``.+?``|(?<!\\)`[^`]+`)", content, flags=re.S)
    pieces[::2] = [re.sub(r"\\([^0-9A-Za-z\s])", r"\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def check_body(params, uploads):
    content = params.get("content") or ""
    keys = [key for row in params.get("components", []) for key in row["components"]]
    if not content.strip() and not uploads:
        raise Refusal(400, 50006, "Cannot send an empty message")
    if any(len(data) > 10 * 2**20 for _, data in uploads.values()):
        raise Refusal(413, 40005, "Request entity too large")
    if (
        len(content.encode("utf-16-le")) > 2 * 2000
        or len(str(params.get("nonce", ""))) > 25
        or any(len(row["components"]) > 5 for row in params.get("components", []))
        or any(len(key["label"]) > 80 or len(key["custom_id"]) > 100 for key in keys)
        or len({key["custom_id"] for key in keys}) < len(keys)
    ):
        raise Refusal(400, 50035, "Invalid Form Body")
    return content, {key["label"]: key["custom_id"] for key in keys}
