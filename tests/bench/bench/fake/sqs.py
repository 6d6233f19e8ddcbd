"""The job queue, with delays and visibility, and Lambda's poller in front of the repair functions.

Messages are delivered in the order in which they became visible, so a backlog holds up a new one.
"""

import asyncio
import heapq
import itertools
import json
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

from .http import Connection, RefusedError

# From the template.
VISIBILITY, TIMEOUT = 360, 60
LONGEST_DELAY = 900


@dataclass
class Message:
    body: str
    visible: float = 0
    deliveries: int = 0


class Queue:
    def __init__(self, units: Counter[str]) -> None:
        self.messages: dict[str, Message] = {}
        self.by_time: list[tuple[float, str]] = []
        self.numbers, self.units = itertools.count(), units
        self.idle: deque[Connection] = deque()
        self.batches: dict[str, list[str]] = {}
        self.timer: asyncio.TimerHandle | None = None
        self.latency, self.batch_size, self.honours_delays = 0.0, 10, True

    def send_message_batch(self, request: Any) -> object:
        delays = [it.get("DelaySeconds", 0) for it in request["Entries"]]
        if not request["QueueUrl"].endswith("/jobs"):
            raise NotImplementedError(f"a dead letter: {request}")
        if len(delays) > 10 or max(delays) > LONGEST_DELAY:
            raise RefusedError("InvalidParameterValue")
        for entry, delay in zip(request["Entries"], delays, strict=True):
            key = f"{next(self.numbers):012}"
            self.messages[key] = Message(entry["MessageBody"])
            self.hide(key, delay if self.honours_delays else 0)
        self.deliver()
        return {"Successful": [], "Failed": []}

    def send_message(self, request: Any) -> object:
        self.send_message_batch(request | {"Entries": [request]})
        return {}

    def change_message_visibility(self, request: Any) -> object:
        self.hide(request["ReceiptHandle"], request["VisibilityTimeout"])
        return {}

    def receive_message(self, _: Any) -> object:
        """Only the dead-letter queue is read so, and it is always empty."""
        return {}

    def hide(self, key: str, seconds: float) -> None:
        visible = self.messages[key].visible = time.perf_counter() + seconds
        heapq.heappush(self.by_time, (visible, key))

    def serve_runtime(self, connection: Connection, path: str, body: bytes) -> None:
        """The poller's call to receive and its call to delete each take the latency."""
        if path.endswith("/next"):
            self.idle.append(connection)
        else:
            keys = self.batches.pop(path.split("/")[-2])
            failed = {it["itemIdentifier"] for it in json.loads(body)["batchItemFailures"]}
            for key in set(keys) - failed:
                del self.messages[key]
            self.units["SQS calls"] += 1
            asyncio.get_running_loop().call_later(self.latency, connection.answer, 202, "")
        self.deliver()

    def deliver(self) -> None:
        loop = asyncio.get_running_loop()
        while self.idle and self.by_time and self.by_time[0][0] <= time.perf_counter():
            if self.idle[0].transport.is_closing():
                self.idle.popleft()
            elif keys := self.receive():
                loop.call_later(self.latency, self.invoke, self.idle.popleft(), keys)
        if self.timer:
            self.timer.cancel()
        if self.idle and self.by_time:
            self.timer = loop.call_later(self.by_time[0][0] - time.perf_counter(), self.deliver)

    def receive(self) -> list[str]:
        keys: list[str] = []
        now = time.perf_counter()
        while len(keys) < self.batch_size and self.by_time and self.by_time[0][0] <= now:
            visible, key = heapq.heappop(self.by_time)
            if key in self.messages and self.messages[key].visible == visible:
                self.messages[key].deliveries += 1
                self.hide(key, VISIBILITY)
                keys.append(key)
        return keys

    def event(self, keys: list[str]) -> object:
        records = [
            {
                "messageId": key,
                "receiptHandle": key,
                "body": self.messages[key].body,
                "attributes": {"ApproximateReceiveCount": str(self.messages[key].deliveries)},
            }
            for key in keys
        ]
        return {"Records": records}

    def invoke(self, connection: Connection, keys: list[str]) -> None:
        request = str(next(self.numbers))
        self.batches[request] = keys
        self.units.update({"SQS calls": 1, "Lambda invocations": 1, "jobs": len(keys)})
        headers = (
            f"lambda-runtime-aws-request-id: {request}\r\n"
            f"lambda-runtime-deadline-ms: {int((time.time() + TIMEOUT) * 1000)}\r\n"
            "lambda-runtime-invoked-function-arn: arn:aws:lambda:us-east-1:0:function:bench\r\n"
        )
        connection.answer(200, json.dumps(self.event(keys)), headers)
