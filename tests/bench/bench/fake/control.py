"""What a measure can do to the fake. These calls have no latency or quota, and are not counted."""

import re
import time
import uuid
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from .bucket import value_of
from .clones import Clones
from .dynamodb import Item
from .names import description_of, digest, name_of, tags_of
from .secrets import now

if TYPE_CHECKING:
    from .account import Account

# When what a measure starts with was made. `age` leaves such times alone.
LONG_AGO = datetime.now(UTC).replace(microsecond=0) - timedelta(days=400)
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d")


class Control:
    def __init__(self, account: "Account") -> None:
        self.account, self.cpu = account, 0.0

    def pace(self, latency: float, quota_factor: float, honours_delays: bool) -> None:
        account, queue = self.account, self.account.queue
        account.latency, account.quota_factor = latency, quota_factor
        queue.latency, queue.honours_delays = latency, honours_delays

    def limit_batches(self, size: int) -> None:
        self.account.queue.batch_size = size

    def add_secrets(self, first: int, count: int, folder: str) -> None:
        for name in (name_of(first + it, folder) for it in range(count)):
            fields = {"Name": name, "Description": description_of(name), "Tags": tags_of(name)}
            fields["SecretString"] = str(uuid.uuid4())
            self.account.store.create_secret(fields, LONG_AGO.timestamp())

    def add_parameters(self, first: int, count: int) -> None:
        for number in range(first, first + count):
            self.account.parameters.add(name_of(number, "/prod"), LONG_AGO.timestamp())

    def add_copies(self, count: int) -> None:
        self.account.bucket.count = count

    def overwrite(self, folder: str) -> None:
        for name, secret in self.account.store.secrets.items():
            if name.startswith(folder):
                secret.add(str(uuid.uuid4()), now())

    def delete(self, names: list[str]) -> None:
        for name in names:
            self.account.store.delete_secret({"SecretId": name})

    def configure(self, body: str) -> None:
        fields = {"id": "config", "revision": uuid.uuid4().hex, "body": body}
        item = Item.of({name: {"S": text} for name, text in fields.items()})
        self.account.dynamodb.tables["ledger"].put(("config", ""), item)

    def clone(self, count: int) -> object:
        """Replaces the only secret by `count` like it, and gives the size of its record."""
        account, tables = self.account, self.account.dynamodb.tables
        if not isinstance(clones := tables["ledger"], Clones):
            [secret] = account.store.order
            clones = tables["ledger"] = account.services["Secrets Manager"] = Clones(clones, secret)
        clones.count = count
        return {"bytes": clones.size}

    def age(self, seconds: float, prefix: str) -> None:
        """Moves back the times that undrift wrote, in the items whose keys start with `prefix`."""

        def earlier(found: re.Match[str]) -> str:
            at = datetime.fromisoformat(found[0] + "Z")
            return f"{at - timedelta(seconds=seconds):%FT%T}" if at > LONG_AGO else found[0]

        for name, table in self.account.dynamodb.tables.items():
            for key, items in table.partitions.items():
                if name != "ledger" or key.startswith(prefix):
                    for own, item in items.items():
                        items[own] = Item(TIME.sub(earlier, item.text), item.size)

    def progress(self) -> object:
        account = self.account
        return {
            "queued": len(account.queue.messages),
            "read": len(account.store.read),
            "restored": len(account.store.restored),
            "faults": account.faults[:1],
        }

    def take_jobs(self) -> object:
        """Empties the queue, and gives its messages as the event of a repair function."""
        queue = self.account.queue
        event = queue.event(list(queue.messages))
        queue.messages.clear()
        return event

    def times(self, of: str) -> object:
        """When each secret was first `read` or last `restored`."""
        return getattr(self.account.store, of)

    def count_right(self) -> object:
        """How many secrets have their first value, and how many that of their copy."""
        secrets = self.account.store.secrets
        return {
            "first": sum(it.current == next(iter(it.versions)) for it in secrets.values()),
            "copied": sum(
                (it.current, it.versions[it.current][0]) == (digest(name), value_of(name))
                for name, it in secrets.items()
            ),
        }

    def stored(self) -> object:
        tables = self.account.dynamodb.tables.values()
        items = (it for table in tables for its in table.partitions.values() for it in its.values())
        return {"DynamoDB": sum(it.size for it in items), "S3": self.account.bucket.written_bytes}

    def take(self, trace: bool) -> object:
        """What was counted since the last call of this. `trace` says whether to trace from now."""
        account, before, self.cpu = self.account, self.cpu, time.process_time()
        taken = [dict(account.calls), dict(account.units), account.trace or [], self.cpu - before]
        for counts in (account.calls, account.units, account.store.restored):
            counts.clear()
        account.trace = [] if trace else None
        return taken
