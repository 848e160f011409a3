"""A picture of each event: the frame with its box drawn in, and beside it the subject enlarged."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pipeline.activity.events import RATE, Box
from pipeline.collection.clips import Clip, Video
from pipeline.execution.sandbox import Call
from pipeline.media.consumers import PictureConsumer
from pipeline.stages.extract import Descriptors
from pipeline.stages.workspace import Stage, Workspace
from pipeline.storage.archive import read_arrays, write_arrays
from pipeline.storage.cache import digests_in, entry_in
from pipeline.storage.files import key_of

if TYPE_CHECKING:
    from pipeline.media.picture import Picture

_VERSION = 1  # raise it when the same event would get another picture
_SIDE, _JPEG_QUALITY, _BOX_COLOUR = 120, 75, (255, 210, 0)
_MOST_PICTURES = 1000  # of one video; later events get its ordinary thumbnails


def picture_events(workspace: Workspace, descriptors: Descriptors) -> Callable[[Clip], bytes]:
    """Gives the function from a clip to a JPEG file of its first event, or else to its thumbnail."""
    folder = workspace.cache.folder("previews", key_of(_VERSION, descriptors.folders["activity"].name))
    videos = {clip.video for clip in descriptors.clip_set.clips}
    done, calls = digests_in(folder, [video.digest for video in videos]), dict[Video, Call]()
    for video in videos:
        if video.digest not in done and descriptors.timeline(video).events:
            arguments = video.path, descriptors.file("activity", video), entry_in(folder, video.digest)
            seconds = descriptors.lengths[video]
            calls[video] = Call(arguments, (video.path,), seconds, workspace.settings.videos.time_limit(seconds))
    if calls:
        with workspace.working(Stage.Extract, "Pictures"):
            workspace.workers.run_all("Pictures", write_pictures, calls)
    read = lru_cache(8)(lambda video: read_arrays(entry_in(folder, video.digest)))
    pictured = done | {video.digest for video in calls}

    def picture_of(clip: Clip) -> bytes:
        if clip.video.digest not in pictured:  # nothing happens in it
            return descriptors.thumbnail(clip)
        times, jpegs, ends = (read(clip.video)[name] for name in ("times", "jpegs", "ends"))
        start, end = descriptors.span(clip)
        if (index := np.searchsorted(times, start - 1 / RATE)) == len(times) or times[index] > end:
            return descriptors.thumbnail(clip)
        return jpegs[ends[index - 1] if index else 0 : ends[index]].tobytes()

    return picture_of


def write_pictures(path: Path, activity_file: Path, target: Path) -> None:
    from pipeline.media.container import open_media
    from pipeline.media.decoding import decode_spans
    from pipeline.stages.describing import read_timeline

    moments = [event.clearest for event in read_timeline(activity_file).events[:_MOST_PICTURES]]
    with open_media(path) as media:
        decode_spans(media, [camera := _Camera(moments)], [(time, time + 2 / RATE) for time, _ in moments])
    jpegs, ends = np.concatenate([np.zeros(0, np.uint8), *camera.jpegs]), np.cumsum([len(j) for j in camera.jpegs])
    write_arrays(target, {"times": np.array(camera.times), "jpegs": jpegs, "ends": ends.astype(int)})


class _Camera(PictureConsumer):
    rate = 10 * RATE

    def __init__(self, moments: list[tuple[float, Box | None]]) -> None:
        self._waiting, self.times, self.jpegs = moments[::-1], list[float](), list[np.ndarray]()

    def see(self, time: float, picture: Picture) -> None:
        import cv2

        if not self._waiting or time < self._waiting[-1][0] - 0.5 / self.rate:
            return
        moment, box = self._waiting.pop()
        image = picture.rgb(_SIDE)
        if box:
            size = np.array(image.shape[1::-1])
            corners = (size * box[:2] - 2).astype(int), (size * np.add(box[:2], box[2:]) + 2).astype(int)
            cv2.rectangle(image, corners[0].tolist(), corners[1].tolist(), _BOX_COLOUR)
            side = min(1, max(1.3 * box.height, 1.3 * box.width * picture.aspect, 0.1))
            width = min(1, side / picture.aspect)
            part = picture.within(box.left + (box.width - width) / 2, box.top + (box.height - side) / 2, width, side)
            image = np.hstack([image, cv2.resize(part.rgb(_SIDE), (len(image), len(image)))])
        self.times.append(moment)
        self.jpegs.append(cv2.imencode(".jpg", image[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].ravel())
