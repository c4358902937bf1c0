"""Keeps the masked values of a piece of work in the store."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.store import masks
from gateway.store.database import Tx
from gateway.work.context import WorkContext
from hooks.masking.mask import Mask, MaskedValue


def session_mask(context: WorkContext) -> Mask:
    """Return the mask for all of a work's requests. It reads the store only when it is used."""
    return Mask(context.config.pipeline.filters, _SessionMasks(context))


@dataclass(frozen=True, slots=True)
class _SessionMasks:
    """A session's `MaskStore`. Its writes are fenced, or one could outlast an erasure."""

    context: WorkContext

    async def load(self) -> Sequence[MaskedValue]:
        context = self.context
        return await context.query(lambda tx: masks.load(tx, context.session, context.now))

    async def save(self, values: Sequence[MaskedValue]) -> Sequence[MaskedValue]:
        context, session = self.context, self.context.session
        # A program sends each turn of its conversation to a new session.
        is_personal = session.place.private or not context.adapter.abilities.delivers_later
        keeper = context.person if is_personal else session.id

        def save(tx: Tx, _: object = None) -> Sequence[MaskedValue]:
            return masks.save(tx, session.id, keeper, context.person, values, context.now)

        # A hook may ask a model once the work has ended, and there is no fence then.
        return await (context.query(save) if context.claim.released else context.claim.commit(save))
