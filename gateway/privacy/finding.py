"""Finds a person's names, and the sessions of other people that hold their words. It only reads."""

import re
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from agent.tools.builtin.workspace import ATTACHMENTS
from gateway.handlers.prompt import label_name
from gateway.privacy.redaction import Subject, inbounds_in, split_quotes
from gateway.privacy.tables import IS_TALK, ON_PLATFORM, OWN, PLATFORM_SESSIONS, select
from gateway.store.attachments import harmless_name
from gateway.store.database import Row, Tx, dump
from gateway.store.erasures import Plan, Presence
from gateway.store.history import like
from gateway.store.sessions import parse_address

# Each table whose JSON holds messages: what names a row's turn, and that JSON.
_HOLDERS = {
    "turns": ("id", "'[' || inbound || ',' || steered || ']'"),
    "inbox": ("turn", "'[' || item || ',' || coalesce(progress, 'null') || ']'"),
    "edits": ("''", "inbound"),
}
_OTHERS = f"session IN {PLATFORM_SESSIONS} AND session NOT IN {OWN}"
_NAMES = (
    "SELECT name FROM speakers WHERE person = $account"
    " UNION SELECT name FROM overheard WHERE person = $account"
    " UNION SELECT name FROM paired WHERE id = $account"
    " UNION SELECT name FROM pairing_codes WHERE id = $account"
)
SHORTEST_SAYING = 20  # bytes; the bot may well say a shorter line by itself
_SENDER_NAME = re.compile(r'"sender_name": ?("(?:[^"\\]|\\.)*")')


def with_names(tx: Tx, plan: Plan) -> Plan:
    """Add every name that they have written under."""
    names = set(plan.names)
    for account in plan.accounts:
        names |= {row["name"] for row in select(tx, _NAMES, account)}
        said = (
            f"SELECT inbound FROM turns WHERE sender = $sender AND session IN {PLATFORM_SESSIONS}"
            f" UNION ALL SELECT inbound FROM group_talk WHERE {ON_PLATFORM} AND sender = $sender"
        )
        names |= {_sender_name(row["inbound"]) for row in select(tx, said, account)}
    return msgspec.structs.replace(plan, names=frozenset(names - {""}))


def with_sessions(tx: Tx, plan: Plan) -> Plan:
    """Add other people's sessions in which they have spoken, were overheard or are quoted."""
    present, files = dict(plan.present_in), set(plan.quoted_files)

    def note(session: str, since: float, names: set[str]) -> None:
        present[session] = Presence(since, frozenset(names - {""})).joined(present.get(session))

    for account in plan.accounts:
        subject = Subject(plan.accounts, parse_address(account).platform, plan.names)
        for table in ("speakers", "overheard"):
            sql = f"SELECT * FROM {table} WHERE person = $account AND {_OTHERS}"
            for row in select(tx, sql, account):
                note(row["session"], row["at"], {row["name"]})
        for table, said in (("turns", "inbound"), ("transcript", "''")):
            sql = f"SELECT session, at, {said} AS said FROM {table} WHERE sender = $sender"
            for row in select(tx, f"{sql} AND {_OTHERS}", account):
                note(row["session"], row["at"], {_sender_name(row["said"])})
        for row in quoting(tx, account, subject):
            if authors := subject.quoted_as(row["data"]):
                note(row["session"], row["at"], _own_names(subject, row, authors))
                files.update(_kept_files(tx, row, subject))
        for row, name in _unrecorded(tx, account, subject):
            note(row["session"], row["at"], {name})
            files.update(_kept_files(tx, row, subject))
    return msgspec.structs.replace(plan, present_in=present, quoted_files=frozenset(files))


def own_turns(tx: Tx, session: str, plan: Plan) -> dict[str, list[tuple[float, str]]]:
    """Return their turns in a session, each with the lines that a later answer may repeat."""
    sql = "SELECT id, at, inbound FROM turns WHERE session = $session AND sender = $sender"
    return {
        row["id"]: [
            (row["at"], line)
            for line in map(str.strip, msgspec.json.decode(row["inbound"])["text"].splitlines())
            if len(line.encode()) >= SHORTEST_SAYING
        ]
        for account in plan.accounts
        for row in select(tx, f"{sql} AND {_OTHERS}", account, session=session)
    }


def quoting(tx: Tx, account: str, subject: Subject) -> Iterator[Row]:
    """Yield other people's turns and work that may quote or forward the account."""
    sender = parse_address(account).id
    clues = [f'"quote_sender":{dump(sender)}', f'"sender":{dump(sender)}', dump(account)[1:-1]]
    clues += [f'author":{dump(name)}' for name in {*subject.names, sender}]
    patterns = {f"clue{number}": like(it) for number, it in enumerate(clues)}
    for table, (turn, data) in _HOLDERS.items():
        matches = " OR ".join(f"{data} LIKE ${it} ESCAPE '!'" for it in patterns)
        # The other tables are small, and migrated work has spaces in its JSON.
        where = f"sender <> $sender AND ({matches})" if table == "turns" else "1 = 1"
        sql = f"SELECT session, {turn} AS turn, at, {data} AS data FROM {table}"
        for row in select(tx, f"{sql} WHERE {where} AND {_OTHERS}", account, **patterns):
            yield row | {"data": msgspec.json.decode(row["data"])}


def _own_names(subject: Subject, row: Row, authors: set[str]) -> set[str]:
    """Leave out the bot's name, which is the author's of a notice about them."""
    ours = {it.get("quote_author") for it in inbounds_in(row["data"]) if it.get("quote_is_ours")}
    return authors - ours


def _unrecorded(tx: Tx, account: str, subject: Subject) -> Iterator[tuple[Row, str]]:
    """Yield messages with no turn to go by, whose labels have one of their names.

    Those are a group's talk, and history that has outlived the record of its turn.
    """
    for name in subject.names:
        rows = select(
            tx,
            "SELECT session, turn, at, text, original FROM messages m WHERE role = 'user'"
            f" AND text LIKE $label ESCAPE '!' AND {_OTHERS} AND ({IS_TALK}"
            " OR original = 1 AND NOT EXISTS (SELECT 1 FROM turns WHERE id = m.turn)"
            " AND NOT EXISTS (SELECT 1 FROM inbox WHERE turn = m.turn))",
            account,
            label=like(f"{label_name(name)}]"),
        )
        named = replace(subject, names=frozenset([name]))
        for row in rows:
            is_quoted = split_quotes(row["text"], named.labels)[0] != row["text"]
            if is_quoted or (row["original"] and named.opens(row["text"])):
                yield row, name


def _kept_files(tx: Tx, row: Row, subject: Subject) -> Iterator[str]:
    """Yield the paths of the files that came with a turn's quotes and forwards of them.

    The path of a file without text stands outside its quote, so it is found by name and order.
    """
    kept_at = re.compile(rf"kept at ({re.escape(ATTACHMENTS)}/\w+/{row['session']}/[^\s/\]]+)\]")
    sql = "SELECT text FROM messages WHERE turn = ? AND role = 'user' AND original = 1 ORDER BY id"
    text = "\n".join(it["text"] for it in tx.rows(sql, row["turn"]))
    if "data" not in row:
        yield from kept_at.findall("\n".join(split_quotes(text, subject.labels)[1]))
    paths = kept_at.findall(text)
    for name, is_theirs in _files_sent(row.get("data"), subject):
        stem, ending = map(re.escape, harmless_name(name))
        if path := next((it for it in paths if re.search(rf"/{stem}(-\d+)?{ending}$", it)), None):
            paths.remove(path)
            if is_theirs:
                yield path


def _files_sent(data: object, subject: Subject) -> Iterator[tuple[str, bool]]:
    """Yield each file's name and whether it is theirs, in the order in which a turn reads them."""
    for sent in inbounds_in(data):
        groups = [(sent.get("quote_attachments", ()), subject.wrote_quote(sent))]
        groups += [
            (it.get("attachments", ()), subject.wrote_forward(it))
            for it in sent.get("forwards", ())
        ]
        for files, is_theirs in (*groups, (sent.get("attachments", ()), False)):
            yield from ((it.get("name", ""), is_theirs) for it in files)


def _sender_name(inbound: str) -> str:
    found = _SENDER_NAME.search(inbound)
    return msgspec.json.decode(found[1], type=str) if found else ""
