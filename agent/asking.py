"""Puts a gate's question to a model, which `hooks` cannot do by itself."""

from agent.messages import estimate_tokens, user_message
from agent.providers import Model, ModelError
from agent.providers.base import Request
from hooks.outcome import PromptTooLong


async def ask_whole(model: Model, system: str, prompt: str) -> str:
    """Return the model's answer to a whole prompt.

    Raises `PromptTooLong` if the model cannot read all of it, and `ModelError` if the call fails.
    """
    messages = [user_message(prompt)]
    await model.survey()
    if estimate_tokens([user_message(system), *messages]) > model.context_tokens:
        raise PromptTooLong
    try:
        response = await model.respond(Request(system, messages), hurried=True)
    except ModelError as error:
        if error.kind == "overflow":
            raise PromptTooLong from error
        raise
    if response.prompt_cut:
        raise PromptTooLong
    return response.text
