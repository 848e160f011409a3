"""Lists as the user has seen them. A page keeps its clips once it is shown, and the next has the best of the others.

So no clip slips past while labels and the model change, and going back or reloading gives the same cards.
"""

import secrets
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.collection.clips import Clip
from pipeline.pages.labelling.answering import Answer
from pipeline.pages.labelling.cards import card_of
from pipeline.pages.labelling.labelled import Labelled, seconds_shared
from pipeline.pages.labelling.session import Session
from pipeline.pages.labelling.views import Item, Query, Views

PAGE = 24
_MOST_LISTINGS = 200


@dataclass
class Listing:
    query: Query
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    pages: list[list[Item]] = field(default_factory=list)
    left: int = 0  # how many clips would follow its last page
    items: dict[str, Item] = field(default_factory=dict)  # by their clips' keys
    first_seen: dict[str, list[str] | None] = field(default_factory=dict)  # each one's label when it was listed
    ranges: dict[str, dict[str, Clip]] = field(default_factory=lambda: defaultdict(dict))  # marked in each, by key
    lock: threading.Lock = field(default_factory=threading.Lock)

    def receive(self, answer: Answer, classes: Sequence[str]) -> Answer:
        """With what only the list knows of its card. A marked range is shown beside the clip that it comes from."""
        card, marked = answer.card, answer.marked
        with self.lock:
            if marked.key not in self.items:
                origin = next((key for key, ranges in self.ranges.items() if card.key in ranges), card.key)
                self.ranges[origin][marked.key] = marked
        if not (item := self.items.get(card.key)) or not item.role:
            return answer
        is_check = item.role == "check" and item.classes == classes
        return answer._replace(is_suggested=True, hidden_guess=item.guess if is_check else None)


class Listings:
    def __init__(self, session: Session, views: Views) -> None:
        self._session, self._views = session, views
        self._listings: dict[str, Listing] = {}
        self._lock = threading.Lock()

    def find(self, name: str) -> Listing | None:
        return self._listings.get(name)

    def page(self, query: Query, name: str, number: int) -> dict[str, Any]:
        """Of the listing of that name, or else the first page of a new one."""
        with self._lock:
            listing = (
                self._listings.pop(name) if (known := self.find(name)) and known.query == query else Listing(query)
            )
            self._listings[listing.id] = listing
            if len(self._listings) > _MOST_LISTINGS:
                del self._listings[next(iter(self._listings))]
        with listing.lock:
            if (number := min(number, len(listing.pages))) == len(listing.pages):
                self._extend(listing)
        labelled, page = self._session.labelled(), listing.pages[number] if number < len(listing.pages) else []
        before, total = sum(map(len, listing.pages[:number])), len(listing.items) + listing.left
        return {
            "list": listing.id,
            "page": number,
            "before": before,
            "left": total - before - len(page),
            "total": total,
            "fits_poorly": bool(page) and page[0].fits_poorly,
            "cards": [card for item in page for card in self._cards(listing, item, labelled)],
        }

    def _extend(self, listing: Listing) -> None:
        state = self._session.current()
        items, labelled = self._views.items(listing.query, state, listing.items), self._session.labelled()
        page = [
            item if item.row is None else item._replace(guess=state.guess(item.row), classes=state.labels.classes)
            for item in items[:PAGE]
        ]
        listing.left = len(items) - len(page)
        if page:
            listing.items |= {item.clip.key: item for item in page}
            listing.first_seen |= {item.clip.key: labelled.names_over(item.clip) for item in page}
            listing.pages.append(page)

    def _cards(self, listing: Listing, item: Item, labelled: Labelled) -> Iterator[dict[str, Any]]:
        """A labelled range that corrects the times of a listed clip stands in its place."""
        clip, pile = item.clip, self._session.pile
        ranges = [marked for marked in [*listing.ranges.get(clip.key, {}).values()] if labelled.row_of(marked)]
        if not clip.span or labelled.row_of(clip) or not any(seconds_shared(clip, marked) for marked in ranges):
            label, is_check = labelled.names_over(clip), item.role == "check"
            # A check does not show its guess, which would sway the answer.
            card = card_of(pile, labelled, clip, label, None if is_check else item.guess)
            yield card | {"check": is_check, "said": item.said, "changed": label != listing.first_seen[clip.key]}
        for marked in sorted(ranges, key=lambda marked: marked.span or ()):
            yield card_of(pile, labelled, marked, labelled.names_of(marked), None) | {"changed": True}
