"""A long video, or a camera's day, on one axis of time."""

from datetime import datetime, time
from typing import Any

from pipeline.collection.clips import Clip
from pipeline.pages.labelling.cards import card_of
from pipeline.pages.labelling.session import Session


def timeline_of(session: Session, video: Clip, *, whole_day: bool) -> dict[str, Any]:
    """Times are seconds since midnight if the video tells its time, or else since its start.

    Its cards are the labels, and the pile's clips that those leave. Each is `at` a time, and so is each stretch of
    video, and of activity.
    """
    pile, labelled, state = session.pile, session.labelled(), session.state
    days, began = pile.catalogue.days_of_camera(video), pile.catalogue.time_of(video)
    of_its_day = list({each.video: each for each in days[began.date()]}.values()) if began else [video]
    videos, activity, cards = [], [], []
    for each in of_its_day if whole_day else [video]:
        offset, labels = _since_midnight(pile.catalogue.time_of(each)), labelled.within(each.video)
        videos.append(card_of(pile, labelled, each, None, None) | {"at": offset})
        activity += [(offset + event.start, offset + event.end) for event in pile.events_of(each.video)]
        covered = {row for clip in labels for row in session.covered_by(clip).tolist()}
        shown = [(clip, labelled.names_of(clip), None) for clip in labels] + [
            (pile.clips[row], None, state.guess(row)) for row in pile.rows_of(each.video) if row not in covered
        ]
        cards += [
            card_of(pile, labelled, clip, label, guess) | {"at": offset + pile.descriptors.span(clip).start}
            for clip, label, guess in shown
        ]
    numbers = {day: pile.rows_of(those[0].video)[0] for day, those in days.items()}
    return {
        "day": began and began.date().isoformat(),
        "videos_of_day": len(of_its_day),
        "earlier": next((numbers[day] for day in reversed(days) if began and day < began.date()), None),
        "later": next((numbers[day] for day in days if began and day > began.date()), None),
        "videos": videos,
        "activity": activity,
        "cards": sorted(cards, key=lambda card: card["at"]),
    }


def _since_midnight(moment: datetime | None) -> float:
    return (moment - datetime.combine(moment, time())).total_seconds() if moment else 0.0
