"""Asks an owner whether a tool call may run, and parks the turn until there is an answer.

Asking commits the question together with the fact that the call has not started. Going on commits
that the question is settled and the call is no longer held, before the call starts. So a question
outlasts a restart, and its call runs at most once.
"""

import asyncio
import re

from adapters.types import Button
from agent.tools.caller import ApprovalRequest, CallDeferred, NotApproved
from gateway.handlers.journal import Journal
from gateway.store import approvals, outbox
from gateway.store.approvals import Approval
from gateway.store.sessions import new_id
from gateway.work.commit import Commit
from gateway.work.context import WorkContext

BUTTONS = {
    "Approve once": "/approve once",
    "For this session": "/approve session",
    "Always": "/approve always",
    "Deny": "/deny",
}
UNSHOWABLE = "A call was denied, because a gate or filter would have changed its approval prompt."


class Approver:
    def __init__(self, context: WorkContext, journal: Journal) -> None:
        self._context, self._journal = context, journal
        self._settled: Approval | None = None  # the question that this claim went on from
        self._asking = False
        self._one_at_a_time = asyncio.Lock()

    async def approve(self, request: ApprovalRequest) -> None:
        """Return if the call may run. Raises `NotApproved`, or `CallDeferred` to wait for it."""
        context, journal = self._context, self._journal
        if context.role != "owner" and context.session.place.private:
            raise NotApproved("this call needs an owner's approval, and none is in this chat")
        # In a shared session, what an owner allowed themselves does not pass to a guest.
        rule = f"{context.person}\n{request.rule}"
        scopes = {"session": context.session.conversation, "always": context.person}
        grants = {name: (approvals.grant_id(it, rule), it) for name, it in scopes.items()}
        settled = self._settled
        # The grants are digests of the rule, which a reload may have changed since the question.
        if settled and (settled.call_id, settled.grants) == (request.call_id, grants):
            self._settled = None
            return
        ids = [grant_id for grant_id, _ in grants.values()]
        async with self._one_at_a_time:
            if await context.query(lambda tx: any(approvals.is_granted(tx, it) for it in ids)):
                return
            if not self._asking:
                await self._ask(request, grants)
            journal.progress.held_calls += (request.call_id,)
            await journal.commit()
        raise CallDeferred

    def denial(self, call_id: str) -> str | None:
        """Why this call must not run, if it is the one that was asked about and not approved."""
        settled = self._settled
        if not settled or settled.call_id != call_id or settled.answer not in ("deny", None):
            return None
        self._settled = None
        return "denied by the owner" if settled.answer else "denied: nobody approved it in time"

    def waits_until(self, commit: Commit) -> float:
        """When the turn's question expires, or 0 if the turn can go on now."""
        approval = approvals.of_turn(commit.tx, commit.work)
        waits = approval and not approval.answer and approval.expires > commit.now
        return approval.expires if approval and waits else 0

    async def resume(self) -> tuple[str, ...] | None:
        """The ids of the held calls, which may now start. None if the question is still open."""
        journal = self._journal
        if await self._context.commit(self.waits_until):
            return None
        held, journal.progress.held_calls = journal.progress.held_calls, ()
        journal.note(self._settle)
        await journal.commit()
        return held

    def withdraw(self, commit: Commit) -> None:
        """Take back the question of a turn that ends early."""
        if approval := approvals.of_turn(commit.tx, commit.work):
            approvals.remove(commit.tx, approval)
            commit.send(None, approval.id, revisable=True)

    async def _ask(self, request: ApprovalRequest, grants: dict[str, tuple[str, str]]) -> None:
        context = self._context
        question = await context.config.pipeline.clear_verbatim(_question(request), context.origin)
        if question is None:
            await context.commit(lambda commit: commit.send_notice(UNSHOWABLE))
            raise NotApproved("denied: its approval prompt could not be shown unchanged")
        expires = context.now + context.config.settings.agent.approval_timeout
        key, session = new_id(), context.session.id
        approval = Approval(key, session, request.call_id, grants, question.text, expires)
        buttons = tuple(Button(label, f"{typed} {key}") for label, typed in BUTTONS.items())
        self._journal.note(lambda it: approvals.ask(it.tx, approval, it.work, it.now))
        self._journal.send(question, key, revisable=True, buttons=buttons)
        self._asking = True

    def _settle(self, commit: Commit) -> None:
        approval = self._settled = approvals.of_turn(commit.tx, commit.work)
        if approval is None:
            return
        approvals.remove(commit.tx, approval)
        question = outbox.restored(approval.question, "progress") if approval.question else None
        commit.send(question, approval.id, revisable=True)  # without its buttons
        if approval.answer is None:
            commit.send_notice("Nobody answered in time, so the call was not run.")
        elif grant := approval.grants.get(approval.answer):
            approvals.grant(commit.tx, *grant, commit.now)


def _question(request: ApprovalRequest) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", request.action))])
    lines = [f"Allow `{request.tool}` to run this?", fence, request.action, fence]
    return "\n".join([*lines, *filter(None, [request.reason]), "Answer /approve or /deny."])
