"""Secret-shaped values, built at run time, and ways to run a text through a stream."""

import random
import string

from hooks.filters import Filters
from hooks.settings import FilterSettings

ALL_PII = ["email", "phone", "card", "iban", "ssn", "ip"]
CREDENTIAL = "CANARY-0000-1111"
_random = random.Random(1)


def make(credentials=(CREDENTIAL,), **settings):
    return Filters(FilterSettings(**settings), credentials)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def hexes(length):
    return noise(length, "0123456789abcdef")


def pieces(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def streamed(filters, deltas, after=""):
    stream = filters.stream(after)
    return "".join(map(stream.feed, deltas)) + stream.finish()


def key_line(word, label="RSA PRIVATE KEY"):
    return f"-----{word} {label}-----"


KEY_MATERIAL = "\n".join([noise(64), noise(64), noise(10) + "=="])
PRIVATE_KEY = f"{key_line('BEGIN')}\n{KEY_MATERIAL}\n{key_line('END')}"

TOKENS = {
    "age": "AGE-SECRET-KEY-1" + noise(58).upper(),
    "alibaba": "LTAI" + noise(20),
    "anthropic": "sk-ant-api03-" + noise(93) + "AA",
    "atlassian": "ATATT3" + noise(180) + "=" + noise(8),
    "aws": "AKIA" + noise(16).upper(),
    "brevo": f"xkeysib-{hexes(64)}-{noise(16)}",
    "cerebras": "csk-" + noise(48),
    "circleci": f"CCIPAT_{noise(22)}_{hexes(40)}",
    "crates": "cio" + noise(32),
    "databricks": "dapi" + hexes(32),
    "digitalocean": "dop_v1_" + hexes(64),
    "discord": f"MT{noise(24)}.{noise(6)}.{noise(38)}",
    "docker": "dckr_pat_" + noise(27),
    "doppler": "dp.st.dev." + noise(43),
    "figma": "figd_" + noise(40),
    "fly": "fo1_" + noise(43),
    "github": "ghp_" + noise(36),
    "gitlab": "glpat-" + noise(20),
    "google": "AIza" + noise(35),
    "grafana": f"glsa_{noise(32)}_{hexes(8)}",
    "groq": "gsk_" + noise(52),
    "heroku": "HRKU-AA" + noise(58),
    "huggingface": "hf_" + noise(34),
    "jwt": f"eyJ{noise(30)}.eyJ{noise(50)}.{noise(43)}",
    "langsmith": f"lsv2_pt_{hexes(32)}_{hexes(10)}",
    "linear": "lin_api_" + noise(40),
    "mailgun": "key-" + hexes(32),
    "netlify": "nfp_" + noise(36),
    "newrelic": "NRAK-" + noise(27).upper(),
    "notion": "ntn_" + noise(46),
    "npm": "npm_" + noise(36),
    "nuget": "oy2" + noise(43).lower(),
    "nvidia": "nvapi-" + noise(64),
    "openai": f"sk-proj-{noise(40)}_{noise(30)}-{noise(50)}",
    "openrouter": "sk-or-v1-" + hexes(64),
    "perplexity": "pplx-" + noise(48),
    "pinecone": f"pcsk_{noise(6)}_{noise(63)}",
    "planetscale": "pscale_tkn_" + noise(43),
    "postman": f"PMAK-{hexes(24)}-{hexes(34)}",
    "pulumi": "pul-" + hexes(40),
    "pypi": "pypi-AgEIcHlwaS5vcmc" + noise(70),
    "replicate": "r8_" + noise(37),
    "rubygems": "rubygems_" + hexes(48),
    "sendgrid": f"SG.{noise(22)}.{noise(43)}",
    "sentry": "sntryu_" + hexes(64),
    "shopify": "shpat_" + hexes(32),
    "slack": f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}",
    "square": "sq0atp-" + noise(22),
    "stripe": "sk_live_" + noise(24),
    "supabase": "sbp_" + hexes(40),
    "tailscale": f"tskey-auth-{noise(12)}-{noise(32)}",
    "tavily": "tvly-" + noise(32),
    "telegram": f"{noise(10, '123456789')}:AA{noise(33)}",
    "twilio": "SK" + hexes(32),
    "vault": "hvs." + noise(90),
    "xai": "xai-" + noise(80),
}
GITHUB = TOKENS["github"]
