"""`/model`, which shows or changes the model of a session."""

import asyncio

from agent.notices import failure
from agent.providers import ModelError, catalog, trial
from agent.providers.endpoint import Endpoint
from gateway.handlers.commands.errors import CommandError
from gateway.store import parking, sessions
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

NAME_CHARS = 200
TRIAL_SECONDS = 30


async def model(context: WorkContext, name: str) -> None:
    if not name:
        fallbacks = ", ".join(f"`{it.name}`" for it in context.config.settings.model.fallbacks)
        more = f" Fallbacks: {fallbacks}." if fallbacks else ""
        await context.finish_with_notice(
            f"The model is `{context.origin.model}`.{more} {SLASH}model NAME changes it here."
        )
        return
    if len(name.split()) > 1 or len(name) > NAME_CHARS:
        raise CommandError("A model's name is one word, as its provider spells it.")
    chosen = None if name == "default" else name
    doubt = await _check(context, chosen) if chosen else ""
    confirmation = f"This chat now uses {f'`{chosen}`' if chosen else 'the default model'}."

    def choose(commit: Commit) -> None:
        sessions.set_model(commit.tx, commit.session.id, chosen)
        parking.wake(commit.tx, commit.session.id)  # what waits for the old model may try this one
        commit.send_notice(f"{confirmation} {doubt}".strip())

    await context.finish(choose)


async def _check(context: WorkContext, name: str) -> str:
    """Return any doubt about a model's name. Raises `CommandError` if the server refuses it.

    Lists leave out aliases and whole models, so a name that is not listed is tried.
    """
    main, http = context.config.settings.model, context.services.http
    if name in (it.name for it in (main, *main.fallbacks)):
        return ""
    if main.provider == "local":
        return "It is downloaded and loaded at the next message."
    listed = await catalog.list_models(main, http)
    if trial.is_listed(name, listed):
        return ""
    alike = ", ".join(f"`{it}`" for it in trial.suggestions(name, listed))
    hint = f" The server lists {alike}." if alike else ""
    try:
        async with asyncio.timeout(TRIAL_SECONDS):
            await trial.try_model(Endpoint(context.config.model_settings(name), http))
    except TimeoutError:
        return f"The server gave no answer, so the name is not checked.{hint}"
    except ModelError as error:
        why = await failure(error, context.config.pipeline, context.origin, for_owner=True)
        if error.kind == "transient":
            return f"The name is not checked. {why}{hint}"
        stays = f"This chat still uses `{context.origin.model}`, since `{name}` does not work."
        raise CommandError(f"{stays}{hint}\n\n{why}") from None
    return f"That name is not in the server's list, but it answers.{hint}" if listed else ""
