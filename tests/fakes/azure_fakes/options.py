"""Reads the control API's JSON into dataclasses, so that a misspelt field is an error."""

import base64
import dataclasses
import re
from typing import TYPE_CHECKING, TypeVar

from .web import ApiError, Json, Request, bad_request, compact

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Options = TypeVar("Options", bound="DataclassInstance")


def parse(shape: type[Options], fields: Json) -> Options:
    try:
        return shape(**_snake_case(fields))
    except TypeError as error:
        raise bad_request(str(error)) from error


def amend(options: Options, fields: Json) -> Options:
    try:
        return dataclasses.replace(options, **_snake_case(fields))
    except TypeError as error:
        raise bad_request(str(error)) from error


def as_bytes(body: object) -> bytes:
    """A string as it is, {"$base64": …} decoded, and anything else as JSON."""
    if isinstance(body, dict) and set(body) == {"$base64"}:
        return base64.b64decode(body["$base64"])
    return (body if isinstance(body, str) else compact(body)).encode()


def unknown_call(request: Request) -> ApiError:
    return ApiError(404, "NotFound", f"There is no {request.method} {request.path}.")


def _snake_case(fields: Json) -> Json:
    return {re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in fields.items()}
