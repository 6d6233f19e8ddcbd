"""A month of quiet secrets on AWS, from counted calls and list prices."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from .cloud import LATENCY, UNPACED, Cloud, Taken, running
from .fake.names import KEY_ARN
from .function import Usage
from .report import Figure, Row
from .site import ROOT, Site
from .tap import in_sequence

COUNT = 1000
DAYS = 30
# The daily checks that fall in one period, rounded up. They make one batch.
CHECKS = 4
# The sweeps whose mean is taken.
SWEEPS = 6
# Lambda keeps up to five long polls of 20 seconds open on an idle queue.
IDLE_POLLS = 5 * DAYS * 24 * 3600 / 20
# For billed time: what a call is taken to last, and the memory that buys a whole core.
CALL_SECONDS, MIB_OF_A_CORE = 0.05, 1769
# From the template.
SWEEP_MIB, REPAIR_MIB = 128, 512
# The sweep's wait between two listings of parameters, at the default `max_calls_per_second`.
PARAMETER_PAGE_SECONDS = 2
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
    "KMS keys": 1.00,
    # Standard parameters and their calls are free at the default throughput.
    "SSM calls": 0,
    "S3 PUT": 0.005 / 1000,
    "S3 storage, GB": 0.023,
    "Lambda invocations": 0.20 / 1e6,
    "Lambda GB-seconds": 0.0000166667,
    "CloudWatch logs, GB": 0.50 + 3 * 0.03,
    "CloudWatch metrics": 0.30,
    "CloudWatch alarms": 0.10,
}


Used = defaultdict[str, float]


@dataclass
class Setup:
    environment: dict[str, str] = field(default_factory=dict)
    config: dict[str, object] = field(default_factory=dict)

    def add(self, cloud: Cloud, count: int) -> None:
        cloud.environment |= self.environment
        if "ssm" in self.config:
            cloud.tell("add_parameters", first=0, count=count)
        else:
            cloud.add(count)
        cloud.settle(**self.config)


PLAIN = Setup()
SECOND_COPY = Setup({"UNDRIFT_COPY_BUCKET": "copies", "UNDRIFT_COPY_KEY": KEY_ARN})
# The calls are not paced here. The time that they would wait is added to the bill.
PARAMETERS = Setup(
    {"UNDRIFT_PARAMETER_PREFIX": "/"}, {"stores": ["ssm"], "ssm": {"max_calls_per_second": 1000}}
)


def bill(used: Used, taken: Taken, usage: Usage, times: float, waits: float = 0) -> None:
    """Adds what one function did, `times` over. The poller counts its own invocations."""
    invocations = taken.units["Lambda invocations"] or 1
    sequence = in_sequence((began, ended) for *_, began, ended in taken.trace)
    memory = REPAIR_MIB if taken.units["jobs"] else SWEEP_MIB
    seconds = max(waits, sequence * CALL_SECONDS + usage.cpu * MIB_OF_A_CORE / memory)
    own = {
        "DynamoDB read units": taken.units["DynamoDB half read units"] / 2,
        "Lambda invocations": invocations,
        "Lambda GB-seconds": seconds * memory / 1024,
        "CloudWatch logs, GB": (len(usage.log) + invocations * PLATFORM_LOG_BYTES) / 2**30,
    }
    for name, count in ({**taken.units} | own).items():
        used[name] += count * times


def pace(cloud: Cloud) -> None:
    """With enough latency to tell the calls that overlap from those in sequence."""
    cloud.tell("pace", latency=LATENCY / 2, quota_factor=0, honours_delays=False)


def sweeping(site: Site, setup: Setup, count: int) -> tuple[Used, Used]:
    """What one cold sweep uses, and what is used in a month however often it runs."""
    each, fixed = Used(float), Used(float)
    with running(site) as cloud:
        setup.add(cloud, count)
        stored = cloud.tell("stored")
        pace(cloud)
        for _ in range(SWEEPS):
            cloud.tell("age", seconds=300, prefix="")
            cloud.take(trace=True)
            sweep = cloud.undrift("sweep")
            report, usage, taken = sweep.invoke({}), sweep.stop(), cloud.take()
            assert report["listed"] == count, report
            assert report["queued"] <= 5 + count / 50, report
            pages = taken.calls["DescribeParameters"]
            bill(each, taken, usage, 1 / SWEEPS, max(0, pages - 1) * PARAMETER_PAGE_SECONDS)
            cloud.start_repairs(1)
            cloud.drain()
            cloud.stop_repairs()
    resources = re.split(r"\n  (?=\w)", (ROOT / "template.yaml").read_text())
    alarms = [it for it in resources if "AWS::CloudWatch::Alarm" in it]
    has_copy = setup is SECOND_COPY
    fixed |= {
        "DynamoDB storage and backups, GB": stored["DynamoDB"] / 2**30,
        "S3 storage, GB": stored["S3"] / 2**30,
        "SQS idle polling": IDLE_POLLS,
        "KMS keys": 1 + has_copy,
        "CloudWatch metrics": len(set(re.findall(rb'"Name":"(\w+)"', usage.log))),
        "CloudWatch alarms": sum(has_copy or "HasSecondCopy" not in it for it in alarms),
    }
    return each, fixed


def checking(site: Site, setup: Setup) -> Used:
    """What the checks of one secret use in a month. A day passes by ageing the records."""
    used = Used(float)
    with running(site) as cloud:
        setup.add(cloud, CHECKS)
        pace(cloud)
        sweep, jobs = cloud.undrift("sweep"), 0
        try:
            for _ in range(DAYS):
                cloud.tell("age", seconds=24 * 3600, prefix="secret#")
                if sweep.invoke({})["queued"]:
                    cloud.take(trace=True)
                    cloud.start_repairs(1)
                    cloud.drain()
                    usage, taken = cloud.stop_repairs(), cloud.take()
                    bill(used, taken, usage, 1 / CHECKS)
                    jobs += taken.units["jobs"]
        finally:
            sweep.stop()
    assert jobs >= CHECKS, "no secret was checked in a month"
    return used


class Month:
    def __init__(self, site: Site, setup: Setup, count: int, checks: Used | None = None) -> None:
        self.count, self.checks = count, checks or checking(site, setup)
        self.sweep, self.fixed = sweeping(site, setup, count)

    def used(self, minutes: int) -> dict[str, float]:
        sweeps = DAYS * 24 * 60 / minutes
        return {
            it: self.fixed[it] + self.sweep[it] * sweeps + self.checks[it] * self.count
            for it in PRICES
        }


def row(
    title: str, month: Month, less: Month | None, minutes: int = 5, target: float | None = None
) -> Row:
    used, base = month.used(minutes), less.used(minutes) if less else Used(float)
    counts = {name: used[name] - base[name] for name in PRICES}
    items = {f"{name}: {it:,.6g}": it * PRICES[name] for name, it in counts.items() if it}
    total, details = Figure.of([sum(items.values())]), items if minutes == 5 else {}
    return Row(f"AWS, a month: {title}, $", f"calls to {UNPACED}", total, target, details=details)


def cost(site: Site) -> list[Row]:
    count = site.sized(COUNT)
    plain = Month(site, PLAIN, count)
    double = Month(site, PLAIN, 2 * count, plain.checks)
    further = f"each further {count:,}"
    return [
        row(f"{count:,} quiet secrets", plain, None, target=4),
        row(further, double, plain, target=0.75),
        *(row(f"{further}, swept every {it} minutes", double, plain, it) for it in (15, 30)),
        row(f"the second copy of {count:,}, with its key", Month(site, SECOND_COPY, count), plain),
        row(f"{count:,} quiet parameters and no secrets", Month(site, PARAMETERS, count), None),
    ]
