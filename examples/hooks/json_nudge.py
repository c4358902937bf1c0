"""Asks the model once more when its answer is not valid JSON."""

import json

from hooks import Hook, HookResult


class JsonNudge(Hook):
    system_prompt_addition = "Answer with one JSON value and nothing else."

    def check(self, response, context):
        try:
            json.loads(response.strip().removeprefix("```json").strip("`"))
        except ValueError as error:
            return HookResult(False, "nudge", f"That is not JSON ({error}). Send only the JSON.")
        return True
