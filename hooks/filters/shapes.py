"""The shapes of secrets. To add a service, add a line.

Lengths are lower bounds, since services lengthen their tokens. A repeat without an upper bound
is possessive, and little can fail after it: that keeps the work linear.
"""

from typing import NamedTuple


class Shape(NamedTuple):
    kind: str
    prefixes: str
    """Fixed strings, separated by spaces and quoted as in a shell."""
    body: str
    """A regular expression for what follows a prefix."""

    @property
    def labelled(self) -> bool:
        """Whether the prefix only announces the secret, which is then the group of that name."""
        return "(?P<secret>" in self.body


_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/=]"
_AFTER_LABEL = r"""[\s"':=,;|│]{1,80}+"""
# Passes "sk-your-api-key-goes-here" and "xoxb-your-bot-token".
_NOT_WORDS = rf"(?!(?:[a-z]{{1,15}}[_-]{{1,2}}){{1,12}}[a-z]{{0,15}}[0-9]{{0,2}}(?!{_URL_SAFE}))"


def _alnum(length: int) -> str:
    return f"[A-Za-z0-9]{{{length},}}+"


def _hex(length: int) -> str:
    return f"[0-9a-fA-F]{{{length},}}+"


def _url_safe(length: int) -> str:
    return f"{_NOT_WORDS}{_URL_SAFE}{{{length},}}+"


def _dotted(length: int) -> str:
    return rf"{_url_safe(length)}(?:\.{_URL_SAFE}{{2,}}+)*+"


# Between the lines of a key: line breaks, also escaped ones, and the quoting of Markdown or code.
_GAP = r"""(?:[\s>"',;#]|\\{1,4}[nr"]?|\+\s|\.\.\.|…){0,80}+"""
_KEY_LABEL = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----"
_KEY_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment|Hash|Charset): [^\n\\]{0,200}+"
_KEY_END = rf"(?:{_GAP}{_BASE64}++){{0,200}}+{_GAP}-----END {_KEY_LABEL}"
# A key that has no END line stops with its material, so a mention of the BEGIN line costs nothing.
_PRIVATE_KEY = (
    rf"{_KEY_LABEL}(?:(?:{_GAP}(?:{_KEY_HEADER}|{_BASE64}{{16,}}+))++"
    rf"(?:{_KEY_END}|{_GAP}{_BASE64}{{1,15}}+(?:(?<==)|(?![\s\S])))?|{_KEY_END})"
)

_URL_PASSWORD = (
    r"(?![^\s:/@]{0,256}+@[^\s:/]{0,256}+:[^\s@/]{0,256}+/)"  # git@host:owner/repo@tag
    r"""[^\s:/?#"<>\[\]]{0,256}+:"""
    r"(?!(?:[0-9a-f:]{0,40}:)?[0-9]{1,5}[/?#,;)\]'|\\])"  # a port
    r"(?!\$?\{|\$\(|(?:\$[A-Z_]{1,64}|%s|\*{1,64})@)"  # a template
    r"""(?P<secret>[^\s@"<>`]{1,2048}+(?:@[^\s@"<>`/?,;)]{0,256}+(?=@)){0,8})@"""
)

# Five parts if it is encrypted, and otherwise three, of which the signature may be empty.
_JWT = (
    rf"{_URL_SAFE}{{8,2048}}+\."
    rf"(?:{_URL_SAFE}*+(?:\.{_URL_SAFE}{{8,}}+){{3}}|{_URL_SAFE}++\.{_URL_SAFE}*+)"
)

SHAPES = (
    Shape("private_key", "-----BEGIN", _PRIVATE_KEY),
    Shape("jwt", "eyJ", _JWT),
    Shape("url_password", "://", _URL_PASSWORD),
    Shape("age", "AGE-SECRET-KEY-1", _alnum(50)),
    # Model vendors
    Shape("anthropic", "sk-ant-", _url_safe(20)),
    Shape("openai", "sk- sk-proj- sk-svcacct- sk-admin-", _url_safe(20)),
    Shape("openrouter", "sk-or-", _url_safe(20)),
    Shape("cerebras", "csk-", _alnum(40)),
    Shape("groq", "gsk_", _alnum(40)),
    Shape("huggingface", "hf_ api_org_", _alnum(30)),
    Shape("langsmith", "lsv2_pt_ lsv2_sk_", _url_safe(32)),
    Shape("nvidia", "nvapi-", _url_safe(40)),
    Shape("perplexity", "pplx-", _alnum(40)),
    Shape("pinecone", "pcsk_", _url_safe(40)),
    Shape("replicate", "r8_", _alnum(30)),
    Shape("tavily", "tvly-", _url_safe(28)),
    Shape("xai", "xai-", _alnum(40)),
    # Code hosts and developer tools
    Shape("github", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", _NOT_WORDS + "[A-Za-z0-9_]{20,}+"),
    Shape("gitlab", "glpat- gldt- glrt- glptt- glcbt- gloas-", _dotted(20)),
    Shape("atlassian", "ATATT ATCTT ATBB", "[A-Za-z0-9_=-]{28,}+"),
    Shape("circleci", "CCIPAT_", _url_safe(40)),
    Shape("figma", "figd_", _url_safe(30)),
    Shape("grafana", "glsa_ glc_", _NOT_WORDS + "[A-Za-z0-9+/=_]{32,}+"),
    Shape("linear", "lin_api_", _alnum(32)),
    Shape("newrelic", "NRAK-", _alnum(27)),
    Shape("notion", "ntn_ secret_", _alnum(43)),
    Shape("postman", "PMAK-", _url_safe(50)),
    Shape("sentry", "sntrys_ sntryu_", "[A-Za-z0-9+/=_]{40,}+"),
    # Clouds
    Shape("aws", "AKIA ASIA ABIA", "[A-Z0-9]{16}(?![A-Z0-9])"),
    Shape(
        "aws",
        "secret_access_key SECRET_ACCESS_KEY SecretAccessKey secretAccessKey AWSSecretKey"
        " 'Secret access key' 'Secret Access Key' 'secret access key' 'SECRET ACCESS KEY'",
        _AFTER_LABEL + "(?P<secret>[A-Za-z0-9+/]{40,}+)",
    ),
    Shape("alibaba", "LTAI", "[A-Za-z0-9]{16,20}(?![A-Za-z0-9+/])"),
    Shape("azure", "AccountKey SharedAccessKey", f"{_AFTER_LABEL}(?P<secret>{_BASE64}{{40,}}+)"),
    Shape("databricks", "dapi", _hex(32) + "(?:-[0-9])?"),
    Shape("digitalocean", "dop_v1_ doo_v1_ dor_v1_", _alnum(60)),
    Shape("doppler", "dp.pt. dp.st. dp.sa. dp.ct.", rf"(?:[a-z0-9_-]{{2,35}}\.)?{_alnum(40)}"),
    Shape("fly", "fo1_ fm2_", _NOT_WORDS + "[A-Za-z0-9+/=_-]{40,}+"),
    Shape("google", "AIza GOCSPX-", _url_safe(28)),
    Shape("google", "ya29.", rf"(?:[a-z]\.)?{_dotted(20)}"),
    Shape("heroku", "HRKU-", _url_safe(36)),
    Shape("netlify", "nfp_", _alnum(36)),
    Shape("planetscale", "pscale_tkn_ pscale_pw_", _url_safe(32)),
    Shape("pulumi", "pul-", _hex(40)),
    Shape("supabase", "sbp_ sb_secret_", _url_safe(30)),
    Shape("tailscale", "tskey-", _url_safe(24)),
    Shape("vault", "hvs. hvb.", _url_safe(24)),
    # Package registries
    Shape("crates", "cio", "(?=[a-z]*+[A-Z0-9])[A-Za-z0-9]{32}(?![A-Za-z0-9])"),
    Shape("docker", "dckr_pat_ dckr_oat_", _url_safe(24)),
    Shape("npm", "npm_", _alnum(32)),
    Shape("nuget", "oy2", "[a-z0-9]{43,}+"),
    Shape("pypi", "pypi-", _url_safe(50)),
    Shape("rubygems", "rubygems_", _alnum(40)),
    # Payment
    Shape("shopify", "shpat_ shpca_ shppa_ shpss_", _alnum(32)),
    Shape("square", "sq0atp- sq0csp-", _url_safe(22)),
    Shape("stripe", "sk_live_ sk_test_ rk_live_ rk_test_ whsec_", _alnum(20)),
    # Chat and mail
    Shape("brevo", "xkeysib-", _url_safe(64)),
    Shape("discord", "/api/webhooks/", f"[0-9]{{15,22}}/(?P<secret>{_url_safe(40)})"),
    Shape("mailgun", "key-", "(?<![A-Za-z0-9_-]key-)[0-9a-f]{32}(?![A-Za-z0-9])"),
    Shape("sendgrid", "SG.", rf"{_URL_SAFE}{{16,32}}+\.{_url_safe(30)}"),
    Shape("slack", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", _url_safe(16)),
    Shape("slack", "hooks.slack.com/", "[a-z]{1,12}/(?P<secret>[A-Z][A-Za-z0-9/]{30,}+)"),
    Shape("twilio", "SK", "[0-9a-f]{32}(?![A-Za-z0-9])"),
)
