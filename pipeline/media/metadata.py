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
    # FFmpeg joins the values of a repeated key with semicolons.
    parts = *media.streams, media.container
    tags = {key.lower(): value.partition(";")[0] for part in parts for key, value in part.metadata.items()}
    metadata = {}
    if location := next(filter(None, map(tags.get, _LOCATIONS)), None):
        metadata["location"] = location
    for key in _DATES:
        with suppress(KeyError, ValueError, OverflowError):
            date = datetime.fromisoformat(tags[key]) + timedelta(seconds=start)
            if date.year > _UNSET_YEAR:
                universal = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
                return metadata | {"creation_time": universal.isoformat(), "date": f"{date:%Y-%m-%dT%H:%M:%S%z}"}
    return metadata
