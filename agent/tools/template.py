"""The file that `sluice tools new NAME` writes."""

# Fill it in with `TEMPLATE.format(name=...)`.
TEMPLATE = '''\
from agent.tools import registry, tool_error, tool_result

SCHEMA = {{
    "description": "Say what {name} does and when to use it. The model reads this.",
    "parameters": {{
        "type": "object",
        "properties": {{"text": {{"type": "string", "description": "What to work on"}}}},
        "required": ["text"],
    }},
}}


def available():
    """While this is false, the model is not offered the tool."""
    return True


def handle(args, **kwargs):
    """`args` fit the schema. `kwargs["task_id"]` names the session."""
    if not args["text"].strip():
        return tool_error("text is empty")
    return tool_result(text=args["text"])


registry.register(
    name="{name}",
    toolset="{name}",
    schema=SCHEMA,
    handler=handle,
    check_fn=available,
    requires_env=[],
)
'''
