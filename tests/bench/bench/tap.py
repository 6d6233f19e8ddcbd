"""A proxy that counts calls, and can add the latency and the quotas that an emulator lacks."""

import json
import threading
import time
from collections import Counter
from typing import NamedTuple
from urllib.parse import parse_qs

from .wire import Answer, Request, Server, Service

THROTTLED = Answer(400, json.dumps({"__type": "ThrottlingException"}).encode(), {})


class Call(NamedTuple):
    operation: str
    began: float
    ended: float
    request: Request
    answer: Answer


class Tap:
    def __init__(self, upstream: Service, latency: float = 0, quota: int | None = None) -> None:
        """`quota` is for each second, and counts writes and policy calls apart, as AWS does."""
        self.upstream, self.latency, self.quota = upstream, latency, quota
        self.calls: list[Call] = []
        self.used: Counter[tuple[str, int]] = Counter()
        self.lock = threading.Lock()
        self.url = f"http://{Server(self.serve).host}"

    def serve(self, request: Request) -> Answer:
        began = time.perf_counter()
        target = request.headers.get("x-amz-target", "").rpartition(".")[2]
        operation = target or parse_qs(request.body.decode()).get("Action", ["?"])[0]
        if self.latency:
            time.sleep(self.latency)
        answer = THROTTLED if self.is_over_quota(operation) else self.upstream(request)
        self.calls.append(Call(operation, began, time.perf_counter(), request, answer))
        return answer

    def is_over_quota(self, operation: str) -> bool:
        if self.quota is None or operation not in {"RestoreSecret", "GetResourcePolicy"}:
            return False
        window = (operation, int(time.perf_counter()))
        with self.lock:
            self.used[window] += 1
            return self.used[window] > self.quota

    def take(self) -> list[Call]:
        calls, self.calls = self.calls, []
        return calls


def restores(calls: list[Call]) -> list[Call]:
    return [it for it in calls if it.operation == "RestoreSecret" and it.answer.status == 200]


def in_sequence(calls: list[Call]) -> int:
    """The most calls of which each began after the one before had ended."""
    count, free = 0, 0.0
    for call in sorted(calls, key=lambda it: it.ended):
        if call.began >= free:
            count, free = count + 1, call.ended
    return count
