"""The labelling page's server. Only its own user gets in, and videos are asked for by number, never by path."""

import io
import logging
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal

from flask import Blueprint, Flask, Response, abort, request, send_file
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from waitress import create_server
from werkzeug.exceptions import HTTPException

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.errors import PipelineError
from pipeline.execution.progress import latest_progress
from pipeline.pages.labelling.pile import LONGEST_PREVIEW
from pipeline.pages.labelling.session import BATCH, Given, Session

_HOST = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_BASE_STYLE = Path(__file__).parents[1] / "templates" / "base.css"


@dataclass
class Backend:
    """What the server shares with the workflow, which reads the videos and does the exports in its own thread."""

    title: str
    labels_file: Path
    session: Session | None = None  # once the videos are read
    export: dict[str, Any] = field(default_factory=lambda: {"status": "none"})
    exports_wanted: SimpleQueue[list[str]] = field(default_factory=SimpleQueue)


class _Body(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Target(_Body):
    id: int
    start: float | None = None
    end: float | None = None


class _Label(_Target):
    names: list[str] | None  # none of the classes if empty; None takes the label away
    check: bool = False  # whether it was shown as a spot check, and so with no guess


class _Labels(_Body):
    labels: list[_Label]


class _Skip(_Body):
    ids: list[int]
    skipped: bool = True


class _Class(_Body):
    old: str | None = None
    new: str | None = None


class _Undo(_Body):
    undo: int


class _Export(_Body):
    kinds: list[Literal["folders", "clips", "subtitles"]]


class _View(_Target):
    id: int = 0
    view: Literal["suggested", "checks", "finds", "like", "search", "labelled", "doubts"]
    name: str | None = None
    text: str = Field("", max_length=500)
    offset: int = Field(0, ge=0)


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
    app.register_blueprint(_routes(backend), url_prefix=f"/{secret}")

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


def _routes(backend: Backend) -> Blueprint:
    routes = Blueprint("label", __name__)

    def session() -> Session:
        return backend.session or abort(503, "The videos are still being read.")

    def clip_of(target: _Target) -> Clip:
        return session().clip(target.id, target.start, target.end)

    def clip_in_address(number: int) -> Clip:
        return clip_of(_Target.model_validate(request.args.to_dict() | {"id": number}))

    def state() -> dict[str, Any]:
        about = {
            "title": backend.title,
            "file": str(backend.labels_file),
            "export": backend.export,
            "progress": latest_progress(),
        }
        return about | {"ready": bool(backend.session)} | (backend.session.summary() if backend.session else {})

    def change(name: str, kind: type[_Body], act: Callable[[Any], int | None]) -> None:
        """Its answer has the new state, and the number that undoes it."""
        routes.add_url_rule(
            f"/{name}", name, lambda: {"undo": act(kind.model_validate(request.json))} | state(), methods=["POST"]
        )

    def give(body: _Labels) -> int:
        return session().give(
            [Given(clip_of(label), label.names, label.id if label.check else None) for label in body.labels]
        )

    def edit_class(body: _Class) -> int:
        labels = session().labels
        return labels.add_class(body.new or "") if body.old is None else labels.rename_class(body.old, body.new)

    def start_export(body: _Export) -> None:
        session().labels.now()  # a file that cannot be read is refused at once
        if backend.export["status"] != "running":
            backend.export = {"status": "running"}
            backend.exports_wanted.put(list(body.kinds))

    change("labels", _Labels, give)
    change("skip", _Skip, lambda body: session().skip(body.ids, skipped=body.skipped))
    change("classes", _Class, edit_class)
    change("tags", _Body, lambda _: session().labels.allow_tags())
    change("undo", _Undo, lambda body: session().labels.undo(body.undo))
    change("accept", _Body, lambda _: session().labels.accept_losses())
    change("export", _Export, start_export)
    routes.add_url_rule("/state", "state", state)
    routes.add_url_rule("/", "page", lambda: send_file(Path(__file__).with_name("static") / "label.html"))
    routes.add_url_rule("/static/base.css", "style", lambda: send_file(_BASE_STYLE))

    @routes.get("/cards")
    def cards() -> dict[str, Any]:
        asked, current = _View.model_validate(request.args.to_dict()), session()
        views = {
            "suggested": current.suggestions,
            "checks": lambda: current.suggestions(checks=BATCH // 2),
            "finds": lambda: current.finds(asked.name or "", asked.offset),
            "like": lambda: current.like(clip_of(asked), asked.offset),
            "search": lambda: current.search(asked.text, asked.offset),
            "labelled": lambda: current.labelled(asked.name, asked.offset),
            "doubts": lambda: current.doubts(asked.offset),
        }
        return {"cards": views[asked.view]()} | state()  # type: ignore[operator]

    @routes.get("/thumbnail/<int:number>")
    def thumbnail(number: int) -> Response:
        jpeg = session().pile.descriptors.thumbnail(clip_in_address(number))
        return (
            Response(jpeg, mimetype="image/jpeg")
            if jpeg
            else send_file(Path(__file__).with_name("static") / "sound.svg")
        )

    @routes.get("/preview/<int:number>")
    def preview(number: int) -> Response:
        pile, clip = session().pile, clip_in_address(number)
        start, end = pile.descriptors.span(clip)
        with pile.previews_at_once:
            if request.environ.get("waitress.client_disconnected", bool)():  # the user has moved on meanwhile
                abort(408)
            content = pile.preview(clip, Span(start, min(end, start + LONGEST_PREVIEW)))
        return send_file(io.BytesIO(content), "video/mp4")

    return routes
