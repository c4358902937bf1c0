"""The embedded model's process. It loads the first of the named models that it can get."""

import contextlib
import json
import os
import secrets
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

KEY = secrets.token_urlsafe()
_FILES = ["*.json", "*.safetensors", "*.jinja", "tokenizer.model"]
_SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "repetition_penalty")

Json = dict[str, Any]


def main(names: list[str]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The parent reads one line. Whatever libraries print goes with the progress bar instead.
    with os.fdopen(os.dup(1), "w") as parent:
        os.dup2(2, 1)
        os.environ.setdefault("RUST_LOG", "off")
        try:
            name, folder = _download(names)
            _Handler.runner = _load(name, folder)
        except LookupError as error:
            json.dump({"error": str(error)}, parent)
            return
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        report = {"name": name, "url": f"http://127.0.0.1:{server.server_port}", "key": KEY}
        json.dump(report, parent)
    server.serve_forever()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


def _download(names: list[str]) -> tuple[str, str]:
    from huggingface_hub import snapshot_download

    name, *others = names
    if (folder := Path(name).expanduser()).is_dir():
        return name, str(folder)
    try:
        return name, snapshot_download(name, allow_patterns=_FILES, ignore_patterns="*/*")
    except Exception as error:  # the hub's client, its HTTP library and the disk each have theirs
        problem = f"The model {name} could not be downloaded ({type(error).__name__})"
        if not others:
            raise LookupError(f"{problem}.") from error
        print(f"{problem}, so Sluice uses the much weaker {others[0]}.", file=sys.stderr)
        return _download(others)


def _load(name: str, folder: str) -> Any:
    import mistralrs

    try:
        which: Any = mistralrs.Which.Plain(model_id=folder)
        return mistralrs.Runner(which=which, token_source="none", max_seqs=4, prefix_cache_n=4)
    except ValueError as error:
        print(error, file=sys.stderr)
        raise LookupError(f"The model {name} could not be loaded.") from error


class _Handler(BaseHTTPRequestHandler):
    runner: Any

    def do_POST(self) -> None:
        if not secrets.compare_digest(self.headers.get("Authorization", ""), f"Bearer {KEY}"):
            self.send_error(401)
            return
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # When the client leaves, the dropped stream ends the generation.
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in _generate(self.runner, body):
                self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _generate(runner: Any, body: Json) -> Iterator[Json]:
    import mistralrs

    tools = [json.dumps(tool) for tool in body.get("tools", ())]
    try:
        request = mistralrs.ChatCompletionRequest(
            model="default",
            messages=[_message(message) for message in body["messages"]],
            stream=True,
            tool_schemas=tools or None,
            tool_choice=mistralrs.ToolChoice.Auto if tools else None,
            enable_thinking=False,
            **{key: body[key] for key in _SAMPLING if key in body},
        )
        yield from map(_event, runner.send_chat_completion_request(request))
    except (ValueError, TypeError) as error:
        yield {"error": {"code": 400, "message": str(error)}}


def _message(message: Json) -> dict[str, str]:
    """The binding drops `tool_calls`, so they go as the text that such models write for them."""
    if not isinstance(message["content"], str):
        raise ValueError("image input is not supported")
    parts = [message["content"]]
    for function in (call["function"] for call in message.get("tool_calls", ())):
        call = {"name": function["name"], "arguments": json.loads(function["arguments"])}
        parts.append(f"<tool_call>\n{json.dumps(call)}\n</tool_call>")
    return {"role": message["role"], "content": "\n".join(filter(None, parts))}


def _event(chunk: Any) -> Json:
    choice, usage = chunk.choices[0], chunk.usage
    calls = [
        {"id": c.id, "function": {"name": c.function.name, "arguments": c.function.arguments}}
        for c in choice.delta.tool_calls or ()
    ]
    delta = {"content": choice.delta.content, "tool_calls": calls}
    counts = usage and {key: getattr(usage, key) for key in ("prompt_tokens", "completion_tokens")}
    return {"choices": [{"delta": delta, "finish_reason": choice.finish_reason}], "usage": counts}


if __name__ == "__main__":
    main(sys.argv[1:])
