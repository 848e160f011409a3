"""Filling the templates. Whatever a user named comes out as text."""

import os
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline.collection.clips import Clip
from pipeline.collection.times import clock
from pipeline.settings import title_of
from pipeline.storage.text import escape

MISSING = "–"
type Thumbnails = Callable[[Clip], bytes]
_PAGE_ALLOWANCE = 3_500_000  # bytes


class Pictures:
    """Thumbnails, up to an allowance. Templates ask from the top down, so it is the last cards that go without."""

    def __init__(self, thumbnails: Thumbnails, folder: Path | None) -> None:
        """`folder` is where the page will be, or None if the clips have no files to link to."""
        self._thumbnails, self._folder = thumbnails, folder
        self._bytes_left = _PAGE_ALLOWANCE

    def link(self, clip: Clip) -> str:
        """Relative, so that it survives a move of both folders and tells less about the machine."""
        moment = f"#t={clip.span.start:.2f},{clip.span.end:.2f}" if clip.span else ""
        return f"./{quote(os.fsencode(os.path.relpath(clip.path, self._folder)))}{moment}" if self._folder else ""

    def for_page_in(self, folder: str) -> Pictures:
        """With an allowance of its own."""
        return Pictures(self._thumbnails, self._folder and self._folder / folder)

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
    path.write_text(render(template, **values), encoding="utf-8")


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
_TEMPLATES.filters.update(percent=percent, counted=counted, clock=clock, in_words=title_of)
