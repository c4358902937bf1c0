"""Asks an owner whether a tool call may run, and parks the turn until there is an answer.

Asking commits the question together with the fact that the call has not started. Going on commits
that the question is settled and the call is no longer held, before the call starts. So a question
outlasts a restart, and its call runs at most once.

Where the question cannot be asked in the chat, the call goes to review. The turn then goes on
without it, and an approval starts a turn of its own. A task holds up nobody, so it waits for the
review as it would for an answer.
"""

import asyncio
from functools import partial
from typing import NoReturn

from adapters.types import Button
from agent.messages import ToolCall, calls_of
from agent.tools.caller import ApprovalRequest, CallDeferred, Doubt, Findings, NotApproved
from gateway.handlers.journal import Journal
from gateway.handlers.review_request import TurnReviews
from gateway.handlers.review_text import code_block
from gateway.store import approvals, history, outbox, reviews
from gateway.store.approvals import Approval
from gateway.store.database import Tx
from gateway.store.review_types import HeldCall
from gateway.store.sessions import new_id
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.outcome import Refusal
from hooks.pipeline import IN_REVIEW

BUTTONS = {
    "Approve once": "/approve once",
    "For this session": "/approve session",
    "Always": "/approve always",
    "Deny": "/deny",
}
UNSHOWABLE = "A call was denied, because a gate or filter would have changed its approval prompt."
WAITS = (
    "not run yet: this call waits for an owner's approval, and the user has been told. "
    "Do not make it again. If it is approved, it will run and you will get its result."
)
_GATE = "gate/"  # begins the source of a gate's doubt


class Approver:
    def __init__(self, context: WorkContext, journal: Journal, in_review: TurnReviews) -> None:
        self._context, self._journal, self._in_review = context, journal, in_review
        self._reviewed: tuple[str, str, str] | None = None  # a call's id, tool and action
        self._told: set[str] = set()
        self._findings: dict[str, Findings] = {}  # of the calls that go on from a wait
        self._settled: Approval | None = None  # the question that this claim went on from
        self._asking = False
        self._one_at_a_time = asyncio.Lock()

    async def approve(self, request: ApprovalRequest) -> None:
        """Return if the call may run. Raises `NotApproved`, or `CallDeferred` to wait for it."""
        context = self._context
        if self._reviewed == (request.call_id, request.tool, request.action):
            self._reviewed = None
            return
        if context.role != "owner" and (context.session.place.private or _gates_doubt(request)):
            async with self._one_at_a_time:
                raise await self._send_to_review(request)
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
            await self._defer(request)

    def allow_once(self, call_id: str, approved: HeldCall) -> None:
        """Let a call run that an owner has approved in a review, if it still does the same."""
        self._reviewed = call_id, approved.tool, approved.text
        self._findings[call_id] = Findings()  # it has waited, but to hooks it is a new call

    def take_findings(self, call_id: str) -> Findings | None:
        """Return them once, since a later step's call may have the same id."""
        return self._findings.pop(call_id, None)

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
        self._findings, journal.progress.findings = dict(journal.progress.findings), ()
        journal.note(self._settle)
        await journal.commit()
        return held

    def withdraw(self, commit: Commit) -> None:
        """Take back the question of a turn that ends early."""
        if approval := approvals.of_turn(commit.tx, commit.work):
            approvals.remove(commit.tx, approval)
            commit.send(None, approval.id, revisable=True)

    async def _defer(self, request: ApprovalRequest) -> NoReturn:
        journal = self._journal
        journal.progress.held_calls += (request.call_id,)
        journal.progress.findings += ((request.call_id, request.findings),)
        await journal.commit()
        raise CallDeferred

    async def _ask(self, request: ApprovalRequest, grants: dict[str, tuple[str, str]]) -> None:
        context = self._context
        text = _question(request, context.origin.command_prefix)
        question = await context.config.pipeline.clear_verbatim(text, context.origin)
        if question is None:
            if context.adapter.abilities.delivers_later:
                raise await self._send_to_review(request)
            await context.commit(lambda commit: commit.send_notice(UNSHOWABLE))
            raise NotApproved("denied: its approval prompt could not be shown unchanged")
        expires = context.now + context.config.settings.agent.approval_timeout
        key, session = new_id(), context.session.id
        approval = Approval(key, session, request.call_id, grants, question.text, expires)
        buttons = tuple(Button(label, f"{typed} {key}") for label, typed in BUTTONS.items())
        self._journal.note(lambda it: approvals.ask(it.tx, approval, it.work, it.now))
        self._journal.send(question, key, revisable=True, buttons=buttons)
        self._asking = True

    async def _send_to_review(self, request: ApprovalRequest) -> NotApproved:
        """Commit a review of the call if it can wait, and return what the model is told."""
        context, journal = self._context, self._journal
        if not context.adapter.abilities.delivers_later:
            return NotApproved("this call needs an owner's approval, and none is in this chat")
        waits = bool(context.work.task)
        if waits and self._asking:
            await self._defer(request)
        call, is_waiting = await context.query(lambda tx: self._look_up(tx, request))
        gate = _gates_doubt(request) or Doubt("", "", IN_REVIEW)
        hook, said, result = gate.source.removeprefix(_GATE), gate.message, WAITS
        if waits or not is_waiting:
            reason = request.reason.removeprefix(f"{hook}: ") or "This tool needs approval."
            held = HeldCall(request.action, request.tool, call)
            if block := await self._in_review.hold(held, Refusal("review", hook, said, reason)):
                said, result = block.message, f"denied, and the user was told: {block.message}"
                waits = False
        if said not in self._told:
            self._told.add(said)
            journal.note(lambda commit: commit.send_notice(said))
        if waits:
            self._asking = True
            journal.note(partial(_wait_for_review, request=request))
            await self._defer(request)
        await journal.commit()
        return NotApproved(result)

    def _look_up(self, tx: Tx, request: ApprovalRequest) -> tuple[ToolCall, bool]:
        """Return the call as the model wrote it, and whether the same one is in review already."""
        context = self._context
        made = (calls_of(it.message) for it in history.of_turn(tx, context.work.turn))
        call = {call.id: call for calls in made for call in calls}[request.call_id]
        waiting = reviews.of_session(tx, context.session.id)
        own = (it.held for it in waiting if it.person == context.person)
        asked = {(it.tool, it.text) for it in own if isinstance(it, HeldCall)}
        return call, (request.tool, request.action) in asked

    def _settle(self, commit: Commit) -> None:
        approval = self._settled = approvals.of_turn(commit.tx, commit.work)
        if approval is None:
            return
        approvals.remove(commit.tx, approval)
        question = outbox.restored(approval.question, "progress") if approval.question else None
        commit.send(question, approval.id, revisable=True)  # without its buttons
        if approval.reviewed:  # whose end the chat is told of
            if approval.answer == "once":
                self._reviewed = approval.call_id, *approval.reviewed
        elif approval.answer is None:
            commit.send_notice("Nobody answered in time, so the call was not run.")
        elif grant := approval.grants.get(approval.answer):
            approvals.grant(commit.tx, *grant, commit.now)


def _wait_for_review(commit: Commit, request: ApprovalRequest) -> None:
    """Make the review that a task has just asked for into its turn's question."""
    work, reviewed = commit.work, (request.tool, request.action)
    for it in reviews.of_session(commit.tx, work.session):
        if it.task == work.task and isinstance(it.held, HeldCall):
            waiting = Approval(
                it.id, work.session, request.call_id, {}, "", it.expires, None, reviewed
            )
            approvals.ask(commit.tx, waiting, work, commit.now)


def _gates_doubt(request: ApprovalRequest) -> Doubt | None:
    return next((it for it in request.doubts if it.source.startswith(_GATE)), None)


def _question(request: ApprovalRequest, prefix: str) -> str:
    lines = [f"Allow `{request.tool}` to run this?", code_block(request.action)]
    how = f"Answer {prefix}approve or {prefix}deny."
    return "\n".join([*lines, *filter(None, [request.reason]), how])
