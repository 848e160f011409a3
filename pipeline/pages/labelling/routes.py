"""The requests that the labelling page makes. Videos are asked for by number, never by path."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, abort, request, send_file
from pydantic import BaseModel, ConfigDict, Field

from pipeline.collection.clips import Clip
from pipeline.collection.entries import Span
from pipeline.execution.progress import latest_progress
from pipeline.pages.labelling import answering
from pipeline.pages.labelling.answering import Answer, Receipt
from pipeline.pages.labelling.cards import topics_of
from pipeline.pages.labelling.exporting import Export
from pipeline.pages.labelling.listings import Listings
from pipeline.pages.labelling.pile import LONGEST_PREVIEW
from pipeline.pages.labelling.session import Session
from pipeline.pages.labelling.timeline import timeline_of
from pipeline.pages.labelling.views import Query, View
from pipeline.stages.export import parse_exports

_STATIC, _BASE_STYLE = Path(__file__).with_name("static"), Path(__file__).parents[1] / "templates" / "base.css"


@dataclass
class Backend:
    """What the server shares with the workflow, which reads the videos and does the exports in its own thread."""

    title: str
    labels_file: Path
    export: Export
    results_name: str = ""  # of the table that is reviewed
    opened: tuple[Session, Listings] | None = None  # once the videos are read


class _Body(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Target(_Body):
    id: int
    start: float | None = None
    end: float | None = None


class _Label(_Target):
    seen: list[str] | None  # the label that the card showed
    names: list[str] | None  # none of the classes if empty; None takes the label away
    range: tuple[float, float] | None = None  # marked in its video


class _OnCards(_Body):
    listing: str = Field("", alias="list")
    view: str = Field("", max_length=5000)


class _Labels(_OnCards):
    labels: list[_Label]


class _Skip(_OnCards):
    cards: list[_Target]
    skipped: bool = True


class _Class(_Body):
    old: str | None = None
    new: str | None = None
    agreed: str = ""


class _Topic(_OnCards):
    topic: int
    name: str


class _Undo(_Body):
    step: int


class _Export(_Body):
    kinds: list[str]


class _Page(_Target):
    id: int = 0
    view: View
    name: str | None = None
    text: str = Field("", max_length=500)
    folder: str = ""
    since: date | None = None
    until: date | None = None
    topic: int = 1
    listing: str = Field("", alias="list")
    page: int = Field(0, ge=0)


class _Timeline(_Body):
    id: int
    day: bool = False


class _Track(_Target):
    aspect: float = Field(gt=0)


def routes_of(backend: Backend) -> Blueprint:
    routes = Blueprint("label", __name__)

    def opened() -> tuple[Session, Listings]:
        return backend.opened or abort(503, "The videos are still being read.")

    def session() -> Session:
        return opened()[0]

    def clip_of(target: _Target) -> Clip:
        return session().pile.clip(target.id, target.start, target.end)

    def marked_in(label: _Label) -> Clip:
        return session().pile.clip(label.id, *label.range) if label.range else clip_of(label)

    def asked[Kind: _Body](kind: type[Kind], **more: int) -> Kind:
        return kind.model_validate(request.args.to_dict() | more)

    @routes.get("/state")
    def state() -> dict[str, Any]:
        about = {"title": backend.title, "file": str(backend.labels_file), "progress": latest_progress()}
        if not backend.opened:
            return about | {"ready": False}
        return about | {"ready": True, "export": backend.export.summary(session().labels.now())} | session().summary()

    def change[Kind: _Body](name: str, kind: type[Kind], act: Callable[[Kind], Receipt | None]) -> None:
        def answer() -> dict[str, Any]:
            return {"receipt": (act(kind.model_validate(request.json)) or Receipt())._asdict()} | state()

        routes.add_url_rule(f"/{name}", name, answer, methods=["POST"])

    def give(body: _Labels) -> Receipt:
        answers = [Answer(clip_of(label), label.seen, label.names, marked_in(label)) for label in body.labels]
        if listing := opened()[1].find(body.listing):
            answers = [listing.receive(answer, session().labels.now().classes) for answer in answers]
        return answering.give(session(), answers, body.view)

    def skip(body: _Skip) -> Receipt:
        return answering.skip(session(), [*map(clip_of, body.cards)], body.view, skipped=body.skipped)

    def export(body: _Export) -> None:
        backend.export.start(parse_exports(",".join(body.kinds)), session().labels.now())

    change("labels", _Labels, give)
    change("skip", _Skip, skip)
    change("classes", _Class, lambda body: answering.edit_class(session(), body.old, body.new, body.agreed))
    change("topic", _Topic, lambda body: answering.label_topic(session(), body.topic, body.name, body.view))
    change("tags", _Body, lambda _: session().labels.allow_tags())
    change("undo", _Undo, lambda body: answering.undo(session(), body.step))
    change("accept", _Body, lambda _: session().labels.accept_losses())
    change("export", _Export, export)
    routes.add_url_rule("/", "page", lambda: send_file(_STATIC / "label.html"))
    routes.add_url_rule("/static/base.css", "style", lambda: send_file(_BASE_STYLE))

    @routes.get("/pile")
    def pile() -> dict[str, Any]:
        """What never changes."""
        pile = session().pile
        about = {"knows_words": pile.knows_words, "has_subjects": pile.has_subjects, "results": backend.results_name}
        return about | {
            "knows_speech": pile.knows_speech,
            "folders": pile.catalogue.folders,
            "days": pile.catalogue.days,
        }

    # The state comes before the cards, so that they are never older than its version says.
    @routes.get("/cards")
    def cards() -> dict[str, Any]:
        page, before = asked(_Page), state()
        like = clip_of(page) if page.view == "like" else None
        query = Query(page.view, page.name, like, page.text, page.folder, page.since, page.until, page.topic)
        about = topics_of(session(), page.topic) if page.view == "topic" else {"example": like and like.name}
        return {"state": before} | about | opened()[1].page(query, page.listing, page.page)

    @routes.get("/timeline")
    def timeline() -> dict[str, Any]:
        wanted, before = asked(_Timeline), state()
        return {"state": before} | timeline_of(session(), clip_of(_Target(id=wanted.id)), whole_day=wanted.day)

    @routes.get("/track/<int:number>")
    def track(number: int) -> dict[str, Any]:
        wanted = asked(_Track, id=number)
        return {"samples": session().pile.track(clip_of(wanted), wanted.aspect)}

    @routes.get("/thumbnail/<int:number>")
    def thumbnail(number: int) -> Response:
        jpeg = session().pile.thumbnail(clip_of(asked(_Target, id=number)))
        return Response(jpeg, mimetype="image/jpeg") if jpeg else send_file(_STATIC / "sound.svg")

    @routes.get("/preview/<int:number>")
    def preview(number: int) -> Response:
        pile, clip = session().pile, clip_of(asked(_Target, id=number))
        start, end = pile.descriptors.span(clip)
        with pile.previews_at_once:
            if request.environ.get("waitress.client_disconnected", bool)():  # the user has moved on meanwhile
                abort(408)
            content = pile.preview(clip, Span(start, min(end, start + LONGEST_PREVIEW)))
        return send_file(io.BytesIO(content), "video/mp4")

    return routes
