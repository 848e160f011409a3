"""Filling the templates. Whatever a user named comes out as text."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline.collection.clips import Clip
from pipeline.collection.times import clock
from pipeline.execution.workers import Workers
from pipeline.pages.previews import Previews
from pipeline.settings import title_of
from pipeline.storage.files import path_from
from pipeline.storage.text import escape

MISSING = "–"
GALLERY = "gallery"  # the folder of a report's further pages, and of its previews
type Thumbnails = Callable[[Clip], bytes]
_PAGE_ALLOWANCE = 3_500_000  # bytes


class Pictures:
    """Thumbnails, up to an allowance. Templates ask from the top down, so it is the last cards that go without."""

    def __init__(self, thumbnails: Thumbnails, folder: Path | None, workers: Workers) -> None:
        """`folder` is where the page will be, or None if the clips have no files to link to."""
        self._thumbnails, self._folder, self._workers = thumbnails, folder, workers
        self._bytes_left = _PAGE_ALLOWANCE
        self._is_in_gallery = False
        self._previews, self._previews_in_gallery = Previews(workers), Previews(workers)
        self._played: dict[str, Clip] = {}  # by the names of this page's previews

    def link(self, clip: Clip) -> str:
        """Relative, so that it survives a move of both folders and tells less about the machine."""
        if not self._folder:
            return ""
        moment = f"#t={clip.span.start:.2f},{clip.span.end:.2f}" if clip.span else ""
        path = path_from(self._folder / GALLERY if self._is_in_gallery else self._folder, clip.path)
        return (clip.path.as_uri() if Path(path).is_absolute() else f"./{quote(os.fsencode(path))}") + moment

    def preview(self, clip: Clip) -> str:
        """The address of a copy to play, if the clip needs one and there is room for it."""
        if not self._folder or not (name := self._previews.name_of(clip)):
            return ""
        self._played[name] = clip
        return f"./{name}" if self._is_in_gallery else f"./{GALLERY}/{name}"

    def write_previews(self, page: Path) -> None:
        if self._folder and self._played:
            folder = page.parent if self._is_in_gallery else page.parent / GALLERY
            self._previews.write(self._played, folder, self._folder / GALLERY)

    def for_gallery(self) -> Pictures:
        """For a further page, with an allowance of its own."""
        pictures = Pictures(self._thumbnails, self._folder, self._workers)
        pictures._is_in_gallery, pictures._previews = True, self._previews_in_gallery
        return pictures

    def of(self, clip: Clip) -> str:
        """Its thumbnail as a data address, or "" if there is none or no room for it."""
        jpeg = self._thumbnails(clip) if self._bytes_left > 0 else b""
        if not jpeg:
            return ""
        address = f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"
        self._bytes_left -= len(address)
        return address if self._bytes_left >= 0 else ""


def render(template: str, **values: object) -> str:
    """`template` is a file in `templates/`; a whole page extends `base.html`."""
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, template: str, **values: object) -> None:
    path.write_text(render(template, **values), encoding="utf-8", newline="\n")
    if isinstance(pictures := values.get("pictures"), Pictures):
        pictures.write_previews(path)


def percent(share: float | None, decimals: int = 1) -> str:
    return MISSING if share is None else f"{share:.{decimals}%}"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def _writable(value: object) -> object:
    """A file name may hold bytes that UTF-8 cannot carry."""
    return value if isinstance(value, Markup) else escape(str(value))


_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    finalize=_writable,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PLAYER = Markup(Path(__file__).with_name("templates").joinpath("player.js").read_text("utf-8"))
# The pages' policy lets this one script run, by its digest.
_TEMPLATES.globals.update(player=_PLAYER, player_digest=b64encode(hashlib.sha256(_PLAYER.encode()).digest()).decode())
_TEMPLATES.filters.update(percent=percent, counted=counted, clock=clock, in_words=title_of)
