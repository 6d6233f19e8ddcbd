"""`restore --at` on a deployment, after every value was overwritten and undrift followed that."""

import json
import time
from datetime import UTC, datetime

from . import deletions
from .cloud import PACED, QUOTA, Cloud, Ran, Taken, running, share
from .report import Figure, Row
from .site import Site, repeat


def overwrite(cloud: Cloud, count: int, *, is_protected: bool = True) -> str:
    """Gives a time before it."""
    cloud.add(count)
    if is_protected:
        cloud.settle()
    before = datetime.now(UTC).isoformat()
    time.sleep(0.01)
    cloud.tell("overwrite", folder="prod")
    if is_protected:
        cloud.settle()
        cloud.start_repairs()
    cloud.pace(1)
    cloud.take()
    return before


def words(at: str) -> list[str]:
    return ["restore", "--deployment=bench", "--match=prod/*", f"--at={at}", "--json"]


def restore_at(site: Site) -> list[Row]:
    """From the start of the command to its exit. The fewest writes are one for each secret."""
    count = site.sized(1000)

    def once(*, is_peer: bool) -> tuple[Ran, Taken, float]:
        with running(site) as cloud:
            at = overwrite(cloud, count, is_protected=not is_peer)
            if is_peer:
                ran = cloud.peer("restore", str(QUOTA), "prod/", at)
            else:
                ran = cloud.command(*words(at), "--yes", "--wait=10m")
            assert cloud.tell("count_right")["first"] == count
            return ran, cloud.take(), cloud.stop_repairs().cpu

    runs = repeat(lambda: (once(is_peer=False), once(is_peer=True)), 3, 170)
    own, peer = (Figure.of([it[who][0].seconds for it in runs]) for who in (0, 1))
    (ran, taken, _), work = runs[-1][0], f"`restore --at` of {count:,}, deployed"
    title, cpu = f"{work}, s", Figure.of([it[0][2] * 1000 / count for it in runs])
    on = f"{PACED}; {share(taken.cpu, ran.seconds)}"
    calls = {f"{name}, for each secret": it / count for name, it in taken.calls.items()}
    return [
        Row(title, on, own, 1.15, "the quota's floor", Figure.of([count / QUOTA]), calls),
        Row(title, on, own, 1, "threaded boto3", peer),
        Row(f"{work}, CPU ms of the repair functions for each secret", PACED, cpu),
    ]


def restore_large(site: Site) -> list[Row]:
    """The preview, and then deletions spread over the whole restore, in case a backlog grows."""
    count = site.sized(10_000)
    with running(site) as cloud:
        cloud.add(deletions.VICTIMS, deletions.FOLDER)
        at = overwrite(cloud, count)
        ran, taken = cloud.command(*words(at), "--dry-run"), cloud.take()
        report = ran.log.read_text()
        plans = json.loads(report[report.index("{\n") :])["secrets"]
        assert sum(it["action"] == "restore" for it in plans) == count
        with cloud.spawn(str(site.command), *words(at), "--yes", "--wait=10m") as command:
            try:
                assert cloud.wait_until(lambda it: it["queued"] > 0)
                deletion = deletions.delete_while(
                    cloud,
                    f"`restore --at` of {count:,}",
                    lambda: command.poll() is None,
                    every=count / QUOTA / deletions.VICTIMS,
                )
                assert command.wait() == 0
            finally:
                command.kill()
    title = f"Preview of `restore --at` over {count:,}"
    listings = sum(it for name, it in taken.calls.items() if name.startswith("ListSecrets"))
    others = Figure.of([taken.units["Secrets Manager calls"] - listings])
    return [
        Row(
            f"{title}, calls to the store besides its listing",
            PACED,
            others,
            0,
            details={**taken.calls},
        ),
        Row(f"{title}, s", f"{PACED}; {share(taken.cpu, ran.seconds)}", Figure.of([ran.seconds])),
        deletion,
    ]
