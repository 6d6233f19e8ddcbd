"""Splits a listing into pages, some of them empty."""

import json
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlencode

from ..encoding import from_base64url, to_base64url
from ..web import Json, Request, bad_request
from .model import Settings

Row = TypeVar("Row")


def page(
    request: Request,
    origin: str,
    settings: Settings,
    rows: Mapping[str, Row],
    show: Callable[[Row], Json | None],
) -> Json:
    """The page that the request asks for, in the order of the keys. `show` may leave rows out."""
    limit = request.query.get("maxresults", "25")
    if not (limit.isdecimal() and 1 <= int(limit) <= 25):
        raise bad_request("maxresults must be from 1 to 25.")
    marker, empty_pages = "", settings.empty_first_pages
    if token := request.query.get("$skiptoken"):
        try:
            marker, empty_pages = json.loads(from_base64url(token))
        except (TypeError, ValueError) as error:
            raise bad_request("The skip token is not valid.") from error

    def link(after: str, empties: int) -> str:
        query = request.query | {"$skiptoken": to_base64url(json.dumps([after, empties]).encode())}
        return f"{settings.next_link_origin or origin}{request.path}?{urlencode(query, safe='$')}"

    if empty_pages:
        return {"value": [], "nextLink": link(marker, empty_pages - 1)}
    remaining = sorted(key for key in rows if key > marker)
    keys = remaining[: min(int(limit), settings.page_size)]
    return {
        "value": [shown for key in keys if (shown := show(rows[key]))],
        "nextLink": link(keys[-1], settings.empty_middle_pages) if keys != remaining else None,
    }
