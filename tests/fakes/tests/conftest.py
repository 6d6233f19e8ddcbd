import json
import os
import sys
from pathlib import Path

import pytest
from azure.identity import ManagedIdentityCredential

from support import Rest, running_fakes

BINDINGS = {
    "work": {"type": "serviceBusTrigger", "name": "queue", "queueName": "%JOBS%"},
    "audit": {"type": "eventHubTrigger", "name": "logs", "eventHubName": "logs"},
    "grid": {"type": "eventGridTrigger", "name": "event"},
    "tick": {"type": "timerTrigger", "name": "timer", "schedule": "%EVERY%"},
}


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return tmp_path_factory.mktemp("certificates")


@pytest.fixture(scope="session")
def fakes(certificates):
    with pytest.MonkeyPatch.context() as patch, running_fakes(certificates) as control:
        for name in list(os.environ):
            if name.startswith(("AZURE_", "IDENTITY_", "IMDS_", "MSI_", "FAKE_AZ_")):
                patch.delenv(name)
        patch.setenv("no_proxy", "*")
        patch.setenv("REQUESTS_CA_BUNDLE", str(certificates / "ca.pem"))
        yield control


@pytest.fixture(autouse=True)
def principal(fakes, monkeypatch):
    """Set for every test, so that no client looks for the instance metadata address."""
    made = fakes.make("principals")
    monkeypatch.setenv("IDENTITY_ENDPOINT", made["endpoint"])
    monkeypatch.setenv("IDENTITY_HEADER", made["header"])
    return made


@pytest.fixture
def credential(principal):
    return ManagedIdentityCredential(client_id=principal["clientId"])


@pytest.fixture
def vault(fakes):
    return fakes.make("vaults")


@pytest.fixture
def rest(vault, principal):
    return Rest(vault, principal)


@pytest.fixture
def namespace(fakes):
    queues = {"jobs": {"maxDeliveryCount": 3}, "once": {"duplicateDetection": True}}
    return fakes.make("namespaces", queues=queues)


@pytest.fixture
def app(tmp_path):
    """Writes a package with one function for each trigger, and gives a host's fields for it."""

    def write(**audit):
        handler = tmp_path / "handler"
        source = Path(__file__).with_name("handler.py")
        handler.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{source}"\n')
        handler.chmod(0o755)
        host = {
            "version": "2.0",
            "extensionBundle": {"id": "Microsoft.Azure.Functions.ExtensionBundle"},
            "customHandler": {"description": {"defaultExecutablePath": "handler"}},
        }
        (tmp_path / "host.json").write_text(json.dumps(host))
        for name, fields in BINDINGS.items():
            binding = fields | {"direction": "in", "connection": "Bus"}
            if name == "audit":
                binding |= {"cardinality": "many", "dataType": "binary"} | audit
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "function.json").write_text(json.dumps({"bindings": [binding]}))
        settings = {"JOBS": "jobs", "EVERY": "0 */5 * * * *", "Bus__fullyQualifiedNamespace": "ns"}
        return {"package": str(tmp_path), "settings": settings}

    return write
