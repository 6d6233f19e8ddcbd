"""Messages as the REST API carries them."""

import json
import uuid
from datetime import UTC, datetime
from email.utils import formatdate

from ..web import ApiError, Json, Request, Response, bad_request, compact, json_object
from .queue import Message

MAX_BYTES = 256 * 1024
_BATCH = "application/vnd.microsoft.servicebus.json"
_PASSED_THROUGH = {
    "CorrelationId",
    "Label",
    "PartitionKey",
    "ReplyTo",
    "ReplyToSessionId",
    "SessionId",
    "TimeToLive",
    "To",
}
_NOT_PROPERTIES = (
    "accept",
    "authorization",
    "brokerproperties",
    "cache-control",
    "connection",
    "content-",
    "date",
    "expect",
    "host",
    "transfer-encoding",
    "user-agent",
    "x-ms-",
)


def read_messages(request: Request) -> list[Message]:
    """The message, or the batch, that a send carries."""
    content_type = request.headers.get("Content-Type")
    broker = request.headers.get("BrokerProperties", "{}")
    custom = {
        name: value
        for name, value in request.headers.items()
        if not name.lower().startswith(_NOT_PROPERTIES)
    }
    if len(request.body) + len(broker) + sum(map(len, [*custom, *custom.values()])) > MAX_BYTES:
        raise ApiError(403, "MessageSizeExceeded", f"The request is over {MAX_BYTES} bytes.")
    if request.headers.get_content_type() == _BATCH:
        return _batch(request.body)
    properties = {name: _property(value) for name, value in custom.items()}
    return [_message(request.body, content_type, json_object(broker), properties)]


def write_message(status: int, message: Message, location: str | None) -> Response:
    """A received message. It is locked if it has a location."""
    broker = message.broker_properties | {
        "DeliveryCount": message.delivery_count,
        "EnqueuedSequenceNumber": 0,
        "EnqueuedTimeUtc": _date(message.due_at),
        "MessageId": message.message_id,
        "SequenceNumber": message.sequence_number,
        "State": "Active",
    }
    if message.scheduled_at is not None:
        broker["ScheduledEnqueueTimeUtc"] = _date(message.scheduled_at)
    headers = {name: json.dumps(value) for name, value in message.properties.items()}
    if location:
        headers["Location"] = location
        broker |= {"LockToken": message.lock_token, "LockedUntilUtc": _date(message.locked_until)}
    headers["BrokerProperties"] = compact(broker)
    headers["Content-Type"] = message.content_type or "application/atom+xml;type=entry"
    return Response(status, message.body, headers)


def _batch(body: bytes) -> list[Message]:
    try:
        return [
            _message(
                entry["Body"].encode(),
                None,
                entry.get("BrokerProperties", {}),
                entry.get("UserProperties", {}),
            )
            for entry in json.loads(body)
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise bad_request("A batch is a JSON array of objects with a string Body.") from error


def _message(body: bytes, content_type: str | None, broker: Json | None, custom: Json) -> Message:
    if broker is None:
        raise bad_request("BrokerProperties is not a JSON object.")
    message_id = broker.get("MessageId") or uuid.uuid4().hex
    if not isinstance(message_id, str) or len(message_id) > 128:
        raise bad_request("MessageId is a string of at most 128 characters.")
    scheduled = broker.get("ScheduledEnqueueTimeUtc")
    return Message(
        body,
        message_id,
        content_type,
        None if scheduled is None else _parse_date(str(scheduled)),
        {name: value for name, value in broker.items() if name in _PASSED_THROUGH},
        custom,
    )


def _property(text: str) -> object:
    """A quoted value is a string or a date. A bare one is a boolean or a number if it can be."""
    try:
        value = json.loads(text)
    except ValueError:
        return text
    return value if isinstance(value, str | int | float) else text


def _date(moment: float) -> str:
    return formatdate(moment, usegmt=True)


def _parse_date(text: str) -> float:
    problem = bad_request(f"ScheduledEnqueueTimeUtc is not an RFC 1123 date in GMT: {text}")
    try:
        parsed = datetime.strptime(text, "%a, %d %b %Y %H:%M:%S GMT").replace(tzinfo=UTC)
    except ValueError as error:
        raise problem from error
    if _date(parsed.timestamp()) != text:
        raise problem
    return parsed.timestamp()
