"""The one way to stdout for stored and foreign text: filtered, and inert wherever it is read."""

import contextlib
import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import chain

import click

from adapters.terminal.view import escape_controls
from gateway.config.settings import Config
from gateway.store import reports
from gateway.store.database import Row
from hooks.filters import Filters

CELL_CHARS = 120
_FORMULA = re.compile(r"[\t\n]|\s*[-=+@－＝＋＠]")


def forms(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `form`, which is "json", "csv" or None."""
    as_json = click.option("--json", "form", flag_value="json", help="Print JSON.")
    as_csv = click.option("--csv", "form", flag_value="csv", help="Print CSV for a spreadsheet.")
    return as_json(as_csv(command))


def local_time(at: float) -> str:
    return datetime.fromtimestamp(at).astimezone().isoformat("T", "seconds")


class Output:
    """A command's stdout. Until it ends, what a hook or a tool prints goes to stderr."""

    def __init__(self, config: Config) -> None:
        try:
            self.filters = Filters(config.settings.filters, config.credentials)
        except ValueError as error:
            raise click.ClickException(str(error)) from None
        self._stdout = sys.stdout
        click.get_current_context().with_resource(contextlib.redirect_stdout(sys.stderr))

    def line(self, text: str = "") -> None:
        """Print a text whose foreign parts have each passed `filters` whole."""
        self._write(f"{escape_controls(text)}\n")

    def aside(self, text: str) -> None:
        click.echo(escape_controls(self.filters.redact(text)), err=True)

    def json(self, filtered: object) -> None:
        self._write(f"{json.dumps(filtered, indent=2)}\n")

    def filtered(self, row: Row) -> Row:
        shown: Row = reports.filtered(self.filters, row)
        if "at" in row:
            shown["at"] = local_time(row["at"])
        return shown

    def rows(self, rows: Iterable[Row], form: str | None, columns: Sequence[str] = ()) -> None:
        """Print rows. A table has only `columns`, if any are named, and JSON and CSV have all."""
        rows = map(self.filtered, rows)
        if form == "json":
            self._write("[")
            for number, row in enumerate(rows):
                self._write(f"{',' if number else ''}\n{json.dumps(row)}")
            self._write("\n]\n")
        elif (first := next(rows, None)) is None:
            self.aside("Nothing to show.")
        elif form == "csv":
            self._write(f"\ufeff{_record(first)}")  # the mark has Excel read it as UTF-8
            for row in chain([first], rows):
                self._write(_record(row.values()))
        else:
            self._table([{key: _cell(it[key]) for key in columns or it} for it in (first, *rows)])

    def _table(self, rows: list[dict[str, str]]) -> None:
        rows.insert(0, {key: key.upper().replace("_", " ") for key in rows[0]})
        widths = {key: max(len(row[key]) for row in rows) for key in rows[0]}
        for row in rows:
            self.line("  ".join(cell.ljust(widths[key]) for key, cell in row.items()).rstrip())

    def _write(self, text: str) -> None:
        # A path is printed with the very bytes that the file system has for it.
        click.echo(text.encode(errors="surrogateescape"), self._stdout, nl=False)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)


def _cell(value: object) -> str:
    text = f"{value:.4f}" if isinstance(value, float) else " ".join(_text(value).split())
    return "" if value is None else text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…"


def _record(values: Iterable[object]) -> str:
    cells = [
        it if isinstance(it, int | float) else escape_controls(_text(it or "")) for it in values
    ]
    record = io.StringIO()
    csv.writer(record, quoting=csv.QUOTE_NONNUMERIC).writerow(
        f"'{it}" if isinstance(it, str) and _FORMULA.match(it) else it for it in cells
    )
    return record.getvalue()
