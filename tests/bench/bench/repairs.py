"""How soon a deleted secret is back: from a cold start, and from its event."""

import statistics
import time

from .cloud import LATENCY, UNPACED, running
from .estate import Estate
from .fake.names import name_of
from .report import Figure, Row
from .site import Site
from .tap import Tap, in_sequence, restores


def start(site: Site) -> list[Row]:
    """On the light fake, as an emulator would take longer over the calls than undrift takes."""
    count = 2 * max(3, site.sized(21))
    with running(site) as cloud:
        cloud.add(count)
        cloud.settle()
        intake = cloud.undrift("intake")
        times: dict[str, list[float]] = {"undrift": [], "boto3": []}
        memory: dict[str, list[float]] = {"undrift": [], "boto3": []}
        for number in range(count):
            name, who = name_of(number), ["undrift", "boto3"][number % 2]
            [event] = cloud.delete([name])
            if who == "undrift":
                intake.invoke(event)
                function, event = cloud.undrift("repair"), cloud.tell("take_jobs")
            else:
                function = cloud.boto3("handler.on_event")
            function.invoke(event)
            times[who].append((cloud.tell("times", of="restored")[name] - function.started) * 1000)
            memory[who].append(function.stop().mebibytes)
        intake.stop()
    return [
        Row(
            title,
            UNPACED,
            Figure.of(it["undrift"]),
            target,
            "boto3",
            Figure.of(it["boto3"]),
            is_charted=True,
        )
        for title, it, target in [
            ("Process start to first restore, ms", times, 1 / 20),
            ("Repair function's peak memory, MiB", memory, 1 / 3),
        ]
    ]


def latency(site: Site) -> list[Row]:
    """Warm functions. The poller's own call is counted, and made as soon as intake has ended."""
    with site.ministack() as host:
        estate = Estate(site, host, 1 + max(3, site.sized(200)))
        tap = Tap(estate.emulator, LATENCY)
        intake, repair = (
            estate.undrift(it, AWS_ENDPOINT_URL=tap.url) for it in ("intake", "repair")
        )
        times, depths = [], []
        for name in estate.arns:
            event, began = estate.delete(name), time.perf_counter()
            intake.invoke(event)
            estate.poll(repair, tap.serve)
            calls = tap.take()
            [restore] = restores(calls)
            times.append((restore.ended - began) * 1000)
            depths.append(
                in_sequence((it.began, it.ended) for it in calls if it.ended <= restore.ended)
            )
        intake.stop()
        repair.stop()
    on, warm = "MiniStack, 20 ms a call", times[1:]
    p99 = statistics.quantiles(warm, n=100, method="inclusive")[98]
    return [
        Row("Event to restore, calls in sequence", on, Figure.of(depths[1:]), 6),
        Row("Event to restore, p50, ms", on, Figure.of(warm)),
        Row("Event to restore, p99, ms", on, Figure.of([p99])),
    ]
