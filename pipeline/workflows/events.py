"""Events: when and where something happens before a fixed camera. It needs no labels."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from pipeline.analysis.days import DAILY, events_in, write_daily
from pipeline.collection.entries import Collection, Span
from pipeline.collection.ranges import joined
from pipeline.collection.times import clock
from pipeline.errors import PipelineError, name_some
from pipeline.formats.predictions import (
    BOX_COLUMNS,
    Judged,
    Prediction,
    time_cell,
    with_times_of_day,
    write_skipped,
    write_spans,
)
from pipeline.modalities.activity import Activity
from pipeline.pages.events import write_events_page
from pipeline.pages.page import GALLERY, Pictures
from pipeline.settings import Features
from pipeline.stages.event_pictures import picture_events
from pipeline.stages.export import FOLDERS, describe_exports, export, parse_exports
from pipeline.stages.extract import Descriptors, check_readable, extract
from pipeline.stages.scan import scan
from pipeline.stages.times_of_day import starts_of
from pipeline.stages.workspace import Workspace
from pipeline.storage.outputs import Outcome
from pipeline.workflows.running import Options, list_videos, open_results, partly_done, publish, warnings_of

FILES = ("spans.csv", "skipped.csv", "report.html")
LABEL = "activity"
_MARGIN = 2.0  # seconds before and after an exported clip


def events(workspace: Workspace, options: Options) -> Outcome:
    results, kinds = open_results(options, "Events", FILES), parse_exports(options.export)
    collection = list_videos(workspace, options.source)
    inputs = [options.source, *(entry.path for entry in collection.entries)]
    results.check_spares(inputs, [*FILES, *(FOLDERS[kind] for kind in kinds)])
    descriptors = watch(workspace, collection, options)
    picture_of, margin = workspace.remember(picture_events, workspace, descriptors), options.margin
    margin = _MARGIN if margin is None else margin

    def write(folder: Path) -> Outcome:
        videos = find_events(descriptors)
        spans = [span for video in videos for span in video.spans]
        write_spans(folder / "spans.csv", spans, extras=BOX_COLUMNS | {"time": time_cell})
        write_skipped(folder / "skipped.csv", descriptors.clip_set.skipped)
        if any(span.time for span in spans):
            write_daily(folder / DAILY, events_in(videos))
        pictures, skipped = Pictures(picture_of, results.path, workspace.workers), descriptors.clip_set.skipped
        write_events_page(folder / "report.html", options.source.name, videos, skipped, pictures)
        wanted = {kind: [_with_margins(v, margin) for v in videos] if kind == "clips" else videos for kind in kinds}
        exports, uncut = export(workspace, wanted, folder)
        lines = [_summary(descriptors, videos), *describe_exports(exports, kinds, results.path)]
        outcome = Outcome(lines, warnings_of(descriptors) + _on_moving(descriptors, videos) + uncut, exports=exports)
        return partly_done(workspace, outcome, descriptors.clip_set, has_failures=bool(uncut))

    asked = [FILES, descriptors.clip_set.identity(), descriptors.folders["activity"].name, kinds, margin]
    return publish(workspace, results, asked, write, [DAILY, GALLERY])


def watch(workspace: Workspace, collection: Collection, options: Options) -> Descriptors:
    features = Features(modalities=("activity",), activity=_settings_for(workspace.settings.activity, options))
    if not collection.entries:
        raise PipelineError(f"{collection.source} holds no videos; check the path")
    descriptors = extract(workspace, scan(workspace, collection), features, preload="jinja2")
    check_readable(descriptors.clip_set, allowed=1)
    return descriptors


def _settings_for(settings: Activity, options: Options) -> Activity:
    """The flags take the place of the settings."""
    given = settings.model_dump() | ({} if options.sensitivity is None else {"sensitivity": options.sensitivity})
    if options.mask:
        given["mask"] = [region.split(",") for region in options.mask.split(";") if region.strip()]
    try:
        return Activity.model_validate(given)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] == "sensitivity":
            raise PipelineError(f"--sensitivity is {options.sensitivity:g}; give 0.25 to 4, where 1 is usual") from None
        raise PipelineError(
            f"--mask is {options.mask!r}; give left,top,width,height as shares of the frame from 0 to 1, "
            "such as 0,0,1,0.1 for the top tenth, with ; between regions"
        ) from None


def find_events(descriptors: Descriptors) -> list[Judged]:
    """Each clip with its events."""
    videos, starts = [], starts_of(descriptors)
    for clip in descriptors.clip_set.clips:
        timeline = descriptors.timeline(clip.video)
        spans = [
            Prediction(replace(clip, span=Span(*span)), LABEL, 1.0, box=timeline.box_within(*span))
            for span in timeline.spans_within(*descriptors.span(clip))
        ]
        videos.append(Judged(clip, descriptors.lengths[clip.video], with_times_of_day(spans, starts)))
    return videos


def _with_margins(video: Judged, margin: float) -> Judged:
    """Events whose margins meet share a clip."""
    starts = [event.clip.span.start for event in video.spans if event.clip.span]
    ends = [event.clip.span.end for event in video.spans if event.clip.span]
    wide = joined(
        (max(0, start - margin), min(video.seconds, end + margin)) for start, end in zip(starts, ends, strict=True)
    )
    firsts = (video.spans[bisect_left(starts, span.start)] for span in wide)
    return video._replace(
        spans=[first._replace(clip=replace(first.clip, span=span)) for first, span in zip(firsts, wide, strict=True)]
    )


def _summary(descriptors: Descriptors, videos: list[Judged]) -> str:
    spans = [descriptors.span(span.clip) for video in videos for span in video.spans]
    watched = [descriptors.span(video.clip) for video in videos]
    active, total = (clock(round(sum(end - start for start, end in each))) for each in (spans, watched))
    busy = sum(bool(video.spans) for video in videos)
    return f"Found {len(spans):,} event(s) in {busy:,} of {len(videos):,} video(s): {active} of {total}"


def _on_moving(descriptors: Descriptors, videos: list[Judged]) -> list[str]:
    moving = [video.clip.name for video in videos if descriptors.timeline(video.clip.video).is_mostly_moving]
    warning = f"the camera moves, or a subject fills the frame, so nearly all is activity in {name_some(moving)}"
    return [warning] if moving else []
