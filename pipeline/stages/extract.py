"""Extract: decode each video once, for all the modalities that it still lacks."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline.collection.video import Note, Video
from pipeline.errors import PipelineError, UnreadableVideoError, WorkerLostError
from pipeline.execution.workers import Call
from pipeline.settings import Features
from pipeline.stages.base import Workspace
from pipeline.stages.scan import Scan
from pipeline.stages.video_work import extract_video, measure_video
from pipeline.storage.archive import read_value, write_value
from pipeline.storage.files import key_of, signature_of
from pipeline.storage.summary import Summary, read_summary, read_thumbnails

DECODER_VERSION = 1  # raise it when the same file would give consumers other frames, or another verdict
_FULL_HD = 1920 * 1080
_BYTES_PER_SECOND_AT_LEAST = 10_000  # for files that do not state their length


class Extract:
    def __init__(self, workspace: Workspace, scan: Scan, features: Features) -> None:
        features = features.model_copy(update={name: kind.resolved() for name, kind in features.active.items()})
        self.features = features
        self.keys = {
            name: key_of(DECODER_VERSION, kind.descriptor_identity()) for name, kind in features.active.items()
        }
        self.descriptor_files = {name: workspace.cache.per_video("descriptors", key) for name, key in self.keys.items()}
        self._summary_files = workspace.cache.per_video("summaries", key_of(DECODER_VERSION))
        self._verdict_files = workspace.cache.per_video("verdicts", key_of(DECODER_VERSION))
        self._workspace = workspace
        self._scan = scan
        self._failures: dict[str, str] = {}  # by digest
        self._finished = False

    def is_done(self) -> bool:
        if not self._finished and not self._pending():
            self._check_enough_are_readable()
            self._finished = True
        return self._finished

    def run(self) -> None:
        limits = self._workspace.settings.videos
        pending = self._pending()
        probes = {v: Call((v.path,), self._needs(v), seconds=limits.time_limit_seconds) for v in pending}
        calls = {}
        for video, (seconds, pixels) in self._attempt("Measure", measure_video, probes):
            with suppress(OSError):
                seconds = seconds or video.path.stat().st_size / _BYTES_PER_SECOND_AT_LEAST
            allowed = limits.time_limit_seconds + limits.time_limit_per_second * seconds * max(1, pixels / _FULL_HD)
            arguments = video.path, self._scan.signatures[video.path], *self._missing_files(video)
            calls[video] = Call(arguments, self._needs(video), seconds * (1 + 10 * pixels / _FULL_HD), allowed)
        for _ in self._attempt("Extract", extract_video, calls):
            pass
        self._check_enough_are_readable()
        self._finished = True

    @cached_property
    def videos(self) -> list[Video]:
        """Those that could be read."""
        return [video for video in self._scan.videos if video.digest not in self._failures]

    @property
    def skipped(self) -> list[Note]:
        failed = [Note(v, self._failures[v.digest]) for v in self._scan.videos if v.digest in self._failures]
        return sorted(self._scan.skipped + failed, key=lambda note: (note.video.row or 0, note.video.name))

    def summary(self, video: Video) -> Summary:
        return read_summary(self._summary_files.of(video.digest))

    def thumbnails(self, video: Video) -> list[bytes]:
        return read_thumbnails(self._summary_files.of(video.digest))

    def _pending(self) -> list[Video]:
        by_digest = {video.digest: video for video in self._scan.videos}
        for digest in self._verdict_files.present() & by_digest.keys():
            self._failures[digest] = read_value(self._verdict_files.of(digest))
        whole = self._summary_files.present().intersection(
            *(files.present() for files in self.descriptor_files.values())
        )
        return [video for digest, video in by_digest.items() if digest not in whole and digest not in self._failures]

    def _needs(self, video: Video) -> tuple[Path, ...]:
        return self._workspace.cache.root, video.path

    def _missing_files(self, video: Video) -> tuple[list[Any], Path | None]:
        targets = [
            (self.features.active[name], files.of(video.digest)) for name, files in self.descriptor_files.items()
        ]
        summary = self._summary_files.of(video.digest)
        return [target for target in targets if not target[1].exists()], None if summary.exists() else summary

    def _attempt(
        self, title: str, function: Callable[..., Any], calls: dict[Video, Call]
    ) -> Iterator[tuple[Video, Any]]:
        """The results of the calls that succeed. Only a fault in a video's content is remembered for later runs."""
        for video, future in self._workspace.workers.map(title, function, calls):
            error = future.exception()
            if error is None:
                yield video, future.result()
            elif isinstance(error, UnreadableVideoError):
                self._failures[video.digest] = str(error)
                if self._is_unchanged(video):
                    write_value(self._verdict_files.of(video.digest), str(error))
            elif isinstance(error, WorkerLostError):
                self._failures[video.digest] = str(error)
            elif isinstance(error, PipelineError | ImportError):
                raise error
            elif isinstance(error, OSError):
                self._failures[video.digest] = f"cannot be read ({error.strerror})"
            else:
                self._failures[video.digest] = f"decoding failed unexpectedly ({error!r})"

    def _is_unchanged(self, video: Video) -> bool:
        with suppress(OSError):
            return signature_of(video.path) == self._scan.signatures[video.path]
        return False

    def _check_enough_are_readable(self) -> None:
        skipped, total = self.skipped, len(self._scan.collection.videos) + len(self._scan.collection.skipped)
        if not skipped:
            return
        allowed = self._workspace.settings.videos.max_unreadable
        if len(skipped) == total == 1:
            raise PipelineError(f"{skipped[0].video.path}: {skipped[0].reason}")
        if len(skipped) == total or len(skipped) / total > allowed:
            advice = "" if len(skipped) == total else f", or raise videos.max_unreadable above {allowed:g}"
            raise PipelineError(
                f"{self._scan.collection.source}: {len(skipped)} of {total} videos are unreadable; "
                f"mend or remove them{advice}:" + "".join(f"\n  {note}" for note in skipped)
            )
