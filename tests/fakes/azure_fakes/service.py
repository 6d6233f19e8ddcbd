"""What the fake services share: a port, a request log and injected faults."""

import re
import ssl
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from . import options
from .web import ApiError, Json, Listener, Request, Response, bad_request, json_response


@dataclass
class Rule:
    """A fault for the requests that match."""

    method: str | None = None
    path: str = ""
    skip: int = 0
    times: int | None = None
    before_auth: bool = False
    delay: float = 0
    drop: str | None = None
    status: int | None = None
    code: str = "Injected"
    inner_code: str | None = None
    message: str = "A test injected this failure."
    retry_after: int | str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None

    def __post_init__(self) -> None:
        if self.drop not in {None, "before", "after"}:
            raise bad_request('drop is "before" or "after".')
        if not (self.status or self.drop or self.delay):
            raise bad_request("A rule needs a status, a drop or a delay.")
        try:
            re.compile(self.path)
        except re.error as error:
            raise bad_request(f"path: {error}") from error

    def claim(self, request: Request) -> bool:
        """Says whether the rule applies, and counts the request if it matches."""
        if self.times == 0 or (self.method or request.method).upper() != request.method:
            return False
        if not re.search(self.path, request.path, re.IGNORECASE):
            return False
        if self.skip:
            self.skip -= 1
            return False
        if self.times:
            self.times -= 1
        return True


class Service(ABC):
    """One resource on a port of its own."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._rules: list[Rule] = []
        self._log: list[Json] = []
        self._guard = threading.Lock()
        self._listener = Listener(self._handle, tls)
        self.origin = self._listener.origin

    @abstractmethod
    def serve(self, request: Request) -> Response:
        """Answers an authenticated request, or raises ApiError."""

    def authenticate(self, request: Request) -> None:  # noqa: B027
        """Raises ApiError unless the caller is known."""

    def annotate(self, request: Request) -> Json:  # noqa: ARG002
        """Further fields for the request's log entry."""
        return {}

    def render(self, error: ApiError) -> Response:
        detail: Json = {"code": error.code, "message": error.message}
        if error.inner:
            detail["innererror"] = {"code": error.inner}
        return json_response({"error": detail}, error.status)

    def describe(self) -> Json:
        return {"url": self.origin}

    def control(self, request: Request, path: list[str]) -> object:
        match request.method, path:
            case "POST", ["rules"]:
                rule = options.parse(Rule, request.json())
                with self._guard:
                    self._rules.append(rule)
            case "DELETE", ["rules"]:
                with self._guard:
                    self._rules.clear()
            case "GET", ["requests"]:
                with self._guard:
                    return [dict(entry) for entry in self._log]
            case "DELETE", ["requests"]:
                with self._guard:
                    self._log.clear()
            case "POST", ["refuse"]:
                self._listener.refuse()
            case "POST", ["accept"]:
                self._listener.accept()
            case _:
                raise options.unknown_call(request)
        return {}

    def close(self) -> None:
        self._listener.close()

    def _handle(self, request: Request) -> Response | None:
        entry = {
            "time": time.time(),
            "method": request.method,
            "path": request.path,
            "query": request.query,
            "bearer": request.bearer is not None,
            "action": None,
            "status": None,
        } | self.annotate(request)
        with self._guard:
            self._log.append(entry)
        try:
            response = self._respond(request)
        except ApiError as error:
            response = self.render(error)
        entry["status"] = response.status if response else 0
        return response

    def _respond(self, request: Request) -> Response | None:
        rule = self._claim(request, before_auth=True)
        if rule is None or not (rule.status or rule.drop == "before"):
            self.authenticate(request)
        rule = rule or self._claim(request, before_auth=False)
        if rule is None:
            return self.serve(request)
        time.sleep(rule.delay)
        if rule.drop == "after":
            with suppress(ApiError):
                self.serve(request)
        if rule.drop:
            return None
        return self._injected(rule, rule.status) if rule.status else self.serve(request)

    def _claim(self, request: Request, *, before_auth: bool) -> Rule | None:
        with self._guard:
            rules = (rule for rule in self._rules if rule.before_auth == before_auth)
            return next((rule for rule in rules if rule.claim(request)), None)

    def _injected(self, rule: Rule, status: int) -> Response:
        if rule.body is None:
            response = self.render(ApiError(status, rule.code, rule.message, rule.inner_code))
        else:
            response = Response(status, options.as_bytes(rule.body))
        if status == 204:
            response.body = b""
        if rule.retry_after is not None:
            response.headers["Retry-After"] = str(rule.retry_after)
        response.headers |= rule.headers
        return response
