"""Sweeps of 10,000 and 100,000, on a fake that serves pages made beforehand.

Each secret and its record are copies of one that was enrolled on MiniStack, with a name, ids,
digests and times of their own. The sweep must find them all unchanged.
"""

import hashlib
import json
import random
import re
import time
import uuid
from typing import Any

from .estate import Estate
from .report import Figure, Row
from .site import Site
from .tap import Tap
from .wire import Answer, Request

ON = "a light fake"
SCAN_BYTES = 1 << 20


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def copy(original: str, entry: Any, record: Any, number: int) -> str:
    """`original` is the two as JSON."""
    old, name = entry["Name"], f"prod/service-{number:06}/password"
    changes = {
        entry["ARN"]: entry["ARN"][:-6].replace(old, name) + uuid.uuid4().hex[:6],
        old: name,
        digest(old): digest(name),
        digest(entry["Description"]): digest(entry["Description"].replace(old, name)),
        record["baseline"]["version"]: str(uuid.uuid4()),
        record["baseline"]["escrow"]["id"]: uuid.uuid4().hex,
    }
    for before, after in changes.items():
        original = original.replace(before, after)
    # Every time but the store's own, which the listing must match, gets other milliseconds.
    own = r'((?:sealed|verified|current|checked)\\":\\"[^.Z]*)[.\d]*Z'
    return re.sub(own, lambda it: f"{it[1]}.{random.randrange(1000):03}Z", original)


class Fake:
    def __init__(self, estate: Estate, count: int) -> None:
        [entry], [item] = (
            estate.call("secretsmanager", "ListSecrets")["SecretList"],
            estate.records(),
        )
        original, record = json.dumps([entry, item]), json.loads(item["body"]["S"])
        pairs = [json.loads(copy(original, entry, record, number)) for number in range(count)]
        # A scan's order is by the hash of the key.
        items = random.sample([it[1] for it in pairs], count)
        size = SCAN_BYTES // sum(len(key) + len(value["S"]) for key, value in item.items())
        self.pages: dict[tuple[str, str], bytes] = {}
        for at in range(0, count, 100):
            more = {"NextToken": str(at + 100)} if at + 100 < count else {}
            page = {"SecretList": [it[0] for it in pairs[at : at + 100]]} | more
            self.pages["ListSecrets", str(at)] = json.dumps(page).encode()
        for at in range(0, count, size):
            last = {"LastEvaluatedKey": {"id": {"S": str(at + size)}}} if at + size < count else {}
            self.pages["Scan", str(at)] = json.dumps(
                {"Items": items[at : at + size]} | last
            ).encode()

    def serve(self, request: Request) -> Answer:
        operation, fields = request.headers["x-amz-target"].split(".")[1], json.loads(request.body)
        at = fields.get("NextToken") or fields.get("ExclusiveStartKey", {}).get("id", {}).get("S")
        other = b'{"Successful":[],"Failed":[]}' if operation == "SendMessageBatch" else b"{}"
        return Answer(200, self.pages.get((operation, at or "0"), other), {})


def scale(site: Site) -> list[Row]:
    with site.ministack() as host:
        estate = Estate(site, host, 1)
        taps = {count: Tap(Fake(estate, count).serve) for count in (10_000, 100_000)}
        # In turns, so that a busy moment slows both.
        runs = [[measure(estate, tap, count) for count, tap in taps.items()] for _ in range(7)]
    small, large = (
        {it: Figure.of([run[size][it] for run in runs]) for it in runs[0][0]} for size in (0, 1)
    )
    rows = []
    for title in small:
        limit = 128 if "MiB" in title else small[title].median * 10
        rows += [
            Row(f"Sweep of 10,000, {title}", ON, small[title]),
            Row(f"Sweep of 100,000, {title}", ON, large[title], limit),
        ]
    return rows


def measure(estate: Estate, tap: Tap, count: int) -> dict[str, float]:
    function = estate.undrift("sweep", AWS_ENDPOINT_URL=tap.url)
    report = function.invoke({})
    took = time.perf_counter() - function.started
    assert (report["finished"], report["listed"], report["enrolled"]) == (True, count, 0)
    # What is queued is the daily checks that have come due since the enrolment.
    assert report["queued"] < count / 200, report
    calls = [it for it in tap.take() if it.operation != "SendMessageBatch"]
    return {"calls": len(calls), "s": took, "peak MiB": function.stop().mebibytes}
