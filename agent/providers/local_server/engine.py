"""One model in mistralrs, answering chat completion requests.

Tool calls are streamed as the text that the model wrote, and the client reads them from there.
"""

import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import mistralrs

from agent.providers.base import Json
from agent.providers.local_server import UnavailableError, prompt

# This model is trained to call tools, though its chat template does not render them. It is also the
# only one that has been run at four bits, where it needs less than half the memory and is faster.
# A folder or a mirror that keeps the name counts too.
_SMOLLM2 = "smollm2-1.7b-instruct"
_SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "repetition_penalty")
_TEMPERATURE_WITH_TOOLS = 0.2  # a small model that samples freely misspells its calls
_PROBE_TOOL = {
    "type": "function",
    "function": {
        "name": "clock",
        "description": "Get the time.",
        "parameters": {"type": "object", "properties": {}},
    },
}


class Engine:
    """A loaded model, which any number of threads may ask at once."""

    def __init__(self, name: str, folder: str, progress: Callable[[str], None]) -> None:
        """Load the model. Raises `UnavailableError`."""
        self._name = name
        self._is_smollm2 = _SMOLLM2 in name.lower()
        self._submitting = threading.Lock()
        progress(f"Loading {name}.")
        try:
            which: Any = mistralrs.Which.Plain(model_id=folder)
            self._runner = mistralrs.Runner(
                which=which,
                token_source="none",
                max_seqs=4,
                prefix_cache_n=4,
                in_situ_quant="Q4K" if self._is_smollm2 else None,
            )
        except ValueError as error:
            reason = str(error).partition("\n")[0]  # a Rust backtrace may follow
            progress(f"The engine refused {name}: {reason}")
            raise UnavailableError(f"The model {name} could not be loaded.") from error
        self.context_tokens = self._runner.max_sequence_length()
        self._template_has_tools = self._renders_tools()
        progress("The model is ready.")

    def generate(self, body: Json) -> Iterator[Json]:
        """Yield the response's events. Raises `ValueError` or `TypeError` to refuse the request."""
        tools = body.get("tools", [])
        sampling = {"temperature": _TEMPERATURE_WITH_TOOLS} if tools else {}
        sampling |= {key: body[key] for key in _SAMPLING if key in body}
        if self._template_has_tools:
            chunks = self._submit(prompt.for_tool_template(body["messages"]), tools, sampling)
        elif self._is_smollm2 or not tools:
            chunks = self._submit(prompt.for_plain_template(body["messages"], tools), [], sampling)
        else:  # the template would drop them, and the model would make up their results
            raise ValueError(f"{self._name} does not support tools")
        yield from map(_event, chunks)

    def _renders_tools(self) -> bool:
        """Whether a tool makes the prompt longer, which holds however a template is written."""

        def prompt_tokens(tools: list[Json]) -> int:
            *_, last = self._submit([{"role": "user", "content": "Hi"}], tools, {"max_tokens": 1})
            return int(last.usage.prompt_tokens)

        try:
            return prompt_tokens([_PROBE_TOOL]) > prompt_tokens([])
        except ValueError:  # some templates raise when they are given tools
            return False

    def _submit(self, messages: list[dict[str, str]], tools: list[Json], sampling: Json) -> Any:
        request = mistralrs.ChatCompletionRequest(
            model="default",
            messages=messages,
            stream=True,
            tool_schemas=[json.dumps(tool) for tool in tools] or None,
            # This still renders the schemas. `Auto` would add a grammar, which forbids the form of
            # call that some models were trained on, Qwen3 among them.
            tool_choice=mistralrs.ToolChoice.NoTools if tools else None,
            enable_thinking=False,
            **sampling,
        )
        # A second thread in this call gets "Already borrowed". The streams can be read together.
        with self._submitting:
            return self._runner.send_chat_completion_request(request)


def _event(chunk: Any) -> Json:
    choice, usage = chunk.choices[0], chunk.usage
    delta = {"content": choice.delta.content}
    counts = usage and {key: getattr(usage, key) for key in ("prompt_tokens", "completion_tokens")}
    return {"choices": [{"delta": delta, "finish_reason": choice.finish_reason}], "usage": counts}
