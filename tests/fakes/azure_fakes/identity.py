"""Principals, their tokens, and the App Service managed identity endpoint."""

import secrets
import time
import uuid
from dataclasses import dataclass
from fnmatch import fnmatchcase

from . import options
from .encoding import to_base64url
from .service import Service
from .web import ApiError, Json, Request, Response, bad_request, compact, json_response

TENANT = "00000000-0000-0000-0000-000000000000"
ISSUER = f"https://sts.windows.net/{TENANT}/"


@dataclass
class Settings:
    actions: list[str] | None = None
    token_seconds: int = 3600


@dataclass
class Grant:
    principal: "Principal"
    audience: str
    expires: int


class Directory:
    """Every token that has been issued."""

    def __init__(self) -> None:
        self._grants: dict[str, Grant] = {}

    def issue(self, grant: Grant) -> str:
        # Entra backdates its tokens too, against clock skew.
        issued = int(time.time()) - 300
        claims = {
            "aud": grant.audience,
            "iss": ISSUER,
            "iat": issued,
            "nbf": issued,
            "exp": grant.expires,
            "appid": grant.principal.client_id,
            "oid": grant.principal.object_id,
            "tid": TENANT,
        }
        parts = [compact(part).encode() for part in ({"typ": "JWT", "alg": "RS256"}, claims)]
        token = ".".join(map(to_base64url, [*parts, secrets.token_bytes(32)]))
        self._grants[token] = grant
        return token

    def caller(self, request: Request, audience: str) -> "Principal":
        """Whose token the request carries. Raises a 401 unless it is good for the audience."""
        grant = self._grants.get(request.bearer or "")
        if request.bearer is None:
            problem = "AKV10000: Request is missing a Bearer or PoP token."
        elif grant is None:
            problem = "The token's signature is not valid."
        elif grant.audience.rstrip("/") != audience.rstrip("/"):
            problem = f"Invalid audience. Expected {audience}, found: {grant.audience}."
        elif grant.expires <= time.time():
            problem = "The token has expired."
        else:
            return grant.principal
        raise ApiError(401, "Unauthorized", problem)


class Principal(Service):
    def __init__(self, directory: Directory, fields: Json) -> None:
        self._settings = options.parse(Settings, fields)
        self._directory = directory
        self._header = secrets.token_hex(16)
        self.object_id = str(uuid.uuid4())
        self.client_id = str(uuid.uuid4())
        super().__init__(None)

    def may(self, action: str) -> bool:
        allowed = self._settings.actions
        return allowed is None or any(fnmatchcase(action.lower(), a.lower()) for a in allowed)

    def describe(self) -> Json:
        return {
            "endpoint": f"{self.origin}/msi/token",
            "header": self._header,
            "objectId": self.object_id,
            "clientId": self.client_id,
            "tenantId": TENANT,
        }

    def authenticate(self, request: Request) -> None:
        if request.headers.get("X-IDENTITY-HEADER") != self._header:
            raise ApiError(401, "Unauthorized", "X-IDENTITY-HEADER is missing or wrong.")

    def serve(self, request: Request) -> Response:
        if (request.method, request.segments) != ("GET", ["msi", "token"]):
            raise options.unknown_call(request)
        resource = request.query.get("resource")
        if not resource or resource.endswith("/.default") or "api-version" not in request.query:
            raise bad_request("The query needs an api-version and a resource, not a scope.")
        if request.query.get("client_id", self.client_id) != self.client_id:
            raise bad_request("No managed identity with that client id is assigned.")
        grant = Grant(self, resource, int(time.time()) + self._settings.token_seconds)
        return json_response(
            {
                "access_token": self._directory.issue(grant),
                "expires_on": str(grant.expires),
                "resource": resource,
                "token_type": "Bearer",
                "client_id": self.client_id,
            }
        )

    def render(self, error: ApiError) -> Response:
        return json_response({"statusCode": error.status, "message": error.message}, error.status)

    def control(self, request: Request, path: list[str]) -> object:
        if request.method == "PATCH" and not path:
            self._settings = options.amend(self._settings, request.json())
            return {}
        return super().control(request, path)
