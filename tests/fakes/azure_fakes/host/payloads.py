"""Invocation payloads.

The host passes an object as it is, and bytes as base64. Anything else it serializes to JSON and
passes as a string, so a string arrives with a second pair of quotes and an array as text.
"""

import base64
import json
import uuid
from datetime import UTC, datetime

from ..bus.queue import Message
from ..web import Json, compact, json_object
from .package import Function


def service_bus(function: Function, message: Message, *, quote: bool) -> Json:
    enqueued = datetime.fromtimestamp(int(message.due_at), UTC)
    never = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
    handles = ["MessageReceiver", "MessageSession", "MessageActions", "SessionActions"]
    metadata: Json = {name: {} for name in [*handles, "ReceiveActions"]} | {
        "Client": {
            "FullyQualifiedNamespace": function.namespace,
            "IsClosed": False,
            "TransportType": 0,
            "Identifier": f"{function.namespace}-{uuid.uuid4()}",
        },
        "DeliveryCount": compact(message.delivery_count),
        "LockToken": compact(message.lock_token),
        "ExpiresAtUtc": never.replace(tzinfo=None).isoformat(),
        "ExpiresAt": never.isoformat(),
        "EnqueuedTimeUtc": enqueued.replace(tzinfo=None).isoformat(),
        "EnqueuedTime": enqueued.isoformat(),
        "MessageId": compact(message.message_id),
        "SequenceNumber": compact(message.sequence_number),
        "ApplicationProperties": message.properties,
        "UserProperties": message.properties,
    }
    if message.content_type:
        metadata["ContentType"] = compact(message.content_type)
    return _single(function, message.body, metadata, quote=quote)


def event_hub(function: Function, bodies: list[bytes], *, quote: bool) -> Json:
    """One invocation's events. Raises ValueError where the host would fail to bind them."""
    metadata = {
        "TriggerPartitionContext": {
            "IsCheckpointingAfterInvocation": True,
            "FullyQualifiedNamespace": function.namespace,
            "EventHubName": function.source,
            "ConsumerGroup": function.consumer_group,
            "PartitionId": "0",
        }
    }
    if not function.many:
        return _single(function, bodies[0], metadata, quote=quote)
    # Without a dataType, the host parses each event, and one that is not JSON fails the batch.
    convert = {"binary": _base64, "string": _text}.get(function.data_type, json.loads)
    return _payload(function, compact([convert(body) for body in bodies]), metadata)


def event_grid(function: Function, event: Json) -> Json:
    return _payload(function, event, {"data": event.get("data", {})})


def timer(function: Function, *, past_due: bool) -> Json:
    now = _now()
    tick = {
        "Schedule": {"AdjustForDST": True},
        "ScheduleStatus": {"Last": now, "Next": now, "LastUpdated": now},
        "IsPastDue": past_due,
    }
    return _payload(function, tick, {})


def _single(function: Function, body: bytes, metadata: Json, *, quote: bool) -> Json:
    if function.data_type == "binary":
        return _payload(function, _base64(body), metadata)
    # The fields of a JSON body replace metadata of the same name, in any case.
    spellings = {name.lower(): name for name in metadata}
    for name, value in (json_object(body) or {}).items():
        if value is not None and not isinstance(value, list):
            shown = value if isinstance(value, dict) else compact(str(value))
            metadata[spellings.get(name.lower(), name)] = shown
    return _payload(function, compact(_text(body)) if quote else _text(body), metadata)


def _payload(function: Function, data: object, metadata: Json) -> Json:
    system = {"MethodName": function.name, "UtcNow": _now(), "RandGuid": str(uuid.uuid4())}
    return {"Data": {function.binding: data}, "Metadata": metadata | {"sys": system}}


def _base64(body: bytes) -> str:
    return base64.b64encode(body).decode()


def _text(body: bytes) -> str:
    return body.decode(errors="replace")


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
