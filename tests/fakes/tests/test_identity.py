import os
import subprocess

import jwt
import requests
from azure.identity import AzureCliCredential

from support import FAKES, Rest


def claims(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_a_managed_identity_gets_a_token_for_its_resource(credential, principal):
    token = credential.get_token("https://storage.azure.com/.default")
    found = claims(token.token)
    assert (found["aud"], found["oid"]) == ("https://storage.azure.com", principal["objectId"])
    assert found["nbf"] <= found["iat"] < found["exp"]


def test_the_endpoint_needs_its_header(principal):
    assert requests.get(principal["endpoint"], timeout=30).status_code == 401


def test_an_expired_token_is_refused(fakes, vault):
    rest = Rest(vault, fakes.make("principals", tokenSeconds=0))
    assert rest("GET", "/secrets").status_code == 401


def test_az_gives_the_principals_token(principal, monkeypatch):
    monkeypatch.setenv("PATH", str(FAKES / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_AZ_ENDPOINT", principal["endpoint"])
    monkeypatch.setenv("FAKE_AZ_HEADER", principal["header"])
    token = AzureCliCredential().get_token("https://vault.azure.net/.default")
    assert claims(token.token)["aud"] == "https://vault.azure.net"


def test_az_is_signed_out_without_a_principal():
    command = [FAKES / "bin/az", "account", "get-access-token", "-o", "json", "--scope", "x"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "az login" in result.stderr
