"""The image's HEALTHCHECK: asks /healthz on the configured port, and prints the answer."""

import sys
from http.client import HTTPConnection  # unlike urllib, it ignores HTTP_PROXY

from gateway.config import ConfigError, load_config
from gateway.config.settings import DEFAULT_PORT

LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}

try:
    http = load_config().settings.http
    server = HTTPConnection(LOOPBACK.get(http.host, http.host), http.port or DEFAULT_PORT, 5)
    server.request("GET", "/healthz")
    response = server.getresponse()
except (ConfigError, OSError) as error:
    sys.exit(f"cannot ask the gateway: {error}")
print(response.read().decode())
sys.exit(response.status != 200)
