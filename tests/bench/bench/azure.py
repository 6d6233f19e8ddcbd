"""The calls of a sweep of 1,000 unchanged secrets, by the real handler on the fakes and Azurite."""

import json
import ssl
import time
import urllib.request
from pathlib import Path
from typing import Any

from .report import Figure, Row
from .site import ROOT, Site, free_port
from .wire import Request, client

COUNT = 1000
ON = "the fakes and Azurite"


class Fakes:
    def __init__(self, port: int) -> None:
        self.send = client(f"127.0.0.1:{port}")

    def __call__(self, method: str, path: str, **fields: object) -> Any:
        answer = self.send(Request(method, path, {}, json.dumps(fields).encode()))
        assert answer.status == 200, answer.body
        return json.loads(answer.body)


def azure(site: Site) -> list[Row]:
    tls, port, blob_port = site.scratch / "tls", free_port(), free_port()
    fakes: list[object] = [site.tools / "azure/bin/python", "-m", "azure_fakes"]
    fakes += [f"--port={port}", f"--dir={tls}"]
    azurite: list[object] = [site.tools / "azurite/node_modules/.bin/azurite-blob"]
    azurite += ["--blobHost", "127.0.0.1", "--blobPort", blob_port, "--inMemoryPersistence"]
    azurite += ["--oauth", "basic", "--cert", tls / "cert.pem", "--key", tls / "key.pem"]
    azurite += ["--skipApiVersionCheck", "--disableTelemetry"]
    code = {"PYTHONPATH": str(ROOT / "tests/fakes"), "PYTHONDONTWRITEBYTECODE": "1"}
    with (
        site.server("azure", port, fakes, **code),
        site.server("azurite", blob_port, azurite) as blob_log,
    ):
        return count(site, Fakes(port), f"https://127.0.0.1:{blob_port}/devstoreaccount1", blob_log)


def make_containers(identity: Any, storage: str, authority: Path) -> None:
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    query = "api-version=2019-08-01&resource=https://storage.azure.com"
    ask = urllib.request.Request(
        f"{identity['endpoint']}?{query}", headers={"X-IDENTITY-HEADER": identity["header"]}
    )
    token = json.load(opener.open(ask))["access_token"]
    headers = {"authorization": f"Bearer {token}", "x-ms-version": "2025-01-05"}
    for name in ("ledger", "escrow"):
        url = f"{storage}/{name}?restype=container"
        opener.open(urllib.request.Request(url, method="PUT", headers=headers))


def count(site: Site, call: Fakes, storage: str, blob_log: Path) -> list[Row]:
    identity, vault = call("POST", "/principals"), call("POST", "/vaults")
    bus = call("POST", "/namespaces", queues={"jobs": {}, "parked": {}, "sweeps": {}})
    make_containers(identity, storage, site.scratch / "tls/ca.pem")
    for number in range(COUNT):
        path = f"/vaults/{vault['id']}/secrets/service-{number:06}"
        call("PUT", path, value="unchanged", tags={"undrift": "protect"})
    settings = {
        "UNDRIFT_VAULTS": f"pay={vault['url']}",
        "UNDRIFT_STORAGE": storage,
        "UNDRIFT_SERVICE_BUS": bus["url"],
        "UNDRIFT_SWEEP_MINUTES": "5",
        "UNDRIFT_AUDIT_HUB": "audit",
        "UNDRIFT_SWEEP_SCHEDULE": "0 */5 * * * *",
        "AZURE_CLIENT_ID": identity["clientId"],
        "Audit__fullyQualifiedNamespace": "audit.invalid",
        "Bus__fullyQualifiedNamespace": bus["host"],
        "IDENTITY_ENDPOINT": identity["endpoint"],
        "IDENTITY_HEADER": identity["header"],
        "SSL_CERT_FILE": str(site.scratch / "tls/ca.pem"),
    }
    package = str(site.functions / "unzipped/undrift-azure")
    made = call("POST", "/hosts", package=package, settings=settings, namespace=bus["id"])
    host, jobs = f"/hosts/{made['id']}", f"/namespaces/{bus['id']}/queues/jobs"
    assert call("POST", f"{host}/timer")["ok"]
    while any(call("GET", jobs)[it] for it in ("active", "locked", "scheduled")):
        time.sleep(2)

    # A cold handler, which must also fetch its tokens, and no worker to add calls of its own.
    call("POST", f"{host}/pause")
    call("POST", f"{host}/restart")
    logs = [f"/vaults/{vault['id']}", f"/principals/{identity['id']}", f"/namespaces/{bus['id']}"]
    for log in logs:
        call("DELETE", f"{log}/requests")
    before = len(blob_log.read_text().splitlines())
    assert call("POST", f"{host}/timer")["ok"]
    to_vault, tokens, sends = (call("GET", f"{log}/requests") for log in logs)
    to_blobs = len(blob_log.read_text().splitlines()) - before
    call("DELETE", host)

    pages = sum(it["status"] == 200 for it in to_vault)
    others = {"challenges": len(to_vault) - pages, "tokens": len(tokens), "blobs": to_blobs}
    assert to_blobs > 0
    assert len(sends) < COUNT / 100
    title = "Azure sweep of 1,000"
    return [
        Row(f"{title}, list pages", ON, Figure.of([pages])),
        Row(
            f"{title}, other calls", ON, Figure.of([sum(others.values())]), 20, details=dict(others)
        ),
        Row(f"{title}, daily checks queued", ON, Figure.of([len(sends)])),
    ]
