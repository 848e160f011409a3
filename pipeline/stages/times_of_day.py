"""When each video began, from its name and what its decoding found."""

from datetime import datetime
from pathlib import Path

from pipeline.collection.recording_times import recording_start
from pipeline.stages.extract import Descriptors
from pipeline.storage.archive import read_value


def starts_of(descriptors: Descriptors) -> dict[Path, datetime]:
    """Of the videos that tell. It goes by path, since copies can differ in their names."""
    videos = {clip.path: clip.video for clip in descriptors.clip_set.clips}
    return {
        path: start
        for path, video in videos.items()
        if (start := recording_start(path, read_value(descriptors.summary_file(video))["times"]))
    }
