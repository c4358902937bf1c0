"""How `sluice hooks replay` counts and shows a hook's answers."""

import difflib
from textwrap import indent

from gateway.cli.output import Output
from gateway.store.database import Row
from hooks.replay import Replayed


class Report:
    """Counts every finding and keeps `limit` of each verdict, so that memory stays constant."""

    def __init__(self, out: Output, limit: int) -> None:
        self.counts = dict.fromkeys(("pass", "block", "nudge", "rewrite", "error", "unseen"), 0)
        self.failures = 0  # cases that were not as expected
        self._out, self._limit = out, limit
        self._kept: list[Row] = []
        self._left_out = 0
        self._seconds = self._slowest = 0.0

    def add(self, finding: Replayed, **case: str) -> None:
        """Count a finding. A case has `where` and `expected`, and is kept only if it fails."""
        pending, answer, seconds = finding
        verdict = answer.verdict if answer else "unseen"
        self.counts[verdict] = self.counts.get(verdict, 0) + 1  # reviews, only if there are any
        if answer:
            self._seconds, self._slowest = self._seconds + seconds, max(self._slowest, seconds)
        if (verdict if answer else "pass") == case.get("expected", "pass"):
            return
        self.failures += bool(case)
        if not case and self.counts[verdict] > self._limit:
            self._left_out += 1
            return
        origin = pending.origin
        row = {"verdict": verdict, "surface": pending.surface, "platform": origin.platform}
        row |= {"turn": origin.turn_id, "user_message": origin.user_message, "text": pending.text}
        row["detail"] = answer.problem or answer.reason or answer.text or "" if answer else ""
        self._kept.append(self._out.filtered(row) | case)

    def show(self, as_json: bool) -> None:
        total, out = sum(self.counts.values()), self._out
        mean = self._seconds / max(total - self.counts["unseen"], 1)
        for it in self._kept:
            it["diff"] = diff(it["text"], it["detail"]) if it["verdict"] == "rewrite" else ""
        if as_json:
            summary = {"total": total, "counts": self.counts, "failures": self.failures}
            seconds = {"mean": mean, "max": self._slowest}
            out.json(
                summary | {"seconds": seconds, "left_out": self._left_out, "findings": self._kept}
            )
            return
        for it in self._kept:
            if "where" in it:
                out.line(f"{it['where']}: expected {it['expected']}, got {it['verdict']}")
            else:
                out.line("{verdict}: {surface} on {platform}, turn {turn}".format(**it))
            detail = it["detail"] and f"\n→ {it['detail']}"
            out.line(indent(it["diff"] or it["text"] + detail, "  ") + "\n")
        if self._left_out:
            out.line(f"{self._left_out:,} more are not shown; raise --limit to see them.")
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items())
        out.line(f"{total:,} texts: {counts}")
        out.line(f"{mean * 1000:.3f} ms a call, and {self._slowest * 1000:.3f} ms at most")


def diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))
