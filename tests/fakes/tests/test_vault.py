"""The awkward parts of Key Vault."""

import base64

import pytest

from support import BUS, Rest, eventually, outcome

ACTIONS = "Microsoft.KeyVault/vaults/"


def test_a_token_for_another_audience_is_challenged(vault, principal):
    response = Rest(vault, principal, BUS)("GET", "/secrets")
    assert response.status_code == 401
    assert 'resource="https://vault.azure.net"' in response.headers["WWW-Authenticate"]


def test_rights_are_per_action_and_can_change(vault, principal, rest):
    vault("PUT", "/secrets/db", value="x")
    principal("PATCH", actions=[ACTIONS + "secrets/readMetadata/action"])
    for path in ("/secrets", "/secrets/db/versions", "/deletedsecrets"):
        assert outcome(rest("GET", path)) == (200, None)
    for path in ("/secrets/db", "/deletedsecrets/db", "/keys"):
        assert outcome(rest("GET", path)) == (403, "ForbiddenByRbac")
    principal("PATCH", actions=[ACTIONS + "secrets/*"])
    assert outcome(rest("GET", "/secrets/db")) == (200, None)
    entry = vault("GET", "/requests")[-1]
    assert (entry["action"], entry["bearer"]) == (ACTIONS + "secrets/getSecret/action", True)


@pytest.mark.parametrize("kind", ["secrets", "keys", "certificates"])
def test_an_item_is_nowhere_while_it_changes_state(vault, rest, kind):
    def assert_nowhere(inner):
        for prefix in ("", "deleted"):
            assert outcome(rest("GET", f"/{prefix}{kind}/a")) == (404, None)
            assert rest("GET", f"/{prefix}{kind}").json()["value"] == []
        assert outcome(rest("PATCH", f"/{kind}/a/", {})) == (409, inner)
        assert outcome(rest("POST", f"/deleted{kind}/a/recover")) == (409, inner)

    vault("PATCH", deleteSeconds="hold", recoverSeconds="hold")
    vault("PUT", f"/{kind}/a", value="x")
    assert vault("DELETE", f"/{kind}/a")["state"] == "deleting"
    assert_nowhere("ObjectIsBeingDeleted")
    vault("POST", "/release")
    assert rest("POST", f"/deleted{kind}/a/recover").ok
    assert_nowhere("ObjectIsBeingRecovered")
    vault("POST", "/release")
    assert rest("GET", f"/{kind}/a").ok


def test_a_timed_delete_ends_by_itself(vault, rest):
    vault("PATCH", deleteSeconds=0.1)
    vault("PUT", "/secrets/a", value="x")
    assert vault("DELETE", "/secrets/a")["state"] == "deleting"
    eventually(lambda: rest("GET", "/deletedsecrets/a").ok)
    assert vault("POST", "/secrets/a/purge")["state"] == "gone"


def test_a_fresh_write_is_hidden_from_the_next_reads(vault, rest):
    vault("PATCH", hiddenReads=3)
    rest("PUT", "/secrets/a", {"value": "x"})
    assert rest("GET", "/secrets/a").status_code == 404
    assert rest("GET", "/secrets").json()["value"] == []
    assert rest("GET", "/secrets/a/versions").json()["value"] == []
    assert rest("GET", "/secrets/a").ok


def test_versions_come_unordered_and_a_missing_name_has_none(vault, rest):
    assert rest("GET", "/secrets/a/versions").json() == {"value": [], "nextLink": None}
    for created in range(20):
        vault("PUT", "/secrets/a", value="x", created=created)
    listed = [
        v["attributes"]["created"] for v in rest("GET", "/secrets/a/versions").json()["value"]
    ]
    assert listed != sorted(listed) == list(range(20))


def test_a_null_date_stays(vault, rest):
    vault("PUT", "/secrets/a", value="x", attributes={"exp": 5}, tags={"a": "1"})
    shown = rest("PATCH", "/secrets/a", {"attributes": {"exp": None}}).json()
    assert (shown["attributes"]["exp"], shown["tags"]) == (5, {"a": "1"})


def test_a_backup_is_sealed_to_its_geography(fakes, vault, principal, rest):
    vault("PUT", "/secrets/a", value="hunter2-hunter2", attributes={"enabled": False})
    blob = rest("POST", "/secrets/a/backup").json()
    assert b"hunter2" not in base64.urlsafe_b64decode(blob["value"] + "==")
    abroad, nearby = fakes.make("vaults", geography="asia"), fakes.make("vaults")
    refusal = Rest(abroad, principal)("POST", "/secrets/restore", blob)
    assert (refusal.status_code, refusal.json()["error"]["code"]) == (400, "Malformed backup blob")
    assert rest("POST", "/keys/restore", blob).status_code == 400
    assert Rest(nearby, principal)("POST", "/secrets/restore", blob).ok
    assert nearby("GET", "/secrets") == vault("GET", "/secrets")


def test_next_links_can_point_elsewhere(fakes, vault, rest):
    sink = fakes.make("sinks")
    vault("PATCH", emptyFirstPages=1, nextLinkOrigin=sink["url"])
    rest("GET", rest("GET", "/keys").json()["nextLink"])
    assert [(entry["path"], entry["bearer"]) for entry in sink("GET", "/requests")] == [
        ("/keys", True)
    ]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/secrets?api-version=6", None),
        ("GET", "/secrets?maxresults=26", None),
        ("PUT", "/secrets/under_score", {"value": "x"}),
        ("PUT", "/secrets/a", {}),
        ("POST", "/keys/a/create", {"kty": "oct"}),
        ("POST", "/certificates/a/create", {}),
    ],
)
def test_bad_requests_are_refused(rest, method, path, body):
    assert rest(method, path, body).status_code == 400
