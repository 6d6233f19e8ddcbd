"""Injected faults, the sink and the listener."""

import socket
from urllib.parse import urlsplit

import pytest
import requests


def test_a_rule_counts_only_matching_authenticated_requests(vault, rest):
    vault("POST", "/rules", path="^/keys$", skip=1, times=2, status=429, retryAfter=7)
    assert requests.get(vault["url"] + "/keys", timeout=30).status_code == 401
    assert rest("GET", "/secrets").ok
    answers = [rest("GET", "/keys") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 429, 429, 200]
    assert answers[1].headers["Retry-After"] == "7"


def test_a_raw_answer_lasts_until_cleared(vault, rest):
    vault("POST", "/rules", beforeAuth=True, status=502, headers={"X-A": "b"}, body="<html>")
    answer = requests.get(vault["url"], timeout=30)
    assert (answer.status_code, answer.headers["X-A"], answer.text) == (502, "b", "<html>")
    vault("DELETE", "/rules")
    assert rest("GET", "/keys").ok


@pytest.mark.parametrize(("drop", "state"), [("before", "gone"), ("after", "live")])
def test_a_dropped_write(vault, rest, drop, state):
    vault("POST", "/rules", method="PUT", drop=drop)
    with pytest.raises(requests.ConnectionError):
        rest("PUT", "/secrets/a", {"value": "x"})
    assert vault("GET", "/secrets/a")["state"] == state
    assert vault("GET", "/requests")[-1]["status"] == 0


def test_refusing_cuts_open_connections_too(vault, rest):
    with requests.Session() as session:
        session.get(vault["url"])
        vault("POST", "/refuse")
        for _ in range(2):
            with pytest.raises(requests.ConnectionError):
                session.get(vault["url"])
    vault("POST", "/accept")
    assert rest("GET", "/keys").ok


def test_a_stalled_handshake_holds_up_nobody(vault, rest):
    with socket.create_connection(("127.0.0.1", urlsplit(vault["url"]).port)):
        assert rest("GET", "/keys").ok


def test_the_sink_records_what_was_posted(fakes):
    sink = fakes.make("sinks")
    sink("POST", "/rules", times=1, status=503)
    for _ in range(2):
        requests.post(sink["url"], iter([b"he", b"llo"]), headers={"X-A": "b"}, timeout=30)
    seen = [(e["status"], e["body"], e["headers"]["x-a"]) for e in sink("GET", "/requests")]
    assert seen == [(503, "hello", "b"), (200, "hello", "b")]


def test_a_misspelt_option_is_refused(fakes):
    with pytest.raises(AssertionError, match="page_sise"):
        fakes.make("vaults", pageSise=1)
