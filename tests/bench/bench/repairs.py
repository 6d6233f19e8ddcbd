"""How soon a deleted secret is back: from a cold start, from its event, and in a flood."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .estate import Estate
from .function import Function
from .report import Figure, Row
from .site import Site
from .tap import Tap, in_sequence, restores

LATENCY = 0.020
QUOTA = 50
# The template's MaximumConcurrency.
WORKERS = 4
INTAKES = 8


def start(site: Site) -> list[Row]:
    """Only Secrets Manager goes through the tap, which is there to time the restore."""
    with site.ministack() as host:
        estate = Estate(site, host, 42)
        tap, intake = Tap(estate.emulator), estate.undrift("intake")
        times: dict[str, list[float]] = {"undrift": [], "boto3": []}
        memory: dict[str, list[float]] = {"undrift": [], "boto3": []}
        for number, name in enumerate(estate.arns):
            event, who = estate.delete(name), ["undrift", "boto3"][number % 2]
            if who == "undrift":
                function = estate.undrift("repair", AWS_ENDPOINT_URL_SECRETS_MANAGER=tap.url)
                intake.invoke(event)
                estate.poll(function)
            else:
                function = estate.boto3(
                    "handler.on_event", AWS_ENDPOINT_URL_SECRETS_MANAGER=tap.url
                )
                function.invoke(event)
            [restore] = restores(tap.take())
            times[who].append((restore.ended - function.started) * 1000)
            memory[who].append(function.stop().mebibytes)
        intake.stop()
    return [
        Row(title, "MiniStack", Figure.of(it["undrift"]), target, "boto3", Figure.of(it["boto3"]))
        for title, it, target in [
            ("Process start to first restore, ms", times, 15),
            ("Repair function's peak memory, MiB", memory, 3),
        ]
    ]


def latency(site: Site) -> list[Row]:
    """Warm functions. The poller's own call is counted, and made as soon as intake has ended."""
    with site.ministack() as host:
        estate = Estate(site, host, 201)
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
            depths.append(in_sequence([it for it in calls if it.ended <= restore.ended]))
        intake.stop()
        repair.stop()
    on, warm = "MiniStack, 20 ms a call", times[1:]
    p99 = statistics.quantiles(warm, n=100, method="inclusive")[98]
    return [
        Row("Event to restore, calls in sequence", on, Figure.of(depths[1:]), 6),
        Row("Event to restore, p50, ms", on, Figure.of(warm)),
        Row("Event to restore, p99, ms", on, Figure.of([p99])),
    ]


def flood(site: Site) -> list[Row]:
    on = "MiniStack, 20 ms a call, 50 writes a second"
    with site.ministack() as host:
        estate = Estate(site, host, 1000)
        # A fourth run would meet the fight guard.
        runs = [restore_all(estate)[-1] for _ in range(3)]
    with site.ministack() as host:
        estate = Estate(site, host, 300)
        estate.put("config", {"format": 1, "config": {"max_writes_per_second": 20}})
        limited = restore_all(estate)
    return [
        Row("1,000 deleted at once, until all are back, s", on, Figure.of(runs), 25),
        Row(
            "300 deleted under max_writes_per_second = 20, writes a second",
            on,
            Figure.of([len(limited) / limited[-1]]),
            20.5,
        ),
    ]


def restore_all(estate: Estate) -> list[float]:
    """Deletes every secret, and gives the seconds from the first event to each restore."""
    tap, taken_in = Tap(estate.emulator, LATENCY, QUOTA), threading.Event()
    events = [estate.delete(name) for name in estate.arns]

    def take_in(share: int) -> None:
        function = estate.undrift("intake", AWS_ENDPOINT_URL=tap.url)
        for event in events[share::INTAKES]:
            function.invoke(event)
        function.stop()

    def work(function: Function) -> None:
        while estate.poll(function, tap.serve) or not (taken_in.is_set() and estate.is_idle()):
            pass
        function.stop()

    began = time.perf_counter()
    with ThreadPoolExecutor(WORKERS + INTAKES) as pool:
        functions = [estate.undrift("repair", AWS_ENDPOINT_URL=tap.url) for _ in range(WORKERS)]
        workers = pool.map(work, functions)
        try:
            list(pool.map(take_in, range(INTAKES)))
        finally:
            taken_in.set()
        list(workers)
    done = sorted(it.ended - began for it in restores(tap.take()))
    assert len(done) == len(events), f"{len(done)} restores"
    return done
