"""A clip as the page shows it."""

from collections.abc import Sequence
from typing import Any

from pipeline.collection.clips import Clip
from pipeline.pages.labelling.answering import unanswered_in
from pipeline.pages.labelling.labelled import Labelled
from pipeline.pages.labelling.pile import Pile
from pipeline.pages.labelling.session import Session


def topics_of(session: Session, number: int) -> dict[str, Any]:
    """All of them, for choosing one; and of that number, typical cards and how many clips a class would get."""
    pile, labelled, topic = session.pile, session.labelled(), session.pile.topic(number)
    return {
        "topics": [{"number": each.number, "name": each.name, "size": len(each.rows)} for each in pile.main_topics],
        "typical": [card_of(pile, labelled, pile.clips[row], None, None) for row in (topic.typical if topic else ())],
        "unanswered": len(unanswered_in(session, topic)) if topic else 0,
    }


def card_of(
    pile: Pile, labelled: Labelled, clip: Clip, label: Sequence[str] | None, guess: Sequence[str] | None
) -> dict[str, Any]:
    """Its `id` is its video's number. Labels and guesses are lists of classes, and empty for none of these."""
    time = pile.catalogue.time_of(clip)
    return {
        "id": pile.rows_of(clip.video)[0],
        "span": clip.span,
        "name": clip.name,
        "seconds": pile.descriptors.lengths[clip.video],
        "time": time and time.strftime("%Y-%m-%d %H:%M:%S"),
        "label": label,
        "guess": guess if set(guess or ()).issubset(labelled.now.classes) else None,
        "ranges": 0 if clip.span else sum(bool(other.span) for other in labelled.within(clip.video)),
        "skipped": clip.key in labelled.now.skipped,
        "check": False,
        "changed": False,
    }
