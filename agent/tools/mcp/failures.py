"""Says why an HTTP server cannot be used, and what the operator can do about it.

These texts reach the log and the model. They name a URL's host and never its path or query, where
some services put a key.
"""

import re
import shlex
import socket
import ssl
from collections.abc import Iterator

import httpx2
from mcp import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, PreRegistrationRequiredError

from agent.tools.builtin.workspace import TOKEN_FOLDER
from agent.tools.results import describe, first_error
from agent.tools.settings import McpServer

_NOT_MCP = "check `url`, which usually ends in /mcp or /sse"


def explain_http(error: BaseException, name: str, settings: McpServer) -> str:
    """The cause and the fix of `error`, which came from the server called `name`."""
    login = f"`sluice mcp login {shlex.quote(name)}`"
    match error := first_error(error):
        case OAuthError(__cause__=httpx2.TransportError() as failure):
            return _network(failure, failure.request.url.netloc.decode())
        case OAuthError():
            return _oauth(error, login)
        case httpx2.HTTPStatusError():
            return _status(error.response.status_code, settings, login)
        case SessionNotFoundError():
            cause = "HTTP 404, the server does not know the session, as after a restart"
            return f"{cause}; if that lasts, check the proxy in front of it"
        case ConnectionClosedError():
            return "the server closed the connection; if that lasts, read its log"
        case httpx2.SSEError():
            return f"the server's event stream is not valid ({error}); {_NOT_MCP}"
        case httpx2.TransportError() | TimeoutError():
            return _network(error, httpx2.URL(settings.url).netloc.decode())
        case MCPError() if error.message.startswith("Unexpected content type"):
            return f"the answer is not MCP ({error.message}); {_NOT_MCP}"
    return describe(error)


def _status(status: int, settings: McpServer, login: str) -> str:
    cause = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if status == 401:  # OAuth raises its own errors, so this server has fixed credentials
        fix = f"correct the credentials in `headers` or `url`, or remove them and run {login}"
    elif status == 403 and settings.has_credentials:
        fix = "give the key more rights, or check that the server admits this machine"
    elif status == 403:
        fix = f"put a key in `headers`, or run {login} with an account that has access"
    elif status == 429:
        fix = "the server limits requests, so wait or raise its quota"
    elif status >= 500:
        fix = "the fault is the server's, so wait or read its log"
    else:
        fix = _NOT_MCP
    return f"{cause}; {fix}"


def _network(error: BaseException, host: str) -> str:
    for cause in _causes(error):
        match cause:
            case ConnectionRefusedError():
                return f"{host} refused the connection; start the server, or correct `url`"
            case socket.gaierror():
                return f"the name {host} cannot be resolved; correct `url`, or check DNS"
            case ssl.SSLCertVerificationError():
                return (
                    f"the certificate of {host} is not trusted ({cause.verify_message}); "
                    "correct it, or name its authority in SSL_CERT_FILE"
                )
            case ssl.SSLError():
                return (
                    f"TLS with {host} failed ({cause.reason}); check the scheme and port in `url`"
                )
            case httpx2.ProxyError():
                return f"the proxy refused {host} ({cause}); allow it there, or add it to NO_PROXY"
            case httpx2.LocalProtocolError():  # its message would quote the header
                return "the request is not valid HTTP; look for a stray character in `headers`"
            case TimeoutError() | httpx2.TimeoutException():
                return f"{host} does not answer; check `url`, the server and the firewall"
    return f"the connection to {host} failed ({type(error).__name__}); check the server and `url`"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and what led to it. The operating system's reason lies several layers down."""
    while error:
        yield (error := first_error(error))
        error = error.__cause__ or error.__context__


def _oauth(error: OAuthError, login: str) -> str:
    # Some of the SDK's messages end with advice on its Python arguments, which are no settings.
    cause = re.sub(r"\. [^.]*ServerSettings.*", "", str(error))
    match error:
        case PreRegistrationRequiredError():
            return (
                f"{error.issuer} does not register clients by itself; register one there and "
                "set `oauth.client_id` and `oauth.redirect_uri`, or put a key in `headers`"
            )
        case AuthorizationRequiredError(reason="no_tokens"):
            return f"HTTP 401, not signed in; run {login}, or put a key in `headers`"
        case AuthorizationRequiredError(reason="insufficient_scope"):
            scopes = " ".join(error.challenge.scopes) if error.challenge else ""
            cause = f"HTTP 403, the sign-in lacks a scope ({scopes or 'not named'})"
            return f"{cause}; list all that you need in `oauth.scope`, and run {login}"
        case AuthorizationRequiredError():
            return f"the sign-in no longer holds ({cause}); run {login}"
        case OAuthError(reason="store_failed"):
            cause = f"{TOKEN_FOLDER}/ in the home folder cannot be used"
            return f"{cause}; check its owner and the disk, or delete it and sign in again"
        case OAuthError(reason="metadata_not_found"):
            return "the server offers no OAuth sign-in; check `url`, or put a key in `headers`"
        case OAuthError(reason="insecure_server_url"):
            return f"{cause}; OAuth needs https, except on loopback"
        case OAuthError(error_code="invalid_client" | "unauthorized_client"):
            return f"{cause}; check `oauth.client_id` and `oauth.client_secret`"
        case OAuthError(reason="network_error" | "timeout" | "server_unavailable"):
            return f"{cause}; check that it is up and can be reached from here"
    return f"{cause}; check `url` and `oauth`, and run {login}"
