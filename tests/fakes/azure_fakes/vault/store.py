"""The life cycle of a vault's items. Callers hold the lock."""

import re
import threading
import time

from ..web import ApiError, Json, bad_request
from . import backup, material
from .model import Item, Kind, Settings, State, Version

_CONFLICTS = {
    State.DELETING: (
        "ObjectIsBeingDeleted",
        "is currently being deleted and cannot be re-created; retry later.",
    ),
    State.RECOVERING: (
        "ObjectIsBeingRecovered",
        "is currently being recovered and cannot be re-created; retry later.",
    ),
    State.DELETED: (
        "ObjectIsDeletedButRecoverable",
        "is currently in a deleted but recoverable state, and its name cannot be reused.",
    ),
}


class Store:
    """A certificate's managed key and secret are the certificate itself, seen as another kind."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.lock = threading.Lock()
        self._items: dict[tuple[Kind, str], Item] = {}

    def find(self, kind: Kind, name: str) -> Item | None:
        if not re.fullmatch("[0-9A-Za-z-]{1,127}", name):
            raise bad_request(f"The request URI contains an invalid name: {name}")
        name = name.lower()
        return self._items.get((kind, name)) or self._items.get((Kind.CERTIFICATE, name))

    def listing(self, kind: Kind) -> list[Item]:
        return [item for item in self._items.values() if item.kind in {kind, Kind.CERTIFICATE}]

    def live(self, kind: Kind, name: str) -> Item:
        item = self.find(kind, name)
        if item is None or item.state is not State.LIVE:
            raise _not_found(kind, name)
        return item

    def deleted(self, kind: Kind, name: str) -> Item:
        item = self.find(kind, name)
        if item is None or item.state is not State.DELETED:
            raise ApiError(404, f"{kind.noun}NotFound", f"Deleted {kind.noun} not found: {name}")
        return item

    def get(self, kind: Kind, name: str, version_id: str | None) -> tuple[Item, Version]:
        item = self.live(kind, name)
        version = _pick(kind, name, item.read(), version_id)
        if kind is not Kind.CERTIFICATE and not version.attributes["enabled"]:
            message = f"Operation get is not allowed on a disabled {kind.noun.lower()}."
            raise ApiError(403, "Forbidden", message, f"{kind.noun}Disabled")
        return item, version

    def add(self, kind: Kind, name: str, version: Version) -> Item:
        self._admit(kind, name, "set" if kind is Kind.SECRET else "create")
        item = self.find(kind, name)
        if item is None:
            if self._taken(kind, name):
                raise ApiError(409, "Conflict", f"A key or secret is already named {name}.")
            item = self._items[kind, name.lower()] = Item(kind, name)
        elif item.state is State.DELETED:
            raise _conflict(kind, item, State.DELETED)
        item.versions.append(version)
        item.versions.sort(key=lambda each: each.attributes["created"])
        return item

    def update(
        self, kind: Kind, name: str, version_id: str | None, body: Json
    ) -> tuple[Item, Version]:
        self._admit(kind, name, "update")
        item = self.live(kind, name)
        version = _pick(kind, name, item.versions, version_id)
        material.update(kind, version, body)
        return item, version

    def delete(self, kind: Kind, name: str) -> Item:
        self._admit(kind, name, "delete")
        item = self.live(kind, name)
        item.deleted_at = int(time.time())
        item.settle_in(self.settings.delete_seconds)
        return item

    def recover(self, kind: Kind, name: str) -> Item:
        self._admit(kind, name, "recover")
        item = self.deleted(kind, name)
        item.deleted_at = None
        item.settle_in(self.settings.recover_seconds)
        return item

    def purge(self, kind: Kind, name: str) -> None:
        self._admit(kind, name, "purge")
        self.deleted(kind, name)
        del self._items[kind, name.lower()]

    def backup(self, kind: Kind, name: str) -> str:
        item = self.live(kind, name)
        self._admit(kind, name, "backup")
        if len(item.versions) > self.settings.backup_version_limit:
            raise bad_request(f"{kind.noun} {name} has too many versions to back up.")
        return backup.seal(item, self.settings.geography)

    def restore(self, kind: Kind, blob: str) -> Item:
        item = backup.unseal(kind, blob, self.settings.geography)
        if self._taken(kind, item.name):
            noun = kind.noun.lower()
            raise ApiError(
                409,
                "Conflict",
                f"Conflict while restoring {noun} {item.name}/{item.versions[-1].id}"
                f" - {noun} already exists or concurrent access",
            )
        for version in item.versions:
            version.hidden_reads = self.settings.hidden_reads
        self._items[kind, item.name.lower()] = item
        return item

    def release(self) -> None:
        """Finishes every delete and recovery that is under way."""
        for item in self._items.values():
            item.settle_in(0)

    def _taken(self, kind: Kind, name: str) -> bool:
        rivals = list(Kind) if kind is Kind.CERTIFICATE else [kind]
        return any(self.find(rival, name) for rival in rivals)

    def _admit(self, kind: Kind, name: str, operation: str) -> None:
        """Refuses an operation on a managed item, or on one that is changing state."""
        item = self.find(kind, name)
        if item is None:
            return
        if item.kind is not kind:
            raise ApiError(
                403,
                "Forbidden",
                f'Operation "{operation}" is not allowed on this {kind.noun}, since it is'
                " associated with a certificate.",
                f"{kind.noun}ManagedByKeyVault",
            )
        if (state := item.state) in {State.DELETING, State.RECOVERING}:
            raise _conflict(kind, item, state)


def _pick(kind: Kind, name: str, versions: list[Version], version_id: str | None) -> Version:
    for version in reversed(versions):
        if version_id is None or version.id == version_id.lower():
            return version
    raise _not_found(kind, f"{name}/{version_id}" if version_id else name)


def _not_found(kind: Kind, name: str) -> ApiError:
    message = f"A {kind.noun.lower()} with (name/id) {name} was not found in this key vault."
    return ApiError(404, f"{kind.noun}NotFound", message)


def _conflict(kind: Kind, item: Item, state: State) -> ApiError:
    inner, text = _CONFLICTS[state]
    return ApiError(409, "Conflict", f"{kind.noun} {item.name} {text}", inner)
