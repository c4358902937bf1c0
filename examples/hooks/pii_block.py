"""Blocks a response that holds an email address or a US social security number.

To redact such values and deliver the rest, use `filters.pii` instead.
"""

import re

from hooks import Hook, HookResult

PII = re.compile(r"[\w.+-]@[\w-]+\.[a-zA-Z]{2,}|\b\d{3}-\d{2}-\d{4}\b")


class PiiBlock(Hook):
    system_prompt_addition = "Never repeat email addresses or social security numbers."

    def check(self, response, context):
        # The source holds link targets; the visible text joins what markup has parted.
        found = PII.search(response) or PII.search(context["visible_text"])
        return HookResult(not found, message="I can't share personal details here.")
