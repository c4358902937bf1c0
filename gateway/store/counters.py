"""Messages a minute and tokens a day, for the limits. Days are UTC."""

from gateway.schedule import DAY
from gateway.store.database import Tx

WHOLE_BOT = "*"


def count_message(tx: Tx, who: str, written: float, now: float) -> int:
    """Counted by when it was written, so that a backlog is not taken for a flood."""
    return _add(tx, f"messages:{int(written // 60)}:{who}", 1, now)


def spend_tokens(tx: Tx, who: str, tokens: int, now: float) -> None:
    for spender in dict.fromkeys((who, WHOLE_BOT)) if tokens else ():
        _add(tx, _tokens(spender, now), tokens, now)


def tokens_today(tx: Tx, who: str, now: float) -> int:
    return int(tx.value("SELECT amount FROM counters WHERE id = ?", _tokens(who, now)) or 0)


def _tokens(who: str, now: float) -> str:
    return f"tokens:{int(now // DAY)}:{who}"


def _add(tx: Tx, counter: str, amount: int, now: float) -> int:
    sql = (
        "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT (id)"
        " DO UPDATE SET amount = counters.amount + excluded.amount RETURNING amount"
    )
    return int(tx.value(sql, counter, amount, now))
