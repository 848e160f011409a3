"""ELAN's .eaf. Times are in slots, and an annotation of a dependent tier may have only its parent's."""

import math
from collections.abc import Iterator
from itertools import accumulate
from xml.etree.ElementTree import Element

from pipeline.formats.annotations.base import WHOLE, Mark, Reading, Sheet
from pipeline.formats.annotations.source import Source

NAME = "ELAN"
_MOST_PARENTS = 100
_UNNAMED_TIER = "default"


def recognises(source: Source) -> bool:
    return source.xml is not None and source.xml.tag == "ANNOTATION_DOCUMENT"


def read(source: Source) -> Reading:
    root = source.xml
    assert root is not None
    if any(header.get("TIME_UNITS", "milliseconds") != "milliseconds" for header in root.iter("HEADER")):
        raise source.error("its times are not in milliseconds; open it in ELAN, and save it again")
    tiers = {tier: tier.get("TIER_ID", "") for tier in root.iter("TIER")}
    marks = list(_marks(source, root, tiers))
    media = sorted(root.iter("MEDIA_DESCRIPTOR"), key=lambda each: each.get("MIME_TYPE", "").startswith("audio"))
    names = {each: [name for key in ("MEDIA_URL", "RELATIVE_MEDIA_URL") if (name := each.get(key))] for each in media}
    media = [each for each in media if names[each]]
    found = [each for each in media if source.timing_of(names[each])] if media[1:] else media
    sheet, warnings = Sheet([name for each in media for name in names[each]], marks), []
    if found:
        origin = _seconds(source, found[0].get("TIME_ORIGIN", "0"))  # the media's time at the file's zero
        sheet = Sheet(names[found[0]], [mark.later(origin) for mark in marks])
        warnings += [f"of its linked files, only {sheet.names[0]} gets the labels"] * (len(found) > 1)
    filled = list(dict.fromkeys(mark.tier for mark in marks))
    is_plain = len(filled) < 2 or all(mark.label == mark.tier for mark in marks)
    return Reading([sheet], list(tiers.values()), filled if is_plain else None, warnings)


def _marks(source: Source, root: Element, tiers: dict[Element, str]) -> Iterator[Mark]:
    slots = {slot.get("TIME_SLOT_ID"): slot.get("TIME_VALUE") for slot in root.iter("TIME_SLOT")}
    times = {slot: _seconds(source, value) for slot, value in slots.items() if value}
    # Slots are in order, so one with no time lies between its neighbours.
    earliest, latest = (
        dict(zip(order, accumulate(order, lambda last, slot: times.get(slot, last), initial=limit), strict=False))
        for order, limit in (([*slots], 0.0), ([*slots][::-1], math.inf))
    )
    by_id = {each.get("ANNOTATION_ID"): each for each in root.iterfind("TIER/ANNOTATION/*")}
    for tier, name in tiers.items():
        values = {each: each.findtext("ANNOTATION_VALUE", "").strip() for each in tier.iterfind("ANNOTATION/*")}
        is_class = name != _UNNAMED_TIER and not any(values.values())  # a tier for each class needs no values
        for annotation, value in values.items():
            timed, label = annotation, name if is_class else value
            for _ in range(_MOST_PARENTS):
                if timed.tag != "REF_ANNOTATION":
                    break
                timed = by_id.get(timed.get("ANNOTATION_REF"), timed)
            first, last = timed.get("TIME_SLOT_REF1", ""), timed.get("TIME_SLOT_REF2", "")
            if first in times and last in times:
                yield Mark(times[first], times[last], label, name)
            else:
                start = times.get(first, earliest.get(first, WHOLE[0]))
                yield Mark(start, times.get(last, latest.get(last, WHOLE[1])), label, name, "with no time")


def _seconds(source: Source, milliseconds: str) -> float:
    try:
        if math.isfinite(seconds := float(milliseconds) / 1000):
            return seconds
    except ValueError:
        pass
    raise source.error(f"a time is {milliseconds[:40]!r}; write a number of milliseconds")
