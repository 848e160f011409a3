"""Thumbnails inside a page, up to a fixed share of its size."""

from base64 import b64encode
from collections.abc import Callable

from pipeline.collection.video import Video

Thumbnails = Callable[[Video], list[bytes]]
_PAGE_ALLOWANCE = 2_500_000  # bytes


class Pictures:
    """Templates ask from the top of the page down, so it is the last cards that go without."""

    def __init__(self, thumbnails: Thumbnails) -> None:
        self._thumbnails = thumbnails
        self._bytes_left = _PAGE_ALLOWANCE

    def of(self, video: Video) -> str:
        """The middle thumbnail as a data address, or "" if there is none or no room for it."""
        jpegs = self._thumbnails(video) if self._bytes_left > 0 else []
        if not jpegs:
            return ""
        address = f"data:image/jpeg;base64,{b64encode(jpegs[len(jpegs) // 2]).decode()}"
        self._bytes_left -= len(address)
        return address if self._bytes_left >= 0 else ""
