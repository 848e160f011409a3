"""When and where a clip was recorded."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pipeline.media.container import Media

# Best first. An iPhone's creation_time is that of the last export, and Android's location comes as the last two.
_DATES = "com.apple.quicktime.creationdate", "creation_time", "date_recorded", "date"
_LOCATIONS = "com.apple.quicktime.location.iso6709", "location", "location-eng"
_UNSET_YEAR = 1970  # or before


def clip_metadata(media: Media, start: float) -> dict[str, str]:
    """Under the keys that MP4 has boxes for. The date is that of the clip's own start, so that clips sort in order."""
    tags, metadata = _tags_of(media), {}
    if location := next(filter(None, map(tags.get, _LOCATIONS)), None):
        metadata["location"] = location
    for key in _DATES:
        with suppress(KeyError, ValueError, OverflowError):
            date = datetime.fromisoformat(tags[key]) + timedelta(seconds=start)
            if date.year > _UNSET_YEAR:
                universal = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
                return metadata | {"creation_time": universal.isoformat(), "date": f"{date:%Y-%m-%dT%H:%M:%S%z}"}
    return metadata


def stated_times(media: Media) -> list[str]:
    """When it says that it was recorded, in ISO 8601 and best first. A date with no time of day is left out."""
    tags, times = _tags_of(media), []
    texts = [tags.get(key, "") for key in _DATES]
    texts.append(f"{tags.get('date')}T{tags.get('creation_time')}")  # as a broadcast WAV file gives them
    for text in texts:
        with suppress(ValueError):
            times += [datetime.fromisoformat(text)] if len(text) > len("2026-05-01") else []
    # One that names a zone other than UTC tells the local hour too.
    return [time.isoformat() for time in sorted(times, key=lambda time: not time.utcoffset())]


def _tags_of(media: Media) -> dict[str, str]:
    # FFmpeg joins the values of a repeated key with semicolons.
    parts = *media.streams, media.container
    return {key.lower(): value.partition(";")[0] for part in parts for key, value in part.metadata.items()}
