"""Starts the fakes and calls their control API."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import requests

FAKES = Path(__file__).parent.parent
VAULT = "https://vault.azure.net"
BUS = "https://servicebus.azure.net"


class Handle:
    """A path of the control API, with the fields that its creation answered."""

    def __init__(self, base, fields=None):
        self.base = base
        self.fields = fields or {}

    def __getitem__(self, name):
        return self.fields[name]

    def __call__(self, method, path="", /, **body):
        response = requests.request(method, self.base + path, json=body or None, timeout=30)
        assert response.status_code == 200, response.text
        return response.json()

    def make(self, collection, **body):
        fields = self("POST", f"/{collection}", **body)
        return Handle(f"{self.base}/{collection}/{fields['id']}", fields)


@contextmanager
def running_fakes(directory):
    command = [sys.executable, "-m", "azure_fakes", "--port", "0", "--dir", directory]
    environment = os.environ | {"PYTHONPATH": str(FAKES)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Handle(server.stdout.readline().strip())
        finally:
            server.terminate()
    assert server.returncode == 0


def token(principal, resource):
    query = {"api-version": "2019-08-01", "resource": resource}
    headers = {"X-IDENTITY-HEADER": principal["header"]}
    response = requests.get(principal["endpoint"], query, headers=headers, timeout=30)
    return response.json()["access_token"]


class Rest:
    """Plain requests to a vault or a namespace, with a principal's token."""

    def __init__(self, resource, principal, audience=VAULT):
        self.url = resource["url"]
        self.headers = {"Authorization": f"Bearer {token(principal, audience)}"}

    def __call__(self, method, path, body=None, headers=None, data=None):
        url = path if path.startswith("https:") else self.url + path
        query = {} if "api-version" in url else {"api-version": "7.6"}
        headers = self.headers | (headers or {})
        return requests.request(
            method, url, params=query, json=body, data=data, headers=headers, timeout=30
        )


def outcome(response):
    """The status, and the inner code of a Key Vault error."""
    error = response.json().get("error", {}) if response.content else {}
    return response.status_code, error.get("innererror", {}).get("code")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result
