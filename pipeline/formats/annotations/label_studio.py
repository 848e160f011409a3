"""Label Studio's JSON, and its flat exports, CSV and JSON-MIN, which have a column for each question."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, FiniteFloat

from pipeline.collection.file_names import names_media
from pipeline.formats.annotations.base import WHOLE, Mark, Reading, Sheet
from pipeline.formats.annotations.source import OWN_RATE, Source

NAME = "Label Studio"
_USUAL_RATE = 24.0  # at which a project counts frames, whatever the video's, unless it sets frameRate
_BOOKKEEPING = {"id", "annotator", "annotation_id", "created_at", "updated_at", "lead_time", "agreement", "state", ""}
_UPLOAD = re.compile(r"(?:upload/(?:\d+/)?|(?:^|/)(?!\d{8}))[0-9a-f]{8}-([^/]+)$")  # elsewhere, eight digits are a date
_MEDIA_KEY = re.compile("video|audio|url", re.IGNORECASE)


class _Range(BaseModel):
    start: FiniteFloat  # frames, counted from 1
    end: FiniteFloat  # the last that it has


class _Keyframe(BaseModel):
    time: FiniteFloat
    enabled: bool = True  # the box stays until the next


class _Value(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    labels: list[str] = Field([], validation_alias=AliasChoices("labels", "timelinelabels", "choices"), fail_fast=True)
    taxonomy: list[list[str]] = Field([], fail_fast=True)
    start: FiniteFloat | None = None
    end: FiniteFloat | None = None
    ranges: list[_Range] = Field([], fail_fast=True)
    sequence: list[_Keyframe] = Field([], fail_fast=True)


class _Result(BaseModel):
    from_name: str = ""
    value: _Value = _Value()


class _Annotation(BaseModel):
    result: list[_Result] = Field([], fail_fast=True)
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = ""


class _Task(BaseModel):
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        [], validation_alias=AliasChoices("annotations", "completions"), fail_fast=True
    )


def _is_header(names: Collection[str]) -> bool:
    return "annotationid" in names and ("annotator" in names or "leadtime" in names)


def _items(source: Source) -> list[Any]:
    """One task may stand in the place of a list."""
    items = source.json if isinstance(source.json, list) else [source.json]
    first = items[0] if items and isinstance(items[0], dict) else {}
    return items if isinstance(first.get("data"), dict) or any("annotation_id" in _keys(i) for i in items) else []


def _keys(item: object) -> Collection[str]:
    return item if isinstance(item, dict) else ()


def recognises(source: Source) -> bool:
    return bool(_items(source)) or source.has_table(_is_header)


def read(source: Source) -> Reading:
    if (items := _items(source)) and "data" in _keys(items[0]):
        tasks = [source.checked(_Task, item, f"task {number}") for number, item in enumerate(items, 1)]
    else:
        tasks = _from_rows(source, items or list(_csv_rows(source)))
    reading, disputed = Reading([]), 0
    for task in tasks:
        names, done = _names_in(task.data), [each for each in task.annotations if not each.was_cancelled]
        disputed += len(done) > 1
        chosen = max(
            done[::-1], key=lambda each: (bool(each.ground_truth), each.updated_at or ""), default=_Annotation()
        )
        reading.sheets.append(Sheet(names, list(_marks(source, names, chosen.result)), is_reviewed=bool(done)))
    marks = [mark for sheet in reading.sheets for mark in sheet.marks]
    reading.tiers = list(dict.fromkeys(mark.tier for mark in marks))
    timed = list(dict.fromkeys(mark.tier for mark in marks if mark[:2] != WHOLE))
    reading.usual = next((tiers for tiers in (timed, reading.tiers) if len(tiers) == 1), None if marks else [])
    if disputed:
        reading.warnings.append(
            f"{disputed:,} task(s) have several annotations; the ground truth, or else the latest, is used"
        )
    return reading


def _csv_rows(source: Source) -> Iterator[dict[str, Any]]:
    for table in source.tables(_is_header):
        for line, record in table.records.items():
            yield {
                re.sub(" ", "_", title.lower()) if re.sub(" ", "_", title.lower()) in _BOOKKEEPING else title: (
                    source.parse_json(cell, f"row {line} is ") if re.match(r'\[\s*[{"\]]|\{\s*"', cell) else cell
                )
                for title, cell in zip(table.header.values(), record.values(), strict=True)
            }


def _from_rows(source: Source, rows: list[Any]) -> list[_Task]:
    """A row is an annotation. Nothing tells a question's column from one of the task's data, so each is a tier."""
    by_task = defaultdict[tuple[str, ...], list[_Task]](list)
    for number, row in enumerate(rows, 1):
        cells = {key: row[key] for key in _keys(row) if key not in _BOOKKEEPING and row[key] not in ("", None)}
        names = _names_in(cells)
        values = [
            (key, value if isinstance(value, dict) else {"choices": [value]})
            for key, cell in cells.items()
            if cell not in names and not (isinstance(cell, str) and names_media([cell]))
            for value in (cell if isinstance(cell, list) else [cell])
            if not isinstance(value, bool)
        ]
        annotation = {"result": [{"from_name": key, "value": value} for key, value in values]}
        done = [annotation | {"updated_at": row.get("updated_at")}] if _keys(row) and row.get("annotation_id") else []
        by_task[tuple(names)].append(source.checked(_Task, {"data": cells, "annotations": done}, f"item {number}"))
    return [
        _Task(data=each[0].data, annotations=[a for task in each for a in task.annotations])
        for each in by_task.values()
    ]


def _names_in(data: dict[str, Any]) -> list[str]:
    """An upload's name has been given a prefix."""
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    names = [texts[key] for key in sorted(texts, key=lambda key: "video" not in key) if names_media([texts[key]])]
    names = [
        re.sub(r"""(?s).*?\bsrc=["']([^"']+).*""", r"\1", name, count=1) if name.startswith("<") else name
        for name in names
    ]
    names = names or [text for key, text in texts.items() if _MEDIA_KEY.search(key) and "/" in text]
    return names + [match[1] for name in names if (match := _UPLOAD.search(name))]


def _marks(source: Source, names: list[str], results: list[_Result]) -> Iterator[Mark]:
    firsts = {frames.start for result in results for frames in result.value.ranges}
    rate = _frame_rate(source, names) if firsts else _USUAL_RATE
    for result in results:
        value = result.value
        # Ranges that are drawn end to end share a frame, which goes to the later one.
        spans = [((r.start - 1) / rate, (r.end - (r.end in firsts and r.end > r.start)) / rate) for r in value.ranges]
        spans += [(value.start, value.start if value.end is None else value.end)] if value.start is not None else []
        spans += _tracked(value.sequence)
        labels = value.labels + [path[-1] for path in value.taxonomy if path]
        # Text, ratings and relations have no labels. A range without any is still marked.
        for label in labels or [""] * bool(value.ranges or value.sequence):
            yield from (Mark(*span, label, result.from_name) for span in spans or [WHOLE])


def _tracked(keyframes: list[_Keyframe]) -> Iterator[tuple[float, float]]:
    """The times for which a box is shown."""
    start = None
    for keyframe in sorted(keyframes, key=lambda keyframe: keyframe.time):
        start = keyframe.time if start is None else start
        if not keyframe.enabled:
            yield start, keyframe.time
            start = None
    if start is not None:
        yield start, math.inf


def _frame_rate(source: Source, names: list[str]) -> float:
    if isinstance(source.frame_rate, float):
        return source.frame_rate
    timing = source.timing_of(names)
    if not timing or not timing.rate or timing.rate == _USUAL_RATE:
        return _USUAL_RATE
    if source.frame_rate == OWN_RATE:
        return timing.rate
    raise source.error(
        f"its ranges are in frames, and it does not say at what rate; add --frame-rate {_USUAL_RATE:g} if the project "
        f"set no frameRate, else that number, or --frame-rate {OWN_RATE} for each video's own (here {timing.rate:.5g})"
    )
