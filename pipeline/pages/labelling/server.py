"""The labelling page's server. Only its own user gets in."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask, Response, abort, request
from pydantic import ValidationError
from waitress import create_server
from werkzeug.exceptions import HTTPException

from pipeline.errors import PipelineError
from pipeline.pages.labelling.routes import Backend, routes_of

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(backend: Backend, port: int) -> Iterator[str]:
    """Gives the page's address."""
    secret = secrets.token_urlsafe(24)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = create_server(
            make_app(backend, secret), host=_HOST, port=port, threads=16, channel_request_lookahead=1
        )
    except (OSError, ValueError) as error:
        raise PipelineError(f"cannot listen on port {port} ({error}); choose another --port, or leave it out") from None
    threading.Thread(target=server.run, daemon=True).start()
    try:
        yield f"http://{_HOST}:{server.effective_port}/{secret}/"
    finally:
        server.trigger.pull_trigger(server.close)  # in its own thread, which is waiting on that socket


def make_app(backend: Backend, secret: str) -> Flask:
    app = Flask(__name__, static_url_path=f"/{secret}/static")
    # Another host name is a site that has pointed its own name at this machine.
    app.config.update(TRUSTED_HOSTS=[_HOST, "localhost"], MAX_CONTENT_LENGTH=2**20)
    app.register_blueprint(routes_of(backend), url_prefix=f"/{secret}")

    @app.before_request
    def guard() -> None:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(403, "Open the whole address that Label printed.")
        origin, is_reading = f"http://{request.host}", request.method in ("GET", "HEAD")
        if (
            request.headers.get("Origin", origin if is_reading or not request.headers.get("Sec-Fetch-Site") else "")
            != origin
        ):
            abort(403, "This request came from another site.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = "no-store" if response.is_json else "private, max-age=3600"
        return response

    app.register_error_handler(HTTPException, lambda error: ({"error": error.description}, error.code))
    app.register_error_handler(ValidationError, lambda _: ({"error": "The request is malformed."}, 400))
    for kind in (PipelineError, OSError):
        app.register_error_handler(kind, lambda error: ({"error": str(error)}, 409))
    return app
