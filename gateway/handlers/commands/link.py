"""`/link`, which joins the accounts of one person.

Both accounts confirm, each having been shown the other, since a trick can go either way: to get
someone's code, or to have them enter one's own.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from adapters.settings import BotSettings
from adapters.types import Button
from gateway.handlers.commands.errors import CommandError
from gateway.handlers.prompt import excerpt
from gateway.store import link_requests, links, outbox, sessions
from gateway.store.link_requests import Side
from gateway.store.links import Account
from gateway.work.access import private_role
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from gateway.work.linked import present_accounts
from hooks.command_names import SLASH

MAX_ACCOUNTS = 10
MINUTES = link_requests.CODE_SECONDS // 60
_ANSWERS = ("confirm", "cancel")
SHARED = "notes, past conversations, attachments, jobs and time zone"


async def link(context: WorkContext, typed: str) -> None:
    if not isinstance(context.config.platform(context.session.platform), BotSettings):
        raise CommandError(f"{SLASH}link joins accounts on chat platforms, and this is not one.")
    # Only letters and digits count in a code, which may come with the marks around it.
    code = re.sub(r"[\W_]", "", typed).upper()
    if not context.session.place.private:
        await context.finish(lambda commit: _refuse_in_group(commit, code))
        return
    name = await excerpt(context, context.author.sender_name)
    own = Side(code, context.person, name, context.session.id)

    def act(commit: Commit) -> None:
        linking = _Linking(context, commit, own)
        action, _, argument = typed.strip().partition(" ")
        match action.lower():
            case "":
                linking.offer_code()
            case "confirm":
                linking.confirm(argument.strip())
            case "cancel":
                linking.cancel(argument.strip())
            case "status":
                commit.send_notice(linking.status() or "This account is not linked to any other.")
            case "undo":
                linking.undo(argument.strip(" `") or context.person)
            case _:
                linking.enter_code()

    await context.finish(act)


def _refuse_in_group(commit: Commit, code: str) -> None:
    link_requests.remove(commit.tx, code)  # others have seen it
    commit.send_notice(
        f"{SLASH}link works only in a private chat, and a code that is sent here is void."
    )


class _Linking:
    """The steps of `/link`, within one commit."""

    def __init__(self, context: WorkContext, commit: Commit, own: Side) -> None:
        self._context, self._commit, self._tx, self._own = context, commit, commit.tx, own

    def offer_code(self) -> None:
        self._withdraw()
        code = link_requests.new_code()
        link_requests.save(self._tx, 0, replace(self._own, code=code), self._commit.now)
        how = (
            f"Within {MINUTES} minutes, send `{SLASH}link {code}` to me in a private chat from "
            f"your other account. Give the code to nobody: linked accounts share their {SHARED}."
        )
        self._commit.send_notice("\n\n".join(filter(None, (self.status(), how))))

    def enter_code(self) -> None:
        sides = link_requests.with_code(self._tx, self._own.code, self._commit.now)
        if len(sides) != 1:
            raise CommandError(
                f"That code is wrong, used or expired. {SLASH}link in the other account gives one."
            )
        if sides[0].account == self._own.account:
            raise CommandError("That is this account's own code. Send it from your other account.")
        sides.append(self._own)
        people = self._people(sides)
        self._withdraw()
        for position, (side, others) in enumerate(zip(sides, people[::-1], strict=True)):
            asked = replace(side, others=_ids(others))
            link_requests.save(self._tx, position, asked, self._commit.now)
            question = (
                f"Link this account with {_names(others)}? They would share their {SHARED}. "
                f"Only if that is you, send {SLASH}link confirm in both chats within {MINUTES} "
                f"minutes. Otherwise send {SLASH}link cancel."
            )
            buttons = [Button(it.title(), f"/link {it} {side.code}") for it in _ANSWERS]
            self._tell(side.account, question, buttons)

    def confirm(self, code: str) -> None:
        sides = self._request(code)
        if len(sides) != 2:
            raise CommandError("Your other account has to send the code first.")
        first, second = self._people(sides)
        if [it.others for it in sides] != [_ids(second), _ids(first)]:
            raise CommandError(f"Those accounts' links have changed. {SLASH}link begins again.")
        other = next(it for it in sides if it.account != self._own.account)
        if not other.confirmed:
            link_requests.confirm(self._tx, self._own.account)
            self._commit.send_notice(f"Confirmed here. Now confirm as `{other.account}` too.")
            return
        link_requests.remove(self._tx, other.code)
        links.join(self._tx, joined := [*first, *second], sessions.new_id())
        for account in joined:
            others = _names([it for it in joined if it != account])
            self._tell(
                account.id, f"This account is linked with {others}. {SLASH}link undo ends that."
            )

    def cancel(self, code: str) -> None:
        self._request(code)
        self._withdraw()
        self._commit.send_notice("The request is cancelled, and nothing was linked.")

    def undo(self, leaving: str) -> None:
        links.lock(self._tx, self._own.account)
        accounts = {it.id: it for it in links.of_person(self._tx, self._own.account)}
        if len(accounts) == 1:
            raise CommandError("This account is not linked to any other.")
        if leaving not in accounts:
            raise CommandError(f"No linked account has that id. {SLASH}link status lists them.")
        if accounts[leaving].role == "owner" and self._context.role != "owner":
            raise CommandError(
                f"Only an owner can do that. {SLASH}link undo takes this account out."
            )
        links.leave(self._tx, leaving)
        left, staying = accounts.pop(leaving), [*accounts.values()]
        for account, others in [(left, staying), *((it, [left]) for it in staying)]:
            done = f"This account is no longer linked with {_names(others)}."
            if account.role:  # one that has lost its access gets no message
                self._tell(account.id, f"{done} Each keeps what was said and saved through it.")

    def status(self) -> str:
        accounts = links.of_person(self._tx, self._own.account)
        sharing = links.sharing(accounts, self._own.account)
        lines = [
            f"- {_names([it])}" + (it not in sharing) * ", paused while your roles differ"
            for it in accounts
            if it.id != self._own.account
        ]
        undo = f"{SLASH}link undo takes this account out, and {SLASH}link undo `ID` another."
        return "\n".join(["This account is linked with:", "", *lines, "", undo]) if lines else ""

    def _request(self, code: str) -> list[Side]:
        """Return the sides of the account's request. A button names the one that it was for."""
        own = link_requests.code_of(self._tx, self._own.account)
        sides = link_requests.with_code(self._tx, own, self._commit.now)
        if not sides or code.upper() not in ("", own):
            raise CommandError(
                f"No such request is waiting; it may have expired. {SLASH}link begins one."
            )
        return sides

    def _withdraw(self) -> None:
        """End the account's request, if it has one, and tell the other side."""
        code = link_requests.code_of(self._tx, self._own.account)
        for side in link_requests.with_code(self._tx, code, self._commit.now):
            if side.account != self._own.account:
                self._tell(side.account, "The other account has cancelled the request to link.")
        link_requests.remove(self._tx, code)

    def _people(self, sides: Sequence[Side]) -> list[list[Account]]:
        """Return each side's accounts, or raise `CommandError` if the two may not be joined."""
        tx, settings = self._tx, self._context.config.settings
        people = []
        for side in sides:
            links.lock(tx, side.account)
            accounts = present_accounts(tx, settings, side.account)
            now = Account(side.account, side.name, private_role(accounts, settings, side.account))
            people.append([now if it.id == now.id else it for it in accounts])
        everyone = [it for accounts in people for it in accounts]
        if len({it.id for it in everyone}) < len(everyone):
            raise CommandError("These accounts are linked already.")
        if len({it.role for it in everyone}) > 1:
            raise CommandError(
                "Only accounts with the same role can be linked: all owners, or all guests. "
                f"That includes any that {SLASH}link status lists."
            )
        if len(everyone) > MAX_ACCOUNTS:
            raise CommandError(f"A person can link {MAX_ACCOUNTS} accounts at most.")
        return people

    def _tell(self, account: str, text: str, buttons: Sequence[Button] = ()) -> None:
        commit, is_own = self._commit, account == self._own.account
        if session := commit.session if is_own else sessions.last_private(commit.tx, account):
            ref = self._context.author.ref if is_own else ""
            outbox.post_notice(
                commit.tx, session, text, commit.now, reply_to=ref, buttons=(*buttons,)
            )


def _ids(accounts: Sequence[Account]) -> str:
    return " ".join(it.id for it in accounts)


def _names(accounts: Sequence[Account]) -> str:
    """Anyone can choose any name, so each comes after the id."""
    return " and ".join(f"`{it.id}`" + (f" ({it.name})" if it.name else "") for it in accounts)
