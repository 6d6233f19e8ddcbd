"""Sealed backup blobs, which open only in the geography that made them."""

import hmac
import json
import secrets
from dataclasses import asdict

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ..encoding import from_base64url, to_base64url
from ..web import ApiError
from .model import Item, Kind, Version

_ROOT_KEY = secrets.token_bytes(32)
_NONCE_BYTES = 12


def seal(item: Item, geography: str) -> str:
    plain = json.dumps([item.name, [asdict(version) for version in item.versions]]).encode()
    nonce = secrets.token_bytes(_NONCE_BYTES)
    return to_base64url(nonce + _cipher(geography).encrypt(nonce, plain, item.kind.encode()))


def unseal(kind: Kind, blob: str, geography: str) -> Item:
    try:
        sealed = from_base64url(blob)
        nonce, rest = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        name, versions = json.loads(_cipher(geography).decrypt(nonce, rest, kind.encode()))
    except (InvalidTag, ValueError) as error:
        raise ApiError(400, "Malformed backup blob", "Cannot decrypt backup blob.") from error
    return Item(kind, name, [Version(**version) for version in versions])


def _cipher(geography: str) -> AESGCM:
    return AESGCM(hmac.digest(_ROOT_KEY, geography.encode(), "sha256"))
