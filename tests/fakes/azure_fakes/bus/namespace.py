"""A namespace's REST operations, rights and control calls."""

import base64
import hmac
import math
import secrets
import ssl
import time
import uuid
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote
from xml.sax.saxutils import escape

from .. import options
from ..identity import Directory, Principal
from ..service import Service
from ..web import ApiError, Json, Request, Response, bad_request
from . import wire
from .queue import Message, Queue, QueueSettings

_SEND = "Microsoft.ServiceBus/namespaces/messages/send/action"
_RECEIVE = "Microsoft.ServiceBus/namespaces/messages/receive/action"
_DEAD_LETTERS = "$deadletterqueue"
_KEY_NAME = "RootManageSharedAccessKey"


@dataclass
class Settings:
    queues: dict[str, Json] = field(default_factory=dict)
    resource: str = "https://servicebus.azure.net"


@dataclass
class RawMessage:
    body: Any
    message_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    content_type: str | None = None
    scheduled_at: float | None = None
    properties: Json = field(default_factory=dict)
    dead_letter_reason: str | None = None


@dataclass
class Burial:
    message_id: str
    reason: str = "MaxDeliveryCountExceeded"
    description: str = ""


@dataclass
class Advance:
    seconds: float = math.inf


class Namespace(Service):
    def __init__(self, tls: ssl.SSLContext, directory: Directory, fields: Json) -> None:
        self._settings = options.parse(Settings, fields)
        self._queues = {
            name.lower(): Queue(name, options.parse(QueueSettings, settings))
            for name, settings in self._settings.queues.items()
        }
        self._directory = directory
        self._key = base64.b64encode(secrets.token_bytes(32)).decode()
        super().__init__(tls)

    def queue(self, name: str) -> Queue:
        if name.lower() not in self._queues:
            raise ApiError(410, "Gone", f"The messaging entity {name} could not be found.")
        return self._queues[name.lower()]

    def describe(self) -> Json:
        host = self.origin.removeprefix("https://")
        return {"url": self.origin, "host": host, "sasKeyName": _KEY_NAME, "sasKey": self._key}

    def authenticate(self, request: Request) -> None:
        self._caller(request)

    def annotate(self, request: Request) -> Json:
        return {"action": _action(request)}

    def serve(self, request: Request) -> Response:
        caller, action = self._caller(request), _action(request)
        if caller and not caller.may(action):
            claim = "Send" if action == _SEND else "Listen"
            message = f"Unauthorized access. '{claim}' claim(s) are required."
            raise ApiError(401, "Unauthorized", message)
        name, *path = request.segments or [""]
        queue = self.queue(name)
        dead = bool(path) and path[0].lower() == _DEAD_LETTERS
        match request.method, path[1:] if dead else path:
            case "POST", ["messages"] if not dead:
                for each in wire.read_messages(request):
                    queue.send(each)
                return Response(201)
            case "POST" | "DELETE", ["messages", "head"]:
                return self._receive(request, queue, dead=dead)
            case "DELETE", ["messages", reference, lock_token]:
                queue.complete(reference, lock_token)
            case "PUT", ["messages", reference, lock_token]:
                queue.abandon(reference, lock_token)
            case "POST", ["messages", reference, lock_token]:
                queue.renew(reference, lock_token)
            case _:
                raise bad_request(f"{request.method} {request.path} is not a valid operation.")
        return Response(200)

    def render(self, error: ApiError) -> Response:
        body = f"<Error><Code>{error.status}</Code><Detail>{escape(error.message)}</Detail></Error>"
        headers = {"Content-Type": "application/xml; charset=utf-8"}
        return Response(error.status, body.encode(), headers)

    def control(self, request: Request, path: list[str]) -> object:
        match request.method, path:
            case "GET", ["queues", name]:
                return self.queue(name).inspect()
            case "POST", ["queues", name, "messages"]:
                return _send_raw(self.queue(name), options.parse(RawMessage, request.json()))
            case "POST", ["queues", name, "dead-letter"]:
                burial = options.parse(Burial, request.json())
                self.queue(name).dead_letter(burial.message_id, burial.reason, burial.description)
            case "POST", ["queues", name, "advance"]:
                self.queue(name).advance(options.parse(Advance, request.json()).seconds)
            case _:
                return super().control(request, path)
        return {}

    def _receive(self, request: Request, queue: Queue, *, dead: bool) -> Response:
        timeout = request.query.get("timeout", "60")
        if not timeout.isdecimal():
            raise bad_request("timeout is a whole number of seconds.")
        message = queue.receive(int(timeout), dead=dead)
        if message is None:
            return Response(204)
        if request.method == "DELETE":
            queue.complete(message.message_id, message.lock_token)
            return wire.write_message(200, message, None)
        entity = f"{self.origin}/{queue.name}" + (f"/{_DEAD_LETTERS}" if dead else "")
        location = f"{entity}/messages/{message.sequence_number}/{message.lock_token}"
        return wire.write_message(201, message, location)

    def _caller(self, request: Request) -> Principal | None:
        """The token's principal, or None for the shared key, which may do everything."""
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        if not scheme:
            raise ApiError(401, "Unauthorized", "MissingToken: no Authorization header was sent.")
        if scheme != "SharedAccessSignature":
            return self._directory.caller(request, self._settings.resource)
        parts = dict(part.partition("=")[::2] for part in credential.split("&"))
        expiry = parts.get("se", "")
        signed = f"{parts.get('sr')}\n{expiry}".encode()
        signature = base64.b64encode(hmac.digest(self._key.encode(), signed, "sha256")).decode()
        if (parts.get("skn"), unquote(parts.get("sig", ""))) != (_KEY_NAME, signature):
            raise ApiError(401, "Unauthorized", "InvalidSignature: the signature is not valid.")
        if not expiry.isdecimal() or int(expiry) < time.time():
            raise ApiError(401, "Unauthorized", "ExpiredToken: the token has expired.")
        return None


def _action(request: Request) -> str:
    return _SEND if request.segments[-1:] == ["messages"] else _RECEIVE


def _send_raw(queue: Queue, raw: RawMessage) -> Json:
    message = Message(
        options.as_bytes(raw.body),
        raw.message_id,
        raw.content_type,
        raw.scheduled_at,
        properties=raw.properties,
    )
    if raw.dead_letter_reason is not None:
        message.dead = True
        message.properties |= {"DeadLetterReason": raw.dead_letter_reason}
    queue.send(message)
    return message.show()
