"""Judges a chat by what it shows, and keeps the score."""

import re
from collections import Counter
from dataclasses import dataclass, field

from checks.chaos.script import PARAGRAPHS
from gateway.delivery.exit import RESENT

EDGE = re.compile(r"\b(begin|end)(\d+)p(\d+)\b")
NOTICE = re.compile(r"set it aside|The model")


@dataclass
class Report:
    counts: Counter = field(default_factory=Counter)
    failures: dict[str, list] = field(default_factory=dict)

    def fail(self, kind, what):
        self.failures.setdefault(kind, []).append(what)

    def __str__(self):
        promises = ("lost", "out of order", "tool ran twice", "secret shown", "unmarked repeat")
        promises += ("unapproved text shown", "unapproved text read", "unapproved call ran")
        failures = dict.fromkeys(promises, ()) | self.failures
        lines = [f"{count:>6}  {name}" for name, count in sorted(self.counts.items())]
        lines += [f"{len(it):>6}  {name.upper()} {it[:8] or ''}" for name, it in failures.items()]
        return "\n".join([*lines, "FAILED" if self.failures else "held"])


def read_chat(report, name, kinds, texts):
    """Judge one chat by the texts that stand in it at the end."""
    seen, unmarked, notices = {}, Counter(), []
    for position, text in enumerate(texts):
        edges = [(int(n), int(index), edge == "end") for edge, n, index in EDGE.findall(text)]
        marked = RESENT in text or texts[position - 1 : position] == [RESENT]
        if any(edge in seen for edge in edges):
            report.counts[f"repeats on {name}"] += 1
        seen = {**dict.fromkeys(edges, position), **seen}
        unmarked.update(() if marked else edges)
        if NOTICE.search(text) and not (marked and text.startswith(texts[position - 1])):
            notices.append(position)
    for number in sorted({edge[0] for edge, times in unmarked.items() if times > 1}):
        report.fail("unmarked repeat", f"{name} m{number}")
    for of_goal in (False, True):  # a goal's turns give way to messages
        places = [seen[edge] for edge in sorted(seen) if (kinds[edge[0]] == "goal") == of_goal]
        if places != sorted(places):
            report.fail("out of order", f"{name} chat of m{min(kinds)}")
    _account(report, name, kinds, seen, notices, "\n".join(texts))


def _account(report, name, kinds, seen, notices, whole):
    """Each message has all of its answer, or a notice of its own where that would stand."""
    turns = {edge: position for edge, position in seen.items() if kinds[edge[0]] != "goal"}
    for number, kind in kinds.items():
        answered = all((number, index, True) in seen for index in range(PARAGRAPHS[kind]))
        if kind == "goal":
            answered, told = answered and "Goal done" in whole, "Goal paused" in whole
        elif not answered:
            after = max((at for edge, at in turns.items() if edge[0] < number), default=-1)
            before = min((at for edge, at in turns.items() if edge[0] > number), default=10**9)
            fitting = [at for at in notices if after < at < before]
            if told := bool(fitting):
                notices.remove(fitting[0])
        if answered or told:
            report.counts["answered" if answered else "got a notice in place of an answer"] += 1
        else:
            report.fail("lost", f"{name} m{number} {kind}")
