"""Search of the operator's `documents/` and of the caller's attachments."""

from agent.tools.decorator import host_tool
from agent.tools.results import ToolError
from agent.tools.running import preload
from gateway.search import places
from gateway.store import sessions
from gateway.store.database import dump
from gateway.work.context import WorkContext


async def search_documents(context: WorkContext, query: str) -> str:
    """Search the reference documents, and the whole of each file that the user has sent."""
    if not query.strip():
        raise ToolError("query is empty")
    await preload("gateway.search.files")
    from gateway.search import files

    db, config = context.services.db, context.config.config
    within = await db.read(sessions.alike, context.session)
    return dump(await files.search(db, config, context.accounts, within, query, context.now))


async def _has_files(context: WorkContext) -> bool:
    """Tell whether the sender has any document or attachment to search.

    It runs before each model call, so the store is asked only about other sessions' files.
    """
    config = context.config.config
    if places.has_entries(places.documents_folder(config)):
        return True
    sent_in = {
        it for who in context.accounts for it in places.sessions_with_attachments(config, who)
    }
    if not sent_in or context.session.id in sent_in:
        return bool(sent_in)
    return not sent_in.isdisjoint(
        await context.query(lambda tx: sessions.alike(tx, context.session))
    )


DOCUMENTS = host_tool(search_documents, "documents", is_offered=_has_files, untrusted=True)
