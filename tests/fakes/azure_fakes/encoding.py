"""Unpadded URL-safe base64, as tokens, keys and backups use it."""

import base64


def to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_base64url(text: str) -> bytes:
    """Raises ValueError for text that is not base64."""
    return base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
