"""A queue and its dead-letter queue: schedules, locks and delivery counts."""

import math
import threading
import time
import uuid
from dataclasses import dataclass, field, replace

from ..web import ApiError, Json

DUPLICATE_WINDOW_SECONDS = 600


@dataclass
class QueueSettings:
    max_delivery_count: int = 10
    lock_seconds: float = 60
    duplicate_detection: bool = False


@dataclass
class Message:
    body: bytes
    message_id: str
    content_type: str | None = None
    scheduled_at: float | None = None
    broker_properties: Json = field(default_factory=dict)
    properties: Json = field(default_factory=dict)
    sequence_number: int = 0
    sent_at: float = 0
    due_at: float = 0
    delivery_count: int = 0
    lock_token: str | None = None
    locked_until: float = 0
    dead: bool = False
    duplicate: bool = False

    def show(self) -> Json:
        return {
            "messageId": self.message_id,
            "sequenceNumber": self.sequence_number,
            "body": self.body.decode(errors="replace"),
            "contentType": self.content_type,
            "properties": self.properties,
            "sentAt": self.sent_at,
            "scheduledAt": self.scheduled_at,
            "deliveryCount": self.delivery_count,
            "duplicate": self.duplicate,
        }


class Queue:
    def __init__(self, name: str, settings: QueueSettings) -> None:
        self.name = name
        self._settings = settings
        self._changed = threading.Condition()
        self._messages: dict[int, Message] = {}
        self._sent: list[Message] = []
        self._accepted_at: dict[str, float] = {}

    def send(self, message: Message) -> None:
        """Enqueues the message. A duplicate is accepted and thrown away."""
        with self._changed:
            now = time.time()
            message.sequence_number = len(self._sent) + 1
            message.sent_at = now
            message.due_at = max(now, message.scheduled_at or 0)
            age = now - self._accepted_at.get(message.message_id, -math.inf)
            message.duplicate = (
                self._settings.duplicate_detection and age < DUPLICATE_WINDOW_SECONDS
            )
            self._sent.append(message)
            if not message.duplicate:
                self._accepted_at[message.message_id] = now
                self._messages[message.sequence_number] = message
                self._changed.notify_all()

    def receive(self, timeout: float, *, dead: bool = False, hold: float = 0) -> Message | None:
        """Locks the next message, for at least `hold` seconds, and returns a copy of it."""
        deadline = time.time() + timeout
        with self._changed:
            while True:
                now = self._expire_locks()
                free = (m for m in self._messages.values() if m.dead == dead and not m.lock_token)
                message = min(free, key=lambda m: m.due_at, default=None)
                if message and message.due_at <= now:
                    message.delivery_count += 1
                    message.lock_token = str(uuid.uuid4())
                    message.locked_until = now + max(self._settings.lock_seconds, hold)
                    return replace(message)
                if now >= deadline:
                    return None
                wakes = [m.locked_until for m in self._messages.values() if m.lock_token]
                wakes += [deadline, message.due_at if message else deadline]
                self._changed.wait(min(wakes) - now)

    def complete(self, reference: str, lock_token: str | None) -> None:
        with self._changed:
            del self._messages[self._locked(reference, lock_token).sequence_number]

    def abandon(self, reference: str, lock_token: str | None) -> None:
        with self._changed:
            self._unlock(self._locked(reference, lock_token))

    def renew(self, reference: str, lock_token: str | None) -> None:
        with self._changed:
            message = self._locked(reference, lock_token)
            message.locked_until = time.time() + self._settings.lock_seconds

    def dead_letter(self, message_id: str, reason: str, description: str) -> None:
        with self._changed:
            for message in self._messages.values():
                if message.message_id == message_id and not message.dead:
                    self._bury(message, reason, description)
                    return
        raise ApiError(404, "NotFound", f"{self.name} holds no message {message_id}.")

    def advance(self, seconds: float) -> None:
        """Brings the scheduled times and the ends of locks closer."""
        with self._changed:
            now = time.time()
            for message in self._messages.values():
                message.locked_until -= seconds
                if message.due_at > now:
                    message.due_at = max(now, message.due_at - seconds)
            self._changed.notify_all()

    def inspect(self) -> Json:
        with self._changed:
            now = self._expire_locks()
            groups: Json = {"active": [], "scheduled": [], "locked": [], "deadLettered": []}
            for message in self._messages.values():
                if message.dead:
                    group = "deadLettered"
                elif message.lock_token:
                    group = "locked"
                else:
                    group = "active" if message.due_at <= now else "scheduled"
                groups[group].append(message.show())
            return groups | {"sent": [message.show() for message in self._sent]}

    def _locked(self, reference: str, lock_token: str | None) -> Message:
        """The message with that lock, named by its id or its sequence number."""
        self._expire_locks()
        for message in self._messages.values():
            names = (message.message_id, str(message.sequence_number))
            if lock_token and message.lock_token == lock_token and reference in names:
                return message
        raise ApiError(404, "MessageLockLost", "The lock is invalid, or it has expired.")

    def _expire_locks(self) -> float:
        now = time.time()
        for message in self._messages.values():
            if message.lock_token and message.locked_until <= now:
                self._unlock(message)
        return now

    def _unlock(self, message: Message) -> None:
        message.lock_token = None
        limit = self._settings.max_delivery_count
        if not message.dead and message.delivery_count >= limit:
            description = f"Message could not be consumed after {limit} delivery attempts."
            self._bury(message, "MaxDeliveryCountExceeded", description)
        self._changed.notify_all()

    def _bury(self, message: Message, reason: str, description: str) -> None:
        message.dead = True
        message.lock_token = None
        message.due_at = min(message.due_at, time.time())
        cause = {"DeadLetterReason": reason, "DeadLetterErrorDescription": description}
        message.properties = message.properties | cause
        self._changed.notify_all()
