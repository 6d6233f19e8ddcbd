"""What it costs to find that 1,000 secrets are unchanged, for undrift and for each peer."""

import json
import subprocess
import sys
from collections.abc import Callable

from .estate import ACCOUNT, Estate
from .function import Function, reap
from .report import Figure, Row
from .site import ROOT, Site
from .tap import Tap

COUNT = 1000


def sweep(site: Site) -> list[Row]:
    """CPU is of the whole process, from its start, and leaves the emulator out."""
    with site.ministack() as host:
        estate = Estate(site, host, COUNT)
        tap = Tap(estate.emulator)

        each: dict[str, Callable[[], float]] = {
            "undrift": lambda: listed(estate.undrift("sweep", AWS_ENDPOINT_URL=tap.url)),
            "boto3": lambda: listed(estate.boto3("handler.on_timer", AWS_ENDPOINT_URL=tap.url)),
            "Cloud Custodian": lambda: custodian(estate, tap.url),
        }
        # In turns, so that a busy moment slows them all.
        turns = [*each.items()] * 9
        if (site.tools / "conda/bin/terraform").exists():
            turns.append(("Terraform", lambda: terraform(estate, tap.url)))
        else:
            print("Left out: Terraform, which is not installed.", file=sys.stderr)
        samples: dict[str, list[tuple[float, int]]] = {}
        for name, once in turns:
            samples.setdefault(name, []).append((once() * 1000, len(tap.take())))
    peers = {
        name: [Figure.of(it) for it in zip(*runs, strict=True)] for name, runs in samples.items()
    }
    cpu, calls = peers.pop("undrift")
    targets = {"boto3": 5, "Cloud Custodian": 50}
    counted = {name: figures[1].median for name, figures in peers.items()}
    return [
        Row("Sweep of 1,000, calls", "MiniStack", calls, 30, details=counted),
        *(
            Row("Sweep of 1,000, CPU ms", "MiniStack", cpu, targets.get(name), name, figures[0])
            for name, figures in peers.items()
        ),
    ]


def listed(function: Function) -> float:
    assert function.invoke({})["listed"] == COUNT
    return function.stop().cpu


def run(estate: Estate, url: str, command: list[object]) -> float:
    with (estate.site.scratch / "peers.log").open("ab") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            env=estate.environment | {"AWS_ENDPOINT_URL": url},
            cwd=estate.site.scratch,
            stdout=log,
            stderr=log,
        )
    cpu = reap(process)
    assert process.returncode == 0, f"{command} failed: see {log.name}"
    return cpu


def custodian(estate: Estate, url: str) -> float:
    program, policy = estate.site.tools / "peers/bin/custodian", ROOT / "tests/bench/peers"
    options = ["--cache-period=0", "--output-dir=c7n", policy / "custodian.yml"]
    cpu = run(estate, url, [program, "run", *options])
    found = (estate.site.scratch / "c7n/protected/resources.json").read_text()
    assert len(json.loads(found)) == COUNT
    return cpu


def terraform(estate: Estate, url: str) -> float:
    """A refresh of the secrets alone, with none of their versions, from a state written here."""
    skips = ["credentials_validation", "metadata_api_check", "region_validation"]
    provider = {f"skip_{it}": True for it in [*skips, "requesting_account_id"]}
    secret = {"for_each": {name: name for name in estate.arns}, "name": "${each.key}"}
    code = {
        "provider": {"aws": provider | {"endpoints": {"secretsmanager": url, "sts": url}}},
        "resource": {"aws_secretsmanager_secret": {"all": secret}},
    }
    instances = [
        {"index_key": name, "attributes": {"id": arn, "arn": arn, "name": name}}
        for name, arn in estate.arns.items()
    ]
    resource = {
        "mode": "managed",
        "type": "aws_secretsmanager_secret",
        "name": "all",
        "provider": 'provider["registry.terraform.io/hashicorp/aws"]',
        "instances": instances,
    }
    state = {"version": 4, "serial": 1, "lineage": ACCOUNT, "resources": [resource]}
    (estate.site.scratch / "main.tf.json").write_text(json.dumps(code))
    (estate.site.scratch / "terraform.tfstate").write_text(json.dumps(state))
    home = estate.site.tools / "conda"
    run(estate, url, [home / "bin/terraform", "init", f"-plugin-dir={home}/plugins"])
    return run(estate, url, [home / "bin/terraform", "plan", "-refresh-only", "-input=false"])
