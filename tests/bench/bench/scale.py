"""Quiet sweeps of up to 500,000 secrets, whose records are as full as a record gets."""

import time

from .cloud import UNPACED, Cloud, running, share
from .fake.names import name_of
from .report import Figure, Row
from .site import Site, repeat

# More than a record keeps of its history and of the changes that it followed.
CHANGES = 20
# All that the fight guard allows in an hour.
REPAIRS = 3


def scale(site: Site) -> list[Row]:
    small, large, largest = map(site.sized, (10_000, 100_000, 500_000))
    with running(site) as cloud:
        live_a_full_life(cloud)
        # In turns, so that a busy moment slows both.
        runs = repeat(lambda: [measure(cloud, it) for it in (small, large)], 5, 75)
        last = repeat(lambda: measure(cloud, largest), 3, 60)
        size = cloud.tell("clone", count=1)["bytes"]
    few, many, most = (
        {it: Figure.of([run[it] for run in its]) for it in its[0]}
        for its in ([it[0] for it in runs], [it[1] for it in runs], last)
    )

    def on(figures: dict[str, Figure]) -> str:
        fake = share(figures["fake"].median, figures["s"].median)
        return f"{UNPACED}, records of {size:,} bytes; {fake}"

    return [
        *(
            Row(f"Sweep of {large:,}, {it}", on(many), many[it], 10, f"of {small:,}", few[it])
            for it in ("calls", "s", "CPU s", "peak MiB")
        ),
        Row(f"Sweep of {largest:,} with full histories, peak MiB", on(most), most["peak MiB"], 128),
        Row(f"Sweep of {largest:,} with full histories, CPU s", on(most), most["CPU s"]),
    ]


def live_a_full_life(cloud: Cloud) -> None:
    """Gives the one secret that the rest will be copies of a history."""
    cloud.add(1)
    cloud.settle()
    cloud.start_repairs(1)
    sweep, intake = cloud.undrift("sweep"), cloud.undrift("intake")
    try:
        for _ in range(CHANGES):
            cloud.tell("overwrite", folder="prod")
            sweep.invoke({})
            cloud.drain()
        for _ in range(REPAIRS):
            intake.invoke(*cloud.delete([name_of(0)]))
            cloud.drain()
    finally:
        sweep.stop()
        intake.stop()
    cloud.settle()


def measure(cloud: Cloud, count: int) -> dict[str, float]:
    cloud.tell("clone", count=count)
    cloud.take()
    function = cloud.undrift("sweep")
    # So that a slow machine too holds everything in one run.
    function.timeout = 900
    try:
        report = function.invoke({})
        took = time.perf_counter() - function.started
    finally:
        usage = function.stop()
    assert (report["finished"], report["listed"], report["enrolled"]) == (True, count, 0), report
    # What is queued is the daily checks that have come due since the enrolment.
    assert report["queued"] <= count / 100, report
    taken = cloud.take()
    return {
        "calls": taken.calls.total() - taken.calls["SendMessageBatch"],
        "s": took,
        "CPU s": usage.cpu,
        "peak MiB": usage.mebibytes,
        "fake": taken.cpu,
    }
