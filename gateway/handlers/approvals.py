"""Asks an owner whether a tool call may run. The question lives only as long as its turn does."""

import asyncio
import re

from adapters.types import Button
from agent.tools.caller import ApprovalRequest, NotApproved
from gateway.store import approvals
from gateway.store.approvals import Answer
from gateway.store.database import Tx
from gateway.store.sessions import new_id
from gateway.work.claim import Claim
from hooks.cleared import Cleared

BUTTONS = {
    "Approve once": "/approve once",
    "For this session": "/approve session",
    "Always": "/approve always",
    "Deny": "/deny",
}
UNSHOWABLE = "A call was denied, because a gate or filter would have changed its approval prompt."


class Approver:
    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._scopes = {"session": claim.session.conversation, "always": claim.person}
        self._one_at_a_time = asyncio.Lock()  # so that a bare /approve has one meaning

    async def ask(self, request: ApprovalRequest) -> None:
        claim = self._claim
        if claim.role != "owner" and claim.session.place.private:
            raise NotApproved("this call needs an owner's approval, and none is in this chat")
        # In a shared session, what an owner allowed themselves does not pass to a guest.
        rule = f"{claim.person}\n{request.rule}"
        async with self._one_at_a_time:
            if await claim.look(lambda tx: approvals.granted(tx, [*self._scopes.values()], rule)):
                return
            question = await claim.pipeline.verbatim(_question(request), claim.origin)
            if question is None:
                await claim.commit(lambda tx: claim.notify(tx, UNSHOWABLE))
                raise NotApproved("denied: its approval prompt could not be shown unchanged")
            answer = await self._put(question, rule)
        if answer is None:
            raise NotApproved("denied: nobody approved it in time")
        if answer == "deny":
            raise NotApproved("denied by the owner")

    async def _put(self, question: Cleared, rule: str) -> Answer | None:
        claim, approval = self._claim, new_id()
        buttons = tuple(Button(label, f"{typed} {approval}") for label, typed in BUTTONS.items())

        def ask(tx: Tx) -> None:
            approvals.ask(tx, approval, claim.work, shown=deadline)
            claim.post(tx, question, approval, revisable=True, buttons=buttons)

        def close(tx: Tx) -> Answer | None:
            answer = approvals.withdraw(tx, approval)
            claim.post(tx, question, approval, revisable=True)
            if answer is None:
                claim.notify(tx, "Nobody answered in time, so the call was not run.")
            elif answer in self._scopes:
                approvals.grant(tx, self._scopes[answer], rule, claim.now)
            return answer

        deadline = claim.now + claim.loadout.settings.agent.approval_timeout
        await claim.commit(ask)
        while claim.now < deadline:
            poked = claim.poked
            if await claim.look(lambda tx: approvals.answered(tx, approval)):
                break
            await claim.services.clock.wait(poked, deadline)
        return await claim.commit(close)


def withdraw_all(tx: Tx, claim: Claim) -> None:
    """Take back the questions of a turn that was stopped or restarted."""
    for approval in approvals.withdraw_all(tx, claim.work):
        claim.post(tx, None, approval, revisable=True)


def _question(request: ApprovalRequest) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", request.action))])
    lines = [f"Allow `{request.tool}` to run this?", fence, request.action, fence]
    return "\n".join([*lines, *filter(None, [request.reason]), "Answer /approve or /deny."])
