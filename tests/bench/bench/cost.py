"""A month of 1,000 quiet secrets on AWS, from counted calls and list prices; and the packages."""

import json
import math
import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from .estate import Estate
from .function import Usage
from .report import Figure, Row
from .site import ROOT, Site
from .tap import Call, Tap, in_sequence

COUNT = 1000
DAYS = 30
SWEEPS = DAYS * 24 * 12
# The daily checks that fall in one period, rounded up. They make one batch.
CHECKS = 4
# Lambda keeps up to five long polls of 20 seconds open on an idle queue.
IDLE_POLLS = 5 * DAYS * 24 * 3600 / 20
# For billed time: what a call is taken to last, and the share of a core that 128 MiB buys.
CALL_SECONDS, CORE_SHARE = 0.05, 128 / 1769
# The lines that Lambda adds to the log of each invocation.
PLATFORM_LOG_BYTES = 400

# Dollars a unit in us-east-1, with no free tier.
PRICES = {
    "Secrets Manager calls": 0.05 / 10_000,
    "DynamoDB read units": 0.125 / 1e6,
    "DynamoDB write units": 0.625 / 1e6,
    "DynamoDB storage and backups, GB": 0.45,
    "SQS calls": 0.40 / 1e6,
    "SQS idle polling": 0.40 / 1e6,
    "KMS calls": 0.03 / 10_000,
    "KMS key": 1.00,
    "Lambda invocations": 0.20 / 1e6,
    "Lambda GB-seconds": 0.0000166667,
    "CloudWatch logs, GB": 0.50 + 3 * 0.03,
    "CloudWatch metrics": 0.30,
    "CloudWatch alarms": 0.10,
}


def item_bytes(item: dict[str, Any]) -> int:
    return sum(len(key) + len(next(iter(value.values()))) for key, value in item.items())


def units(call: Call) -> tuple[str, float]:
    """A consistent read is billed by 4 KB, and a write by 1 KB."""
    service = call.request.headers["x-amz-target"].split(".")[0]
    if call.operation == "PutItem":
        size = item_bytes(json.loads(call.request.body)["Item"])
        return "DynamoDB write units", math.ceil(size / 1024)
    if service.startswith("DynamoDB"):
        answer = json.loads(call.answer.body)
        size = sum(map(item_bytes, answer.get("Items", [answer.get("Item", {})])))
        return "DynamoDB read units", max(1, math.ceil(size / 4096))
    names = {"secretsmanager": "Secrets Manager", "AmazonSQS": "SQS", "TrentService": "KMS"}
    return f"{names[service]} calls", 1


def bill(calls: list[Call], usage: Usage, times: float, used: dict[str, float]) -> None:
    """One cold invocation, `times` over."""
    seconds = in_sequence(calls) * CALL_SECONDS + usage.cpu / CORE_SHARE
    own = [
        ("Lambda invocations", 1.0),
        ("Lambda GB-seconds", seconds / 8),
        ("CloudWatch logs, GB", (len(usage.log) + PLATFORM_LOG_BYTES) / 2**30),
    ]
    for name, count in [*map(units, calls), *own]:
        used[name] += count * times


def cost(site: Site) -> list[Row]:
    with site.ministack() as host:
        estate = Estate(site, host, COUNT)
        records, yesterday = estate.records(), (datetime.now(UTC) - timedelta(days=1)).isoformat()
        for number, item in enumerate(records):
            record = json.loads(item["body"]["S"])
            record["baseline"]["escrow"]["verified"] = yesterday
            if number < CHECKS:
                record["checked"] = yesterday
            estate.put(item["id"]["S"], record)
        tap, used = Tap(estate.emulator), dict.fromkeys(PRICES, 0.0)
        sweep, repair = (estate.undrift(it, AWS_ENDPOINT_URL=tap.url) for it in ("sweep", "repair"))
        queued = sweep.invoke({})["queued"]
        swept = sweep.stop()
        bill(tap.take(), swept, SWEEPS, used)
        estate.drain(repair, tap.serve)
        checks = tap.take()
        assert Counter(it.operation for it in checks)["Decrypt"] == queued >= CHECKS
        bill(checks, repair.stop(), COUNT * DAYS / queued, used)
    # The ledger, and an escrow of about its size.
    used["DynamoDB storage and backups, GB"] = 2 * sum(map(item_bytes, records)) / 2**30
    used["SQS idle polling"], used["KMS key"] = IDLE_POLLS, 1
    used["CloudWatch metrics"] = len(set(re.findall(rb'"Name":"(\w+)"', swept.log)))
    used["CloudWatch alarms"] = (ROOT / "template.yaml").read_text().count("CloudWatch::Alarm")
    items = {f"{name}: {used[name]:,.6g}": used[name] * price for name, price in PRICES.items()}
    total = Figure.of([sum(items.values())])
    return [Row("A month of 1,000 quiet secrets, $", "MiniStack's calls", total, 5, details=items)]


def size(site: Site) -> list[Row]:
    def megabytes(name: str) -> Figure:
        return Figure.of([(site.functions / f"{name}.zip").stat().st_size / 1e6])

    names = ("intake", "repair", "sweep", "relay")
    return [Row(f"Package of {name}, zipped, MB", "", megabytes(name), 6) for name in names]
