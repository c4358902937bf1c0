"""Values that the tests of the config share."""

import secrets

SECRET = "zq7" + secrets.token_hex(14)
OTHER = "zq8" + secrets.token_hex(14)
ROUTER = "https://openrouter.ai/api/v1"
ELSEWHERE = "https://models.example/v1"
LOOPBACK = "http://127.0.0.1:8000/v1"
SAMPLE = """\
model:
  provider: openai
  name: some-model
  base_url: https://api.openai.com/v1
  api_key: ${OPENAI_API_KEY}
platforms:
  telegram:
    token: ${TELEGRAM_BOT_TOKEN}
    allowed_users: [1234]   # café
  discord:
    token: ${DISCORD_BOT_TOKEN}
agent:
  system_prompt: |
    One.
    Two.
storage: {url: null}
"""
