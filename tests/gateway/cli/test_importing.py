"""What makes a start cheaper changes the whole process, so each test runs one of its own."""

import os
import subprocess
import sys

import certifi

COUNT_CERTIFICATES = """
import ssl
from gateway.cli import main

main.get_command(None, "run")
from aiohttp import connector

made_later = ssl.create_default_context()
for context in (connector._SSL_CONTEXT_VERIFIED, made_later, connector._SSL_CONTEXT_UNVERIFIED):
    print(context.cert_store_stats()["x509_ca"])
"""


def test_certificates_are_read_for_each_context_that_verifies_and_for_no_other():
    env = os.environ | {"SSL_CERT_FILE": certifi.where()}
    output = subprocess.check_output([sys.executable, "-c", COUNT_CERTIFICATES], env=env)
    verified, made_later, unverified = map(int, output.split())
    assert verified == made_later > 0
    assert unverified == 0
