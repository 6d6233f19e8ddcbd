"""Holds the fakes against recorded traffic."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from support import eventually

SAMPLES = os.environ.get("UNDRIFT_TEST_SAMPLES")
pytestmark = pytest.mark.skipif(
    not SAMPLES, reason="UNDRIFT_TEST_SAMPLES names no folder of recorded traffic"
)

# The state of the item when each request was recorded.
STATES = {
    "secret-set": "gone",
    "secret-get": "live",
    "secret-get-403-disabled": "disabled",
    "secret-get-404-while-recovering": "recovering",
    "secret-delete": "live",
    "secret-get-deleted": "deleted",
    "secret-get-deleted-404-while-deleting": "deleting",
    "secret-recover": "deleted",
    "secret-purge": "deleted",
    "secret-backup": "live",
    "secret-restore": "gone",
    "secret-restore-409-conflict": "deleted",
    "key-backup": "live",
    "key-create-409-being-deleted": "deleting",
    "key-create-409-deleted-but-recoverable": "deleted",
    "key-delete": "live",
    "key-get-404": "gone",
    "key-get-deleted": "deleted",
    "key-recover": "deleted",
    "key-restore": "gone",
}

# Fields that come and go with the API version.
OPTIONAL = {"recoverableDays", "exportable"}


def load(name):
    return json.loads((Path(SAMPLES) / "azure" / f"{name}.json").read_text())


def recording(name):
    """The method, path, status and body, from the layout of whichever recorder made it."""
    found = load(f"responses/{name}")
    fields = {key.lower(): value for key, value in (found | found.get("Response", {})).items()}

    def first(*keys):
        return next(fields[key] for key in keys if key in fields)

    body = first("body", "responsebody", "response")
    return (
        first("method", "requestmethod"),
        urlsplit(first("url", "uri", "requesturi")).path,
        int(first("status_code", "statuscode", "status")),
        json.loads(body or "null") if isinstance(body, str) else body,
    )


def shape(value):
    """Types in place of values, but for error codes."""
    if isinstance(value, dict):
        kept = {key: each for key, each in value.items() if key not in OPTIONAL}
        return {key: each if key == "code" else shape(each) for key, each in kept.items()}
    return [shape(each) for each in value] if isinstance(value, list) else type(value)


def assert_matches(response, name):
    *_, status, body = recording(name)
    assert response.status_code == status
    assert shape(response.json() if response.content else None) == shape(body)


def reach(vault, item, state):
    if state == "disabled":
        vault("PATCH", item, attributes={"enabled": False})
    elif state != "live":
        vault("PATCH", deleteSeconds="hold" if state == "deleting" else 0, recoverSeconds="hold")
        vault("DELETE", item)
    if verb := {"recovering": "recover", "gone": "purge"}.get(state):
        vault("POST", f"{item}/{verb}")


@pytest.mark.parametrize(("name", "state"), STATES.items())
def test_an_answer_about_an_item(vault, rest, name, state):
    method, path, *_ = recording(name)
    collection, item_name = path.split("/")[1:3]
    item = f"/{collection.removeprefix('deleted')}/{item_name}"
    version = vault("PUT", item, value="x")["version"]
    blob = rest("POST", f"{item}/backup").json()
    reach(vault, item, state)
    body = blob if item_name == "restore" else {"value": "x", "kty": "EC"}
    assert_matches(rest(method, re.sub("[0-9a-f]{32}", version, path), body), name)


def test_the_challenge(rest):
    response = rest("PUT", "/secrets/a", headers={"Authorization": None})
    assert_matches(response, "challenge-401")
    recorded = load("responses/challenge-401")["ResponseHeaders"]["WWW-Authenticate"]
    assert response.headers["WWW-Authenticate"] == recorded


def test_the_pages_of_a_listing(vault, rest):
    assert_matches(rest("GET", "/secrets"), "secret-list-last-page")
    vault("PATCH", emptyFirstPages=1)
    dates = {"nbf": 1, "exp": 2}
    vault("PUT", "/secrets/a", value="x", contentType="t", tags={"foo": "baz"}, attributes=dates)
    for name in "bcd":
        vault("PUT", f"/secrets/{name}", value="x")
    first = rest("GET", "/secrets?maxresults=3")
    assert_matches(first, "secret-list-empty-page-with-next-link")
    assert_matches(rest("GET", first.json()["nextLink"]), "secret-list-page-with-next-link")
    assert_matches(rest("GET", "/keys"), "key-list-empty-page-with-next-link")


@pytest.fixture
def host(fakes, namespace, app):
    made = fakes.make("hosts", namespace=namespace["id"], quoteBodies=False, **app())
    yield made
    made("DELETE")


@pytest.mark.parametrize("name", ["event-grid", "event-grid-cloud-events"])
def test_an_event_grid_payload(host, name):
    sample = load(f"events/custom-handler-{name}")
    payload = host("POST", "/event-grid", event=sample["Data"]["event"])["payload"]
    assert shape(payload) == shape(sample)


def test_a_timer_payload(host):
    assert shape(host("POST", "/timer")["payload"]) == shape(load("events/custom-handler-timer"))


def test_an_event_hub_payload(host):
    sample = load("events/custom-handler-event-hub")
    payload = host("POST", "/event-hub", events=["valid"])["payload"]
    del payload["Metadata"]["sys"]
    assert (payload["Data"], shape(payload)) == (sample["Data"], shape(sample))


def test_a_service_bus_payload(host, namespace):
    sample = load("events/custom-handler-service-bus")
    body = sample["Data"]["queue"]
    namespace("POST", "/queues/jobs/messages", body=body, contentType="application/json")
    payload = eventually(lambda: host("GET", "/logs")["invocations"])[0]["payload"]
    # The sample shows only one of its body's two fields among the metadata.
    del payload["Metadata"]["number"]
    assert (payload["Data"], shape(payload)) == (sample["Data"], shape(sample))
    for name in ("DeliveryCount", "SequenceNumber", "ContentType", "message"):
        assert payload["Metadata"][name] == sample["Metadata"][name]
