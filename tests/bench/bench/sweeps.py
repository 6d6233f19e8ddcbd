"""What it costs to find that 1,000 secrets are unchanged, for undrift and for each peer."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable

from .estate import Estate
from .fake.names import ACCOUNT
from .function import Function, reap
from .report import Figure, Row
from .site import ROOT, Site
from .tap import Tap

COUNT = 1000


def sweep(site: Site) -> list[Row]:
    runs = max(2, site.sized(15))
    return compare(site, {"undrift": runs, "boto3": runs, "Cloud Custodian": runs // 2})


def sweep_terraform(site: Site) -> list[Row]:
    if not (site.tools / "conda/bin/terraform").exists():
        print("Left out: Terraform, which is not installed.", file=sys.stderr)
        return []
    return compare(site, {"undrift": 9, "Terraform": 1})


def compare(site: Site, runs: dict[str, int]) -> list[Row]:
    """CPU is of the whole process, from its start, and leaves the emulator out."""
    count = site.sized(COUNT)
    with site.ministack() as host:
        estate = Estate(site, host, count)
        tap = Tap(estate.emulator)
        url = tap.url
        each: dict[str, Callable[[], float]] = {
            "undrift": lambda: listed(estate.undrift("sweep", AWS_ENDPOINT_URL=url), count),
            "boto3": lambda: listed(estate.boto3("handler.on_timer", AWS_ENDPOINT_URL=url), count),
            "Cloud Custodian": lambda: custodian(estate, url),
            "Terraform": lambda: terraform(estate, url),
        }
        samples: dict[str, list[tuple[float, int]]] = {name: [] for name in runs}
        operations: Counter[str] = Counter()
        # In turns, so that a busy moment slows them all.
        for name in [it for turn in range(max(runs.values())) for it in runs if turn < runs[it]]:
            took, made = each[name]() * 1000, tap.take()
            # Like `scale`, it leaves out the call that queues any daily checks that are due.
            calls_made = sum(it.operation != "SendMessageBatch" for it in made)
            samples[name].append((took, calls_made))
            if name == "undrift":
                operations = Counter(it.operation for it in made)
    peers = {
        name: [Figure.of(it) for it in zip(*its, strict=True)] for name, its in samples.items()
    }
    cpu, calls = peers.pop("undrift")
    title, targets = f"Quiet sweep of {count:,}", {"boto3": 1 / 15, "Cloud Custodian": 1 / 50}
    counted = {f"by {name}": figures[1].median for name, figures in peers.items()}
    counted |= {f"{name}, in undrift's last run": it for name, it in operations.items()}
    return [
        Row(f"{title}, calls", "MiniStack", calls, 15, details=counted),
        *(
            Row(
                f"{title}, CPU ms",
                "MiniStack",
                cpu,
                targets.get(name),
                name,
                its[0],
                is_charted=True,
            )
            for name, its in peers.items()
        ),
    ]


def listed(function: Function, count: int) -> float:
    assert function.invoke({})["listed"] == count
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
    assert len(json.loads(found)) == len(estate.arns)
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
