"""Control calls that act on a vault as a person would, without rights or a log."""

from .. import options
from ..web import Json, Request
from . import material
from .model import Kind
from .store import Store


def act(store: Store, request: Request, kind: Kind, path: list[str]) -> object:
    body = request.json()
    match request.method, path:
        case "GET", []:
            return [_inspect(store, kind, item.name) for item in store.listing(kind)]
        case "GET", [name]:
            pass
        case "PUT", [name]:
            version = material.new_version(kind, _defaults(kind) | body, body.get("created"))
            store.add(kind, name, version)
            return _inspect(store, kind, name) | {"version": version.id}
        case "PATCH", [name]:
            store.update(kind, name, body.get("version"), body)
        case "DELETE", [name]:
            store.delete(kind, name)
        case "POST", [name, "recover"]:
            store.recover(kind, name)
        case "POST", [name, "purge"]:
            store.purge(kind, name)
        case _:
            raise options.unknown_call(request)
    return _inspect(store, kind, name)


def _defaults(kind: Kind) -> Json:
    """Elliptic curves, as they take no time to generate."""
    if kind is Kind.CERTIFICATE:
        return {"policy": {"key_props": {"kty": "EC"}, "x509_props": {"subject": "CN=test"}}}
    return {"kty": "EC"} if kind is Kind.KEY else {}


def _inspect(store: Store, kind: Kind, name: str) -> Json:
    item = store.find(kind, name)
    if item is None:
        return {"name": name, "state": "gone", "managed": False, "version": None, "versions": []}
    versions = [
        {
            "id": version.id,
            "value": version.value,
            "contentType": version.content_type,
            "key": version.key and dict(version.key),
            "tags": version.tags or {},
            "attributes": dict(version.attributes),
        }
        for version in item.versions
    ]
    return {
        "name": item.name,
        "state": item.state,
        "managed": item.kind is not kind,
        "version": item.versions[-1].id,
        "versions": versions,
    }
