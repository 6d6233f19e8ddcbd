import json
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from azure.common import AzureHttpError
from azure.servicebus.control_client import Message, ServiceBusService

from support import BUS, Rest, eventually

HEAD = "/jobs/messages/head?timeout=0"


def connect(namespace, key):
    # The client joins these two to make its host name.
    return ServiceBusService(
        service_namespace="127",
        host_base=namespace["host"].removeprefix("127"),
        shared_access_key_name=namespace["sasKeyName"],
        shared_access_key_value=key,
    )


@pytest.fixture
def client(namespace):
    return connect(namespace, namespace["sasKey"])


@pytest.fixture
def bus(namespace, principal):
    return Rest(namespace, principal, BUS)


def send(bus, queue="jobs", **broker):
    headers = {"BrokerProperties": json.dumps(broker)}
    return bus("POST", f"/{queue}/messages", headers=headers, data="x").status_code


def test_microsofts_client_sends_locks_and_settles(client, namespace):
    custom = {"text": 'say "hi"', "number": 3, "flag": True}
    client.send_queue_message(
        "jobs", Message(b"one", custom_properties=custom, broker_properties={"MessageId": "m"})
    )
    first = client.peek_lock_queue_message("jobs", 0)
    assert (first.body, first.broker_properties["MessageId"]) == (b"one", "m")
    assert custom.items() <= first.custom_properties.items()
    assert client.peek_lock_queue_message("jobs", 0).body is None
    first.renew_lock()
    first.unlock()
    second = client.peek_lock_queue_message("jobs", 0)
    assert second.broker_properties["DeliveryCount"] == 2
    with pytest.raises(AzureHttpError):
        first.delete()
    second.delete()

    client.send_queue_message_batch("jobs", [Message(b"two"), Message(b"three")])
    bodies = [client.read_delete_queue_message("jobs", 0).body for _ in range(3)]
    assert bodies == [b"two", b"three", None]
    assert len(namespace("GET", "/queues/jobs")["sent"]) == 3


def test_a_wrong_key_audience_or_right_is_refused(namespace, principal, bus):
    with pytest.raises(AzureHttpError):
        connect(namespace, "wrong").send_queue_message("jobs", Message(b"x"))
    assert send(Rest(namespace, principal)) == 401
    principal("PATCH", actions=["Microsoft.ServiceBus/namespaces/messages/send/action"])
    assert send(bus) == 201
    assert bus("POST", HEAD).status_code == 401


def test_a_scheduled_message_waits(namespace, bus):
    due = int(time.time()) + 600
    assert send(bus, ScheduledEnqueueTimeUtc=formatdate(due).replace("-0000", "+0000")) == 400
    assert send(bus, ScheduledEnqueueTimeUtc=formatdate(due, usegmt=True)) == 201
    assert [m["scheduledAt"] for m in namespace("GET", "/queues/jobs")["scheduled"]] == [due]
    assert bus("POST", HEAD).status_code == 204
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(bus, "POST", "/jobs/messages/head?timeout=20")
        eventually(lambda: namespace("GET", "/requests")[-1]["status"] is None)
        namespace("POST", "/queues/jobs/advance")
        assert waiting.result().status_code == 201


def test_a_lock_expires(fakes, principal):
    bus = Rest(fakes.make("namespaces", queues={"jobs": {"lockSeconds": 0.1}}), principal, BUS)
    send(bus)
    first = bus("POST", HEAD)
    assert bus("POST", "/jobs/messages/head?timeout=20").status_code == 201
    assert bus("DELETE", first.headers["Location"]).status_code == 404


def test_the_broker_dead_letters_at_the_delivery_limit(namespace, bus):
    send(bus)
    for _ in range(3):
        assert bus("PUT", bus("POST", HEAD).headers["Location"]).ok
    assert bus("POST", HEAD).status_code == 204
    dead = bus("POST", "/jobs/%24DeadLetterQueue/messages/head?timeout=0")
    assert dead.headers["DeadLetterReason"] == '"MaxDeliveryCountExceeded"'
    assert bus("DELETE", dead.headers["Location"]).ok
    assert send(bus, "jobs/$deadletterqueue") == 400
    assert namespace("GET", "/queues/jobs")["deadLettered"] == []


def test_control_calls_make_dead_letters(namespace):
    namespace("POST", "/queues/jobs/messages", body="a", deadLetterReason="First")
    namespace("POST", "/queues/jobs/messages", body={"b": 1}, messageId="m")
    namespace("POST", "/queues/jobs/dead-letter", messageId="m", reason="Second")
    dead = namespace("GET", "/queues/jobs")["deadLettered"]
    found = [(m["body"], m["properties"]["DeadLetterReason"]) for m in dead]
    assert found == [("a", "First"), ('{"b":1}', "Second")]


def test_a_duplicate_is_accepted_and_dropped(namespace, bus):
    assert [send(bus, "once", MessageId=name) for name in "aab"] == [201] * 3
    queue = namespace("GET", "/queues/once")
    assert [m["messageId"] for m in queue["active"]] == ["a", "b"]
    assert [m["duplicate"] for m in queue["sent"]] == [False, True, False]


def test_a_bare_property_comes_back_quoted_unless_it_is_a_number(bus):
    bus("POST", "/jobs/messages", headers={"Priority": "High", "Attempt": "2"})
    headers = bus("POST", HEAD).headers
    assert (headers["Priority"], headers["Attempt"]) == ('"High"', "2")


def test_bad_sends_are_refused(bus):
    assert bus("POST", "/jobs/messages", data="x" * (256 * 1024 + 1)).status_code == 403
    assert bus("POST", "/jobs/messages", headers={"BrokerProperties": "{"}).status_code == 400
    assert send(bus, "nowhere") == 410
