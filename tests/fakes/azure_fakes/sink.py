"""A webhook receiver, whose log keeps each request's headers and body."""

from .service import Service
from .web import Json, Request, Response


class Sink(Service):
    def serve(self, request: Request) -> Response:  # noqa: ARG002
        return Response(200)

    def annotate(self, request: Request) -> Json:
        return {
            "headers": {name.lower(): value for name, value in request.headers.items()},
            "body": request.body.decode(errors="replace"),
        }
