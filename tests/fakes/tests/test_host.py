import json
import os

import pytest

from support import eventually, running_fakes


@pytest.fixture
def start(fakes, namespace, app):
    hosts = []

    def make(**audit):
        hosts.append(fakes.make("hosts", namespace=namespace["id"], **app(**audit)))
        return hosts[-1]

    yield make
    for host in hosts:
        host("DELETE")


def drain(namespace, *bodies):
    for body in bodies:
        namespace("POST", "/queues/jobs/messages", body=body)

    def settled():
        queue = namespace("GET", "/queues/jobs")
        return None if queue["active"] or queue["locked"] else queue

    return eventually(settled)


def test_the_handler_gets_only_its_settings(start):
    host = start()
    [line] = eventually(lambda: host("GET", "/logs")["stdout"])
    environment = json.loads(line)
    assert environment["JOBS"] == "jobs"
    assert not {"HOME", "PYTHONPATH"} & set(environment)
    assert host("POST", "/timer")["logs"] == host("GET", "/logs")["logs"] == ["/tick"]


def test_only_a_json_object_with_2xx_completes_a_message(start, namespace):
    start()
    queue = drain(namespace, "good", "fail", "array")
    dead = [(m["body"], m["deliveryCount"]) for m in queue["deadLettered"]]
    assert dead == [("fail", 3), ("array", 3)]


def test_messages_are_handled_concurrently(start, namespace):
    start()
    assert [m["deliveryCount"] for m in drain(namespace, "meet", "meet")["sent"]] == [1, 1]


def test_a_body_is_quoted_and_overwrites_metadata(start, namespace):
    host = start()
    drain(namespace, {"deliveryCount": 9})
    payload = host("GET", "/logs")["invocations"][0]["payload"]
    assert json.loads(json.loads(payload["Data"]["queue"])) == {"deliveryCount": 9}
    assert payload["Metadata"]["DeliveryCount"] == '"9"'


def test_the_checkpoint_moves_past_a_failure(start):
    host = start(dataType="string")
    result = host("POST", "/event-hub", events=["fail", {"a": 1}])
    assert result["status"] == 500
    assert json.loads(result["payload"]["Data"]["logs"]) == ["fail", '{"a":1}']
    assert host("GET", "/logs")["checkpoints"] == {"audit": 2}


def test_an_untyped_batch_is_lost_to_one_event_that_is_not_json(start):
    host = start(dataType="")
    assert host("POST", "/event-hub", events=[{}])["ok"]
    assert host("POST", "/event-hub", events=[{}, "text"])["status"] == 0


def test_cardinality_one_invokes_for_each_event(start):
    host = start(cardinality="one")
    host("POST", "/event-hub", events=["a", {"$base64": "/w=="}])
    invocations = host("GET", "/logs")["invocations"]
    assert [each["payload"]["Data"]["logs"] for each in invocations] == ["YQ==", "/w=="]


def test_a_handler_comes_back_after_a_crash_or_a_restart(start, namespace):
    host = start()
    assert host("POST", "/event-grid", event={"subject": "crash"})["status"] == 0
    eventually(lambda: host("GET", "/logs")["pid"] is None)
    assert host("POST", "/timer")["ok"]
    host("POST", "/stop")
    namespace("POST", "/queues/jobs/messages", body="good")
    assert len(namespace("GET", "/queues/jobs")["active"]) == 1
    host("POST", "/restart")
    assert drain(namespace)["sent"][0]["deliveryCount"] == 1
    assert host("GET", "/logs")["starts"] == 3


@pytest.mark.parametrize("missing", ["JOBS", "EVERY", "Bus__fullyQualifiedNamespace"])
def test_a_missing_setting_is_named(fakes, namespace, app, missing):
    fields = app()
    del fields["settings"][missing]
    with pytest.raises(AssertionError, match=missing):
        fakes.make("hosts", namespace=namespace["id"], **fields)


def test_a_handler_that_exits_at_once_is_quoted(fakes, namespace, app):
    fields = app()
    fields["settings"]["BROKEN"] = "1"
    with pytest.raises(AssertionError, match="a setting is broken"):
        fakes.make("hosts", namespace=namespace["id"], **fields)


def test_sigterm_ends_the_handlers(app, tmp_path):
    with running_fakes(tmp_path / "certificates") as own:
        namespace = own.make("namespaces", queues={"jobs": {}})
        pid = own.make("hosts", namespace=namespace["id"], **app())("GET", "/logs")["pid"]
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
